#include "tss/sealer.hpp"

#include <pthread.h>

#include <algorithm>
#include <cassert>

#include "base/error.hpp"
#include "tss/aad.hpp"
#include "tss/counter_file.hpp"
#include "tss/keygen.hpp"

namespace spindrift::tss {
namespace {

// Changes only in a new child, which has one thread.
unsigned forks = 0;

// Peers compare sequence numbers by their signed difference, so the leaps of many generations must stay below 2^63.
std::uint64_t draw_leap() { return draw_secret() >> 4; }

wire::Tss header_for(const Domain& domain, Origin origin) {
    return {domain.send_with, domain.id, domain.source_ids, origin.source_id, origin.sequence};
}

}  // namespace

Sealer::Sealer(const Keyring& keys, const IpAddress& address, Origin first, ReserveCounters reserve_counters)
    : keys_{&keys}, address_{address}, next_{first}, reserve_{std::move(reserve_counters)}, forks_{forks} {
    [[maybe_unused]] static const int counting = pthread_atfork(nullptr, nullptr, [] { ++forks; });
    if (reserve_) reserve();
    use(keys);
}

void Sealer::reserve() {
    left_ = 0;
    next_.sequence = std::uint64_t{keys_->domain().epoch.value_or(0)} << kCounterBits | reserve_();
    left_ = kReservedCounters;
}

// Gives false if there is no sequence number to be had.
bool Sealer::move_on() {
    forks_ = forks;
    try {
        reserve_ ? reserve() : static_cast<void>(next_.sequence += draw_leap());
        return true;
    } catch (const InputError&) {
        return false;
    }
}

void Sealer::use(const Keyring& keys) {
    keys_ = &keys;
    keys.make(keys.name_of(header_for(keys.domain(), next_), address_), key_);
}

void Sealer::seal(MutableBytes frame, Bytes payload) {
    wire::IpView ip{};
    [[maybe_unused]] const wire::Reject reject = parse_forwarding(frame, ip);
    assert(reject == wire::Reject::none);
    std::byte* const transport = frame.data() + (ip.payload - frame.data());

    // Without a nonce the frame leaves blank, and counts as lost.
    if ((forks_ != forks || left_ == 0) && !move_on()) [[unlikely]]
        return static_cast<void>(std::fill_n(transport, ip.payload_size, std::byte{}));
    --left_;
    const wire::Tss header = header_for(keys_->domain(), next_);
    ++next_.sequence;
    if (const KeyName name = keys_->name_of(header, address_); name != key_.name) [[unlikely]]
        keys_->make(name, key_);
    std::byte* const text = write(transport + entropy_header_size(ip), header);
    std::byte* const gap = transport + ip.payload_size - wire::Tss::kTagSize - payload.size();
    AadCopy copy;
    key_.cipher.seal(Keyring::nonce_of(header, address_, key_), aad_of(ip, text, copy), {text, gap}, payload);
}

}  // namespace spindrift::tss
