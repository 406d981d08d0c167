#pragma once

#include <sys/mman.h>
#include <sys/types.h>

#include <array>
#include <atomic>
#include <system_error>

#include "spindrift/spindrift.h"

namespace spindrift::testing {

// Memory that a test shares with its ranks, in the place of a job launcher. Every process ever started has an entry.
struct Roster {
    static constexpr std::size_t kMost = 1024;
    enum class State : std::uint8_t { starting, up, killed };

    struct Role {
        bool calls = true;  // every other rank; otherwise it only answers
        bool forks = false;
        uid_t user = 0;
    };

    struct Entry {
        Role role;
        std::uint32_t lane;  // which block it uses in the region of each other rank
        std::atomic<State> state;

        // The rank sets these before it is up.
        std::array<char, SPINDRIFT_ADDRESS_SIZE> address;
        spindrift_region_handle handle;
        pid_t child;

        // And these as it runs.
        std::array<std::atomic<std::uint32_t>, kMost> exchanges;  // verified, with each other entry
        std::atomic<std::uint32_t> peers;
        std::atomic<std::uint64_t> errors_towards_dead;
        std::atomic<std::uint64_t> shared_memory_packets;
        std::atomic<std::uint64_t> network_packets;
    };

    static Roster& map(int file) {
        void* memory = mmap(nullptr, sizeof(Roster), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        if (memory == MAP_FAILED) throw std::system_error{errno, std::generic_category(), "mmap"};
        return *static_cast<Roster*>(memory);
    }

    std::uint32_t lanes;
    std::uint32_t most_exchanges;  // of one rank with another
    std::atomic<std::uint32_t> size;
    std::array<Entry, kMost> entries;
};

}  // namespace spindrift::testing
