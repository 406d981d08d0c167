#pragma once

#include <memory>
#include <set>
#include <string>

#include "apps/decode/capture_file.hpp"
#include "apps/decode/listing.hpp"
#include "tss/opener.hpp"
#include "wire/fragment.hpp"

namespace spindrift::apps {

// Valid until the next frame is read or decoded.
struct Decoded {
    wire::Envelope envelope{};
    wire::Packet packet{};
    std::optional<wire::LocalPacket> local;  // in place of `packet`
    std::optional<wire::Fragment> fragment;  // likewise
    std::string error;

    std::vector<wire::ListedField> fields() const;
    std::size_t payload_size() const;
    // A short address is a plain number.
    std::string source() const { return name_of(envelope.source()); }
    std::string destination() const { return name_of(envelope.destination()); }

private:
    std::string name_of(const IpAddress& address) const;
};

// Reads any UET frame that a capture may hold: of any form and profile, and encrypted or not.
class Decoder {
public:
    Decoder(const wire::Format& format, const tss::DomainPtr& keys);  // the keys may be null
    Decoded decode(const CapturedFrame& frame);

private:
    wire::Reject parse(const CapturedFrame& captured, Decoded& out);
    wire::Reject parse_for_slot(Bytes frame, wire::Format format, Decoded& out);
    wire::Reject parse_as(Bytes frame, wire::Format format, Decoded& out);

    wire::Format format_;
    std::set<std::pair<std::string, std::uint16_t>> slots_;  // addresses and UDP ports that are known to take UET
    std::unique_ptr<tss::Keyring> keyring_;
    std::unique_ptr<tss::Opener> opener_;
};

}  // namespace spindrift::apps
