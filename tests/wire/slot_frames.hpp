#pragma once

#include "tests/wire/scale_up_frames.hpp"
#include "wire/endpoints.hpp"
#include "wire/fragment.hpp"

// Frames on the UDP ports after UET's own, for the tests of the tools that read captures.
namespace spindrift::testing {

// Read data for the first and the last of the further slots, and a fragment with a CRC and without.
inline std::vector<Frame> slot_frames() {
    const auto fragment = [](wire::Protection protection, std::uint16_t endpoint) {
        const wire::Fragment last{.index = 1, .endpoint = endpoint, .id = 77, .total = 600, .payload_mtu = 512};
        return framed(
            wire::format_towards({.protection = protection}, endpoint), [&](std::byte* at) { return write(at, last); },
            Frame(last.length(), std::byte{0xab}));
    };
    return {read_data(wire::format_towards({}, 64), 30), read_data(wire::format_towards({}, 4095), 30),
            fragment(wire::Protection::crc, 72), fragment(wire::Protection::none, 80)};
}

// UET's headers with a wrong CRC, UET beyond the last slot, what starts as an encrypted packet does, and SIP.
inline std::vector<Frame> other_udp_frames() {
    const auto datagram = [](std::uint16_t port, std::string_view text) {
        constexpr std::size_t kChecksum = 40;
        Frame frame = framed(
            {.protection = wire::Protection::none, .udp_port = port}, [](std::byte* at) { return at; },
            std::as_bytes(std::span{text}));
        frame[kChecksum] = std::byte{0x5a};
        return frame;
    };
    Frame damaged = slot_frames()[0];
    damaged.back() ^= std::byte{1};
    return {damaged, read_data({.udp_port = 5298}, 30),
            datagram(5004, "\x08 is the first byte of this datagram, as of TSS"),
            datagram(5060, "OPTIONS sip:a@example.org SIP/2.0\r\nCSeq: 1 OPTIONS\r\n\r\n")};
}

}  // namespace spindrift::testing
