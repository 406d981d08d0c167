// Usage: echo VERSION HANDLE
// Connects to the handle, and sends one of its own. Then it returns every message, and ends after an empty one.
#include <iostream>

#include "harness.hpp"

namespace {

using namespace spindrift::nccl;
using namespace spindrift::nccl::harness;

template <int kVersion>
void echo(const Handle& theirs) {
    Communicator<kVersion> nccl;
    Properties<kVersion> properties{};
    check(nccl.table.properties(0, &properties));
    std::cout << properties.name << " takes groups of " << properties.most_grouped_receives << std::endl;

    Handle ours{};
    void* const listener = nccl.listen(ours);
    void* const sender = nccl.connect(theirs);
    nccl.finish(nccl.send(sender, nccl.lend(sender, ours)));
    void* const receiver = nccl.accept(listener);

    std::vector<unsigned char> bytes(1 << 20);
    const Buffer in = nccl.lend(receiver, bytes);
    const Buffer out = nccl.lend(sender, bytes);
    for (int size = 1; size != 0;) {
        size = nccl.finish(nccl.receive(receiver, in))[0];
        nccl.finish(nccl.send(sender, {out.bytes.first(size), 0, out.memory}));
    }
    check(nccl.table.deregister_memory(receiver, in.memory));
    check(nccl.table.deregister_memory(sender, out.memory));
    check(nccl.table.close_receiver(receiver));
    check(nccl.table.close_sender(sender));
}

}  // namespace

int main(int count, char** words) {
    if (count != 3) return 2;
    std::array{echo<8>, echo<9>, echo<10>, echo<11>, echo<12>}.at(std::stoi(words[1]) - 8)(handle_in(words[2]));
}
