#pragma once

#include "tss/cipher.hpp"
#include "tss/domain.hpp"

namespace spindrift::tss {

enum class Label : std::uint16_t {
    cluster = 0x5531,  // "U1"
    cnp = 0x5331,      // "S1", an extension of Spindrift's
};

// UET's key derivation: NIST SP 800-108 in counter mode, over CMAC. `sender` has 4 bytes, or an IPv6 address's 16.
Association derive(const CmacKey& domain_key, Label label, std::uint16_t epoch, std::uint32_t rekey, Bytes sender);

}  // namespace spindrift::tss
