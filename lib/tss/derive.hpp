#pragma once

#include "tss/cipher.hpp"
#include "tss/domain.hpp"

namespace spindrift::tss {

enum class Label : std::uint16_t {
    cluster = 0x5531,  // "U1"
    cnp = 0x5331,      // "S1", an extension of Spindrift's
};

// UET's key derivation: NIST SP 800-108 in counter mode, over CMAC. `sender` has 4 bytes, or an IPv6 address's 16.
inline Association derive(const CmacKey& domain_key, Label label, std::uint16_t epoch, std::uint32_t rekey,
                          Bytes sender) {
    constexpr std::uint16_t kOutputBits = 8 * (sizeof(Key) + sizeof(IvMask));
    std::array<std::byte, 2 * sizeof(Block)> input{};
    const std::size_t size = sender.size() == 4 ? sizeof(Block) : input.size();
    std::byte* const context = &input[size - 2 - sender.size() - 6];
    store_be(&input[1], static_cast<std::uint16_t>(label));
    store_be(context, epoch);
    store_be(context + 2, rekey);
    std::memcpy(context + 6, sender.data(), sender.size());
    store_be(&input[size - 2], kOutputBits);

    Secret<3 * sizeof(Block)> output;
    for (std::size_t i = 0; i < 3; ++i) {
        input[0] = static_cast<std::byte>(i + 1);
        Block part = domain_key.tag({input.data(), size});
        std::memcpy(output.data() + i * part.size(), part.data(), part.size());
        explicit_bzero(part.data(), part.size());
    }
    return {Key{output.bytes().first<sizeof(Key)>()}, IvMask{output.bytes().subspan<sizeof(Key), sizeof(IvMask)>()}};
}

}  // namespace spindrift::tss
