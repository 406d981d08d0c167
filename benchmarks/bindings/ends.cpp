// Usage: bindings-ends write|nccl SIZE DEPTH SECONDS [CONTACT]
// One end of a transfer, through the C interface or the NCCL plug-in. The target prints its contact, and the initiator,
// which is given that, its operations per second. ends.py does the same in Python.
#include <algorithm>
#include <iostream>

#include "spindrift/spindrift.h"
#include "tests/nccl/harness.hpp"

namespace {

using namespace spindrift::nccl::harness;
using Clock = std::chrono::steady_clock;

struct Work {
    std::size_t size;
    std::size_t depth;
    double seconds;
    std::string contact;  // empty for the target
    std::vector<unsigned char> memory = std::vector<unsigned char>(size * depth, 1);

    std::span<unsigned char> slot(std::size_t index) { return std::span{memory}.subspan(index * size, size); }

    // A step waits for one operation, and posts another in its slot. The first fifth of the time is not counted.
    void measure(auto step) const {
        double rate = 0;
        for (const double length : {seconds / 4, seconds}) {
            const Clock::time_point start = Clock::now();
            double passed = 0;
            std::size_t count = 0;
            for (; passed < length; passed = std::chrono::duration<double>{Clock::now() - start}.count()) {
                for (std::size_t i = 0; i < 16 * depth; ++i) step(count++ % depth);
            }
            rate = static_cast<double>(count) / passed;
        }
        std::cout << rate << std::endl;
        std::cin.get();  // the target would report our end as a failure
    }
};

void require(spindrift_status status) {
    if (status != SPINDRIFT_OK) throw std::runtime_error{spindrift_status_text(status)};
}

void through_c(Work& work) {
    spindrift_node* node = nullptr;
    spindrift_endpoint* endpoint = nullptr;
    require(spindrift_node_open(nullptr, &node));
    require(spindrift_endpoint_open(node, &endpoint));
    spindrift_op op{};
    const auto post = [&](std::size_t slot) {
        op.buffer = work.slot(slot).data();
        op.length = work.size;
        op.offset = slot * work.size;
        op.context = slot;
        spindrift_status status = SPINDRIFT_OK;
        spindrift_post(endpoint, &op, 1, &status);
        require(status);
    };
    const auto step = [&](std::size_t /*oldest*/) {
        spindrift_completion done{};
        while (spindrift_wait(endpoint, &done, 1, UINT64_MAX) == 0) continue;
        require(static_cast<spindrift_status>(done.status));
        post(done.context);
    };

    Handle contact{};
    if (work.contact.empty()) {
        spindrift_region region{};
        require(
            spindrift_region_expose(endpoint, work.memory.data(), work.memory.size(), SPINDRIFT_REMOTE_WRITE, &region));
        std::ranges::copy(region.handle.bytes, contact.begin());
        std::cout << text_of(contact) << std::endl;
        for (spindrift_completion none{};;) spindrift_wait(endpoint, &none, 1, UINT64_MAX);
    }
    spindrift_region_handle handle{};
    std::copy_n(handle_in(work.contact).begin(), sizeof handle, handle.bytes);
    spindrift_remote remote{};
    require(spindrift_region_import(endpoint, &handle, &remote));
    op.verb = SPINDRIFT_WRITE;
    op.peer = remote.peer;
    op.key = remote.key;
    for (std::size_t slot = 0; slot < work.depth; ++slot) post(slot);
    work.measure(step);
}

void through_plugin(Work& work) {
    Communicator<12> nccl;
    const bool receives = work.contact.empty();
    void* connection = nullptr;
    if (receives) {
        Handle handle{};
        void* const listener = nccl.listen(handle);
        std::cout << text_of(handle) << std::endl;
        connection = nccl.accept(listener);
    } else {
        connection = nccl.connect(handle_in(work.contact));
    }
    void* const memory = nccl.lend(connection, work.memory).memory;
    std::vector<void*> requests(work.depth);
    const auto step = [&](std::size_t slot) {
        if (requests[slot] != nullptr) nccl.finish(requests[slot]);
        const Buffer buffer{work.slot(slot), 0, memory};
        requests[slot] =
            until([&] { return receives ? nccl.receive(connection, buffer) : nccl.send(connection, buffer); });
    };
    for (std::size_t count = 0; receives || count < work.depth; ++count) step(count % work.depth);
    work.measure(step);
}

}  // namespace

int main(int count, char** given) {
    const std::vector<std::string> words{given, given + count};
    Work work{std::stoul(words.at(2)), std::stoul(words.at(3)), std::stod(words.at(4)), count > 5 ? words[5] : ""};
    words[1] == "nccl" ? through_plugin(work) : through_c(work);
    std::_Exit(0);  // operations still have the memory
}
