#pragma once

#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "base/bytes.hpp"
#include "tests/support/process.hpp"

namespace spindrift::testing {

using Frame = std::vector<std::byte>;

inline Frame from_hex(std::string_view hex) {
    Frame bytes;
    for (; hex.size() >= 2; hex.remove_prefix(2)) {
        bytes.push_back(static_cast<std::byte>(std::stoul(std::string{hex.substr(0, 2)}, nullptr, 16)));
    }
    return bytes;
}

inline std::vector<Json> read_vectors(const std::string& file) {
    std::ifstream stream{source_path("tests/wire/vectors/" + file)};
    std::vector<Json> lines;
    for (std::string line; std::getline(stream, line);) lines.push_back(Json::parse(line));
    return lines;
}

inline const std::vector<Json>& frame_vectors() {
    static const std::vector<Json> vectors = read_vectors("frames.jsonl");
    return vectors;
}

inline Frame vector_frame(std::string_view name) {
    for (const Json& vector : frame_vectors()) {
        if (vector["name"].text() == name) return from_hex(vector["hex"].text());
    }
    throw std::out_of_range{std::string{name}};
}

inline constexpr std::uint32_t kEthernet = 1;

inline std::string text_of(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

inline std::string big_endian_words(std::initializer_list<std::size_t> values) {
    Frame bytes(4 * values.size());
    std::byte* at = bytes.data();
    for (const std::size_t value : values) store_be(std::exchange(at, at + 4), static_cast<std::uint32_t>(value));
    return text_of(bytes);
}

inline std::string pcap(const std::vector<Frame>& frames, std::uint32_t link_type = kEthernet,
                        std::size_t snapshot = 65535) {
    std::string file = big_endian_words({0xa1b2c3d4, 0x0002'0004, 0, 0, snapshot, link_type});
    for (const Frame& frame : frames) {
        const std::size_t kept = std::min(frame.size(), snapshot);
        file += big_endian_words({1, 2, kept, frame.size()}) + text_of(Bytes{frame}.first(kept));
    }
    return file;
}

}  // namespace spindrift::testing
