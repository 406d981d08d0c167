#include "wire/csig.hpp"

#include <array>

#include "wire/pds.hpp"

namespace spindrift::wire {
namespace {

constexpr std::uint64_t kCompactBuckets = last_bucket(CsigForm::compact) + 1;
constexpr std::size_t kTpidSize = 2;
constexpr unsigned kReflectionFormShift = 60;

unsigned wide_shift(CsigSignal signal) {
    if (signal == CsigSignal::bandwidth) return 20;
    return signal == CsigSignal::bandwidth_share ? 1 : 4;
}

unsigned bits_after_tpid(CsigForm form) { return 8 * static_cast<unsigned>(tag_size(form) - kTpidSize); }

// Of a field at the top of its header's first byte.
template <typename T, unsigned Width>
void replace(std::byte* header, const Field<T, 0, 0, Width>& field, T value) {
    *header = (*header & std::byte{0xff >> Width}) | static_cast<std::byte>(field(value).bits << (8 - Width));
}

CsigTag read_fields(CsigForm form, const std::byte* at) {
    using namespace csig_field;
    if (form == CsigForm::compact) {
        return {form, kCompactSignal.read(at), kCompactFrozen.read(at), kCompactLocator.read(at),
                kCompactBucket.read(at)};
    }
    return {form, kWideSignal.read(at), kWideFrozen.read(at), kWideLocator.read(at), kWideBucket.read(at)};
}

// The tag after its TPID, at the top of a word.
std::uint64_t fields_of(const CsigTag& tag) {
    using namespace csig_field;
    std::array<std::byte, sizeof(std::uint64_t)> word{};
    if (tag.form == CsigForm::compact) {
        store_word(word.data(), kCompactSignal(tag.signal), kCompactBucket(tag.bucket), kCompactLocator(tag.locator),
                   kCompactFrozen(tag.frozen));
    } else {
        store_word(word.data(), kWideLocator(tag.locator), kWideFrozen(tag.frozen), kWideSignal(tag.signal),
                   kWideBucket(tag.bucket));
    }
    return load_be<std::uint64_t>(word.data());
}

}  // namespace

std::byte* write(std::byte* at, const CsigTag& tag) {
    const std::uint64_t fields = fields_of(tag);
    if (tag.form == CsigForm::compact) {
        store_be(at, static_cast<std::uint32_t>(std::uint32_t{kEtherTypeCsigCompact} << 16 | fields >> 48));
    } else {
        store_be(at, std::uint64_t{kEtherTypeCsigWide} << 48 | fields >> 16);
    }
    return at + tag_size(tag.form);
}

CsigTag read_csig(const std::byte* tag) {
    return read_fields(load_be<std::uint16_t>(tag) == kEtherTypeCsigWide ? CsigForm::wide : CsigForm::compact,
                       tag + kTpidSize);
}

std::uint64_t reflection_of(const CsigTag& tag) {
    return std::uint64_t{tag.form == CsigForm::wide} << kReflectionFormShift |
           fields_of(tag) >> (64 - bits_after_tpid(tag.form));
}

std::uint64_t reflection_of(const IpView& view) {
    return view.csig_size == 0 ? 0 : reflection_of(read_csig(csig_tag_at(view)));
}

std::optional<CsigTag> reflected_tag(std::uint64_t reflection) {
    if (reflection >> kReflectionFormShift > 1) return std::nullopt;
    const CsigForm form = reflection >> kReflectionFormShift == 0 ? CsigForm::compact : CsigForm::wide;
    std::array<std::byte, sizeof reflection> word{};
    store_be(word.data(), reflection << (64 - bits_after_tpid(form)));
    return read_fields(form, word.data());
}

std::byte* add_reflection(std::byte* ack, std::byte* end, std::uint64_t reflection) {
    const bool credit = SackView{ack + Ack::kSize}.cc_type() == CcType::credit;
    replace(ack, pds_field::kType, PdsType::ack_ccx);
    replace(ack + Ack::kSize, pds_field::kCcxType, credit ? kCcxCreditCsig : kCcxNsccCsig);
    store_be(end, reflection);
    return end + sizeof reflection;
}

CsigScale::CsigScale(double fastest_gbps, Duration base_rtt, bool trimming)
    : fastest_rate_{static_cast<std::uint64_t>(fastest_gbps * 1e9 / 8)},
      longest_delay_{static_cast<std::uint64_t>(base_rtt.count()) * (trimming ? 3 : 4)} {}

std::uint64_t CsigScale::compact_range(CsigSignal signal) const {
    if (signal == CsigSignal::bandwidth_share) return 101;
    return std::max<std::uint64_t>(1, signal == CsigSignal::bandwidth ? fastest_rate_ : longest_delay_);
}

std::uint32_t CsigScale::bucket_of(CsigForm form, CsigSignal signal, std::uint64_t value) const {
    const std::uint64_t range = compact_range(signal);
    const std::uint64_t bucket =
        form == CsigForm::wide ? value >> wide_shift(signal) : std::min(value, range) * kCompactBuckets / range;
    return static_cast<std::uint32_t>(std::min<std::uint64_t>(bucket, last_bucket(form)));
}

std::uint64_t CsigScale::lower_edge(const CsigTag& tag) const {
    if (tag.form == CsigForm::wide) return std::uint64_t{tag.bucket} << wide_shift(tag.signal);
    return (tag.bucket * compact_range(tag.signal) + kCompactBuckets - 1) / kCompactBuckets;
}

}  // namespace spindrift::wire
