// One of two programs: exposes a notice board, prints its handle, and shows the first note that is pinned to it.
//
//   export SPINDRIFT_PORT=memif:/tmp/board.sock
//   SPINDRIFT_ADDRESS=198.18.1.1 ./board | SPINDRIFT_ADDRESS=198.18.1.2 ./pin "a note"
//
// A handle is plain bytes, so any channel can carry it: here a pipe, elsewhere a file, a socket or MPI.
#include <array>
#include <iostream>
#include <spindrift/spindrift.hpp>

int main() try {
    spindrift::Endpoint endpoint = spindrift::Node{}.open_endpoint();
    std::array<char, 256> board{};
    const spindrift::Region region = endpoint.expose(std::as_writable_bytes(std::span{board}));
    std::cout.write(reinterpret_cast<const char*>(&region.handle()), sizeof(spindrift::RegionHandle)).flush();

    const std::optional<spindrift::Completion> notified = endpoint.wait(std::chrono::minutes{1});
    if (!notified) return 1;
    std::cerr << "the board says: " << std::string_view{&board.at(notified->offset), notified->length} << '\n';
} catch (const spindrift::Error& error) {
    std::cerr << error.what() << '\n';
    return 2;
}
