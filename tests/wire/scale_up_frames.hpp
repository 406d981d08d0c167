#pragma once

#include "tests/wire/vectors.hpp"
#include "wire/csig.hpp"
#include "wire/framer.hpp"
#include "wire/ufh16.hpp"

// Frames with UFH, Unified Local messages and CSIG, for the tests of the codec and of the tools that read it.
namespace spindrift::testing {

inline Frame padded_with_crc(std::string_view hex, std::string_view crc) {
    Frame frame = from_hex(hex);
    frame.resize(wire::kMinFrame - wire::kCrcSize);
    for (const std::byte byte : from_hex(crc)) frame.push_back(byte);
    return frame;
}

// An opening read, four packed reads whose PSN is hidden, and an ACK. An independent simulator gives the same CRCs.
inline std::vector<Frame> published_short_frames() {
    return {padded_with_crc("427bb0000002022800110001e79003e8020000400000000200103400", "22dedc2e"),
            padded_with_crc("427b80220002f228f0110001e790f000420000400000000200103400"
                            "c200004000000100c2000040fffffd008200004001efce00",
                            "25a709b1"),
            padded_with_crc("423800030001023030440002e7900000000007d2", "d6af3173")};
}

inline const wire::Route kPodRoute{.source = IpAddress::v4(0xc612'0001), .destination = IpAddress::v4(0xc612'0102)};
inline constexpr wire::Stamp kDataStamp{.entropy = 0xc123, .dscp = 10, .ecn = wire::Ecn::capable};

template <typename WriteBody>
Frame framed(const wire::Format& format, WriteBody write_body, Bytes payload = {}, const wire::Route& route = kPodRoute,
             wire::Stamp stamp = kDataStamp) {
    const wire::Framer framer{route, format};
    Frame frame(256 + payload.size(), std::byte{0xee});
    frame.resize(framer.finish(frame.data(), write_body(framer.body(frame.data())), payload, stamp));
    return frame;
}

// The packet with the least headers that has a payload, and so the one that padding can follow.
inline Frame read_data(const wire::Format& format, std::size_t size, const wire::Route& route = kPodRoute,
                       wire::Stamp stamp = kDataStamp) {
    const auto headers = [size](std::byte* at) {
        at = write(at,
                   wire::Request{.next_header = wire::NextHeader::response_data, .psn = {7}, .spdcid = 1, .dpdcid = 2});
        return write(at, wire::DataResponse{.payload_length = static_cast<std::uint16_t>(size)});
    };
    return framed(format, headers, Frame(size, std::byte{0xab}), route, stamp);
}

// One frame of each further kind.
inline std::vector<Frame> other_scale_up_frames() {
    using namespace wire;
    const Format ufh{.form = Form::ufh32};
    Route on_vlan = kPodRoute;
    on_vlan.vlan = 5;
    const CsigTag wide{CsigForm::wide, CsigSignal::queue, true, 0x1234, 0xabcde};
    const auto messages = [](std::byte* at) {
        at = write(
            at, UnifiedRequest{
                    .more = true, .opcode = Opcode::write, .job_id = 9, .length = 5, .ehl = 1, .address = 1ULL << 59});
        at = std::fill_n(at, 4 + 8, std::byte{0x11});
        at = write(at, CompressedRequest{.opcode = Opcode::fetching_atomic, .length = 8, .address_offset = -16});
        return std::fill_n(write(std::fill_n(at, 4, std::byte{0x22}), Atomic{}), 8, std::byte{0x33});
    };
    const auto responses = [](std::byte* at) {
        at = std::fill_n(write(at, UnifiedResponse{.more = true, .ehl = 3}), 16, std::byte{0x44});
        return std::fill_n(write(at, UnifiedResponse{.opcode = ResponseOpcode::with_data, .payload_length = 3}), 3,
                           std::byte{0x55});
    };
    const Ack answer{.type = PdsType::ack,
                     .next_header = kUnifiedResponses,
                     .ack_psn_offset = -2,
                     .cack_psn = {9},
                     .spdcid = 3,
                     .dpdcid = 0xabc};
    const auto short_frame = [](auto write_body) {
        Frame frame(256);
        frame.resize(finish_ufh16(frame.data(), write_body(frame.data())));
        return frame;
    };
    return {
        read_data(ufh, 3),
        read_data({.form = Form::ufh32, .csig = CsigForm::wide}, 100, on_vlan),
        read_data({.csig = CsigForm::compact, .csig_signal = CsigSignal::bandwidth}, 8, on_vlan),
        framed({},
               [&](std::byte* at) {
                   return add_reflection(at, write(write(write(at, Ack{}), Sack{}), NsccState{}), reflection_of(wide));
               }),
        framed(ufh,
               [](std::byte* at) {
                   const CsigTag tag{.locator = 3, .bucket = 17};
                   return write(write(at, Nack{.type = PdsType::nack_ccx}),
                                NackState{.type = kCcxNsccCsig, .low = reflection_of(tag)});
               }),
        framed(ufh,
               [&](std::byte* at) {
                   return messages(write(at, RodlRequest{.carries_cack = true, .reverse_cack = 77, .psn = {5}}));
               }),
        framed({}, [&](std::byte* at) { return messages(write(at, RodlRequest{.syn = true, .psn_offset = 2})); }),
        short_frame([&](std::byte* at) {
            return responses(write(at, Ufh16{1, 4095}, answer));
        }),
        short_frame([](std::byte* at) {
            return write(write(at, Ufh16{1, 2}, PdsType::nack), Nack{.psn = {6}});
        }),
        short_frame([](std::byte* at) {
            return write(write(at, Ufh16{1, 2}, PdsType::control), Control{.payload = 4});
        }),
    };
}

}  // namespace spindrift::testing
