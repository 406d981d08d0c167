#include "apps/traffic/buffer.hpp"

#include "base/random.hpp"

namespace spindrift::apps {
namespace {

constexpr std::align_val_t kPage{4096};

}  // namespace

Buffer::Buffer(std::size_t size) : memory_{static_cast<std::byte*>(::operator new(size, kPage))}, size_{size} {
    std::memset(data(), 0, size);
}

void Buffer::Free::operator()(std::byte* memory) const { ::operator delete(memory, kPage); }

Pattern::Pattern(std::size_t window_size) : text_{text_bytes(window_size)}, window_size_{window_size} {
    for (std::uint64_t word = 0; word < text_.size() / kStep; ++word) {
        // The low byte of the number comes first, so that even one-byte windows differ from their neighbours.
        const std::uint64_t number = (word & 0xff) << 56 | (word & 0xff00) << 40;
        store_be(text_.data() + word * kStep, number | mix_bits(word + 1) >> 16);
    }
}

std::uint32_t Pattern::window_of(Bytes payload) {
    const auto byte = [&](std::size_t i) {
        return i < payload.size() ? std::to_integer<std::uint32_t>(payload[i]) : 0;
    };
    return byte(0) | byte(1) << 8;
}

bool Pattern::matches(std::uint32_t number, Bytes payload) const {
    return number < kWindows && payload.size() == window_size_ &&
           std::memcmp(payload.data(), window(number).data(), window_size_) == 0;
}

}  // namespace spindrift::apps
