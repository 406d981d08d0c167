#include <vector>

#include "apps/decode/listing.hpp"
#include "tests/fuzz/support.hpp"
#include "tests/tss/insider.hpp"
#include "tss/opener.hpp"
#include "wire/transit.hpp"

namespace spindrift::fuzz {
namespace {

using wire::Reject;

bool within(Bytes part, Bytes whole) {
    return part.empty() || (part.data() >= whole.data() && part.data() + part.size() <= whole.data() + whole.size());
}

void read_local(const wire::LocalPacket& packet, Bytes body) {
    for (const wire::PackedRequest& message : packet.requests)
        require(within(message.extension(), body), "an extension lies in the body");
    for (const wire::PackedResponse& message : packet.responses)
        require(within(message.payload, body), "a response lies in the body");
    require(packet.payload_size() <= body.size(), "payloads do not overlap");
    require(list_messages(packet).size() == packet.requests.count + packet.responses.count, "every message has fields");
}

void read_packet(const wire::Envelope& envelope) {
    if (wire::LocalPacket local;
        wire::is_local_body(envelope.body) && parse_local(envelope.body, local) == Reject::none)
        read_local(local, envelope.body);
    wire::Packet packet{};
    if (parse_packet(envelope, packet) != Reject::none) return;
    require(within(packet.payload, envelope.body), "the payload lies in the body");
    require(!list_fields(envelope, packet).empty(), "a packet has fields");
}

void read_sealed(const wire::Envelope& envelope) {
    static const tss::Keyring keys{*test::public_keys()};
    static tss::Opener opener{keys, 2, 0};
    if (wire::Envelope opened = envelope; opener.open(opened) == Reject::none) read_packet(opened);
    if (wire::Envelope peeked = envelope; opener.peek(peeked) == Reject::none) read_packet(peeked);
}

void pass_switch(Bytes input, const wire::Format& format) {
    std::vector<std::byte> frame(input.begin(), input.end());
    frame.resize(std::max(frame.size(), wire::kMinFrame));
    wire::Envelope envelope{};
    require(parse_envelope(frame, format, envelope) == Reject::none, "padding changes nothing");
    wire::flow_hash(envelope, 0);
    wire::mark_congested(frame.data(), envelope);
    frame.resize(wire::trim(frame.data(), envelope, format.trimmed_dscp));
    require(parse_envelope(frame, format, envelope) == Reject::none && envelope.trimmed(), "a trim can be recognised");
}

void read_short(Bytes input) {
    wire::IpView view{};
    if (parse_ufh(input, view) != Reject::none || view.ufh != wire::Ufh::ufh16) return;
    wire::Ufh16View frame{};
    if (parse_ufh16(input, input.size() - view.payload_size, frame) != Reject::none) return;
    require(within(frame.body, input), "the body lies in the frame");
    if (wire::LocalPacket local; parse_local(frame, local) == Reject::none) read_local(local, frame.body);
}

void edit_tag(Bytes input) {
    std::vector<std::byte> frame(input.begin(), input.end());
    frame.resize(std::max(frame.size(), wire::kMinFrame));
    wire::IpView view{};
    if (parse_forwarding(frame, view) != Reject::none) return;
    wire::take_hop(frame.data(), view);
    if (view.csig_size == 0) return;
    wire::update_csig(frame.data(), view, 1, 1);
    require(wire::reflected_tag(reflection_of(view)) == wire::read_csig(csig_tag_at(view)), "a reflection is its tag");
    const IpAddress destination = view.destination();
    frame.resize(wire::strip_csig(frame, view));
    require(parse_forwarding(frame, view) == Reject::none && view.csig_size == 0 && view.destination() == destination,
            "a frame keeps its way without its tag");
}

void read_as(Bytes input, const wire::Format& format) {
    wire::Envelope envelope{};
    if (parse_envelope(input, format, envelope) != Reject::none) return;
    require(within(envelope.body, input), "the body lies in the frame");
    // The fuzzer cannot guess a checksum, so what follows does not wait for one.
    (void)verify(envelope, format);
    if (envelope.is_cnp()) return require(!list_cnp_fields(envelope).empty(), "a CNP has fields");
    format.secured() ? read_sealed(envelope) : read_packet(envelope);
    pass_switch(input, format);
}

}  // namespace

void frame(Bytes input) {
    using enum wire::Protection;
    read_short(input);
    edit_tag(input);
    for (const wire::Form form : {wire::Form::udp, wire::Form::ip_only, wire::Form::ufh32}) {
        for (const wire::Protection protection : {none, crc, tss}) read_as(input, {form, protection});
    }
}

}  // namespace spindrift::fuzz
