#include "tss/sealer.hpp"

#include <cassert>

#include "tss/aad.hpp"

namespace spindrift::tss {
namespace {

wire::Tss header_for(const Domain& domain, Origin origin) {
    return {domain.send_with, domain.id, domain.source_ids, origin.source_id, origin.sequence};
}

}  // namespace

void Sealer::use(const Keyring& keys) {
    keys_ = &keys;
    keys.make(keys.name_of(header_for(keys.domain(), next_), address_), key_);
}

void Sealer::seal(MutableBytes frame, Bytes payload) {
    wire::IpView ip{};
    [[maybe_unused]] const wire::Reject reject = parse_forwarding(frame, ip);
    assert(reject == wire::Reject::none);
    std::byte* const transport = frame.data() + (ip.payload - frame.data());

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
