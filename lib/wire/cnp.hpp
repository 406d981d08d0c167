#pragma once

#include "wire/framer.hpp"

// RoCEv2's Congestion Notification Packet. Sending it between UET endpoints is an extension of Spindrift's.
namespace spindrift::wire {

namespace cnp_field {
inline constexpr Field<std::uint8_t, 0> kOpcode{"bth.opcode"};
inline constexpr Field<std::uint16_t, 2> kPartitionKey{"bth.pkey"};
inline constexpr Field<bool, 4, 1> kBecn{"bth.becn"};
inline constexpr Field<std::uint32_t, 5, 0, 24> kDestinationQp{"bth.dest_qp"};
inline constexpr Field<std::uint32_t, 9, 0, 24> kPsn{"bth.psn"};
inline constexpr std::size_t kReservedAt = 12;
}  // namespace cnp_field

struct Cnp {
    static constexpr std::size_t kSize = 28;  // without the ICRC
    std::uint32_t destination_qp = 0;         // the data sender's PDC id
    Psn psn{};                                // of the marked packet; the low 24 bits travel
    std::array<std::byte, 16> reserved{};
};

// Writes the whole frame and gives its length.
std::uint32_t write_cnp(std::byte* frame, const Route& route, const Cnp& cnp, Stamp stamp,
                        std::uint16_t port = kRocePort);

// Of an envelope that is_cnp().
struct CnpView : View {
    explicit CnpView(const Envelope& envelope) : View{envelope.body.data()} {}
    std::uint32_t destination_qp() const { return get(cnp_field::kDestinationQp); }
    // The latest PSN, not after `newest`, that ends in the 24 bits carried.
    Psn psn_up_to(Psn newest) const { return newest - ((newest.raw - get(cnp_field::kPsn)) & 0xff'ffff); }
    std::span<const std::byte, 16> reserved() const {
        return std::span<const std::byte, 16>{data() + cnp_field::kReservedAt, 16};
    }
};

}  // namespace spindrift::wire
