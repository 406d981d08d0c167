#include <algorithm>
#include <vector>

#include "shm/greeting.hpp"
#include "tests/fuzz/support.hpp"
#include "wire/packet_ring.hpp"

namespace spindrift::fuzz {
namespace {

void greeting(Bytes input) {
    if (const auto decoded = shm::decode(input)) {
        require(std::ranges::equal(shm::encode(*decoded), input), "a greeting has one encoding");
        require(decoded->sender.life >> 24 == 0, "a life has 24 bits");
    }
}

// Each step is a byte that picks the action, and a 16-bit number. A scribble takes eight more bytes.
void ring(Bytes input) {
    std::vector<std::uint64_t> words(wire::kMinRingSize / 8);
    const MutableBytes memory = std::as_writable_bytes(std::span{words});
    const auto inside = [&](const std::byte* start, std::size_t size) {
        return start >= memory.data() && start + size <= memory.data() + memory.size();
    };
    wire::RingWriter writer{memory};
    wire::RingReader reader{memory};
    bool scribbled = false;
    std::size_t unread = 0;
    while (input.size() >= 3) {
        const int action = std::to_integer<int>(input[0]) % 3;
        const std::size_t number = load_be<std::uint16_t>(&input[1]);
        input = input.subspan(3);
        if (action == 0) {
            std::byte* const room = writer.reserve(number);
            if (room == nullptr) continue;
            require(inside(room, number), "the writer stays inside the ring");
            std::memset(room, 0xff, number);
            writer.commit(number);
            unread += number;
        } else if (action == 1) {
            std::size_t count = 0;
            for (Bytes packet; !(packet = reader.next()).empty(); unread -= packet.size()) {
                require(inside(packet.data(), packet.size()), "the reader stays inside the ring");
                require(++count <= memory.size() / 16, "reading ends");
            }
            reader.release();
            require(scribbled || (unread == 0 && !reader.broken()), "a sound ring gives all that it took");
        } else if (input.size() >= 8) {
            words[number % words.size()] = load_be<std::uint64_t>(input.data());
            input = input.subspan(8);
            scribbled = true;
        }
    }
}

}  // namespace

void shared_memory(Bytes input) {
    greeting(input);
    ring(input);
}

}  // namespace spindrift::fuzz
