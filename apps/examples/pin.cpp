// The other of two programs: reads the board's handle from standard input, and writes a note to it. See board.cpp.
#include <iostream>
#include <spindrift/spindrift.hpp>

int main(int argc, char** argv) try {
    spindrift::RegionHandle handle{};
    std::cin.read(reinterpret_cast<char*>(&handle), sizeof handle);
    spindrift::Endpoint endpoint = spindrift::Node{}.open_endpoint();
    const spindrift::Remote board = endpoint.import_region(handle);

    // The board is notified only once every byte is in place.
    const std::string note = argc > 1 ? argv[1] : "hello";
    if (endpoint.post(spindrift::op::write_notify(board, 0, std::as_bytes(std::span{note}), 0)) != SPINDRIFT_OK)
        return 1;
    const spindrift::Completion done = *endpoint.wait();
    std::cout << "pinned: " << spindrift::status_text(done) << '\n';
    return done.status == SPINDRIFT_OK ? 0 : 1;
} catch (const spindrift::Error& error) {
    std::cerr << error.what() << '\n';
    return 2;
}
