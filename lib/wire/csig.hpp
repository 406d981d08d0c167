#pragma once

#include <optional>

#include "base/time.hpp"
#include "wire/format.hpp"
#include "wire/ip.hpp"

// Congestion signaling (CSIG). A sender's tag names one signal, each switch whose own value is worse writes it there,
// and the receiver reflects the tag. The TPIDs, the buckets and the numbers of the carriers are Spindrift's own.
namespace spindrift::wire {

// These count from the end of the TPID.
namespace csig_field {
inline constexpr Field<CsigSignal, 0, 0, 3> kCompactSignal{"csig.t"};
inline constexpr Field<std::uint32_t, 0, 4, 5> kCompactBucket{"csig.s"};
inline constexpr Field<std::uint16_t, 1, 1, 6> kCompactLocator{"csig.lm"};
inline constexpr Field<bool, 1, 7> kCompactFrozen{"csig.d"};

inline constexpr Field<std::uint16_t, 0, 0, 15> kWideLocator{"csig.lm"};
inline constexpr Field<bool, 1, 7> kWideFrozen{"csig.d"};
inline constexpr Field<CsigSignal, 2, 0, 4> kWideSignal{"csig.t"};
inline constexpr Field<std::uint32_t, 2, 4, 20> kWideBucket{"csig.s"};
}  // namespace csig_field

// The ccx_type of an ACK_CCX or NACK_CCX whose state is that of an ACK_CC, and then a reflection.
inline constexpr std::uint8_t kCcxNsccCsig = 14;
inline constexpr std::uint8_t kCcxCreditCsig = 15;
constexpr bool carries_reflection(std::uint8_t ccx_type) { return ccx_type >= kCcxNsccCsig; }

constexpr std::size_t tag_size(CsigForm form) {
    return form == CsigForm::off ? 0 : form == CsigForm::compact ? kCompactCsigSize : kWideCsigSize;
}
constexpr std::uint32_t last_bucket(CsigForm form) { return form == CsigForm::compact ? 31 : (1U << 20) - 1; }
constexpr std::uint16_t last_locator(CsigForm form) { return form == CsigForm::compact ? 63 : (1U << 15) - 1; }
constexpr bool is_known(CsigSignal signal) { return signal <= CsigSignal::queue; }
constexpr bool less_is_worse(CsigSignal signal) { return signal <= CsigSignal::bandwidth_share; }

struct CsigTag {
    CsigForm form = CsigForm::compact;  // never off
    CsigSignal signal = CsigSignal::delay;
    bool frozen = false;        // no switch may update it
    std::uint16_t locator = 0;  // the switch that wrote the bucket; zero if none has
    std::uint32_t bucket = 0;

    // As a sender inserts it: with the best value there is.
    static constexpr CsigTag fresh(CsigForm form, CsigSignal signal) {
        return {.form = form, .signal = signal, .bucket = less_is_worse(signal) ? last_bucket(form) : 0};
    }

    friend bool operator==(const CsigTag&, const CsigTag&) = default;
};

// Stores the tag with its TPID, and gives the position after it.
std::byte* write(std::byte* at, const CsigTag& tag);

// Where the tag of a frame that has one starts.
inline const std::byte* csig_tag_at(const IpView& view) {
    return (view.ufh == Ufh::none ? view.header : view.payload) - sizeof(kEtherTypeIpv4) - view.csig_size;
}
CsigTag read_csig(const std::byte* tag);

// The 64 bits that take a tag back to its sender. Nothing for a reflection of an unknown form.
std::uint64_t reflection_of(const CsigTag& tag);
std::uint64_t reflection_of(const IpView& view);  // zero if the frame has no tag
std::optional<CsigTag> reflected_tag(std::uint64_t reflection);
// Turns the ACK_CC that is written from `ack` to `end` into an ACK_CCX with a reflection. Gives its new end.
std::byte* add_reflection(std::byte* ack, std::byte* end, std::uint64_t reflection);

// The one table of buckets that a fabric shares. Values are bytes per second, percent or nanoseconds, by the signal.
class CsigScale {
public:
    CsigScale(double fastest_gbps, Duration base_rtt, bool trimming);

    std::uint32_t bucket_of(CsigForm form, CsigSignal signal, std::uint64_t value) const;
    std::uint64_t lower_edge(const CsigTag& tag) const;  // of a known signal

private:
    std::uint64_t compact_range(CsigSignal signal) const;

    std::uint64_t fastest_rate_;
    std::uint64_t longest_delay_;
};

}  // namespace spindrift::wire
