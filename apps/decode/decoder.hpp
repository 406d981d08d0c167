#pragma once

#include <memory>
#include <string>

#include "apps/decode/capture_file.hpp"
#include "tss/opener.hpp"
#include "wire/listing.hpp"

namespace spindrift::apps {

// Valid until the next frame is read or decoded.
struct Decoded {
    wire::Envelope envelope{};
    wire::Packet packet{};
    std::string error;

    std::vector<wire::ListedField> fields() const {
        return envelope.is_cnp() ? wire::list_cnp_fields(envelope) : wire::list_fields(envelope, packet);
    }
};

// Reads any UET frame that a capture may hold: of either form, and encrypted or not.
class Decoder {
public:
    Decoder(const wire::Format& format, const tss::DomainPtr& keys);  // the keys may be null
    Decoded decode(const CapturedFrame& frame);

private:
    wire::Reject parse(Bytes frame, Decoded& out);

    wire::Format format_;
    std::unique_ptr<tss::Keyring> keyring_;
    std::unique_ptr<tss::Opener> opener_;
};

}  // namespace spindrift::apps
