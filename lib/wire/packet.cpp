#include "wire/packet.hpp"

namespace spindrift::wire::detail {
namespace {

// Some senders use this next header for the ACK of a secured close. It is taken as a plain ACK.
constexpr auto kSecuredCloseAck = static_cast<NextHeader>(9);

constexpr std::size_t pds_size(PdsType type) {
    switch (type) {
        case PdsType::rud_request:
        case PdsType::rod_request: return Request::kSize;
        case PdsType::rud_cc_request:
        case PdsType::rod_cc_request: return Request::kSize + RequestCredit::kSize;
        case PdsType::rudi_request:
        case PdsType::rudi_response: return RudiView::kSize;
        case PdsType::uud_request: return kUudSize;
        case PdsType::ack: return Ack::kSize;
        case PdsType::ack_cc: return Ack::kSize + Sack::kSize + NsccState::kSize;
        case PdsType::ack_ccx: return Ack::kSize + Sack::kSize + ExtendedStateView::kSize;
        case PdsType::nack: return Nack::kSize;
        case PdsType::nack_ccx: return Nack::kSize + NackState::kSize;
        case PdsType::control: return Control::kSize;
        default: return 0;
    }
}

constexpr std::size_t ses_size(NextHeader next) {
    switch (next) {
        case NextHeader::request_small: return SmallRequestView::kSize;
        case NextHeader::request_medium: return MediumRequestView::kSize;
        case NextHeader::request_standard: return StandardRequest::kSize;
        case NextHeader::response: return Response::kSize;
        case NextHeader::response_data: return DataResponse::kSize;
        case NextHeader::response_data_small: return SmallDataResponse::kSize;
        default: return 0;
    }
}

constexpr bool may_carry(PdsType type, NextHeader next) {
    const bool data = next == NextHeader::response_data || next == NextHeader::response_data_small;
    const bool response = data || next == NextHeader::response;
    switch (type) {
        case PdsType::rudi_request:
        case PdsType::uud_request: return is_ses_request(next);
        case PdsType::rudi_response: return response;
        case PdsType::ack:
        case PdsType::ack_cc:
        case PdsType::ack_ccx: return response || next == NextHeader::none || next == kSecuredCloseAck;
        case PdsType::nack:
        case PdsType::nack_ccx: return next == NextHeader::none;
        default: return is_ses_request(next) || data;
    }
}

constexpr Layout layout_of(PdsType type, std::uint8_t nibble) {
    if (type == PdsType::tss) return {Reject::encrypted};
    if (pds_size(type) == 0) return {Reject::unknown_pds_type};
    auto next = static_cast<NextHeader>(nibble);
    if (type == PdsType::control) {
        if (static_cast<ControlType>(nibble) > ControlType::negotiation) return {Reject::unknown_control_type};
    } else if (!may_carry(type, next)) {
        return {Reject::bad_next_header};
    }
    if (type == PdsType::control || next == kSecuredCloseAck) next = NextHeader::none;
    return {Reject::none, next, static_cast<std::uint8_t>(pds_size(type)),
            static_cast<std::uint8_t>(pds_size(type) + ses_size(next))};
}

}  // namespace

constinit const std::array<Layout, 512> kLayouts = [] {
    std::array<Layout, 512> layouts{};
    for (std::size_t i = 0; i < layouts.size(); ++i) layouts[i] = layout_of(static_cast<PdsType>(i >> 4), i & 0xf);
    return layouts;
}();

}  // namespace spindrift::wire::detail
