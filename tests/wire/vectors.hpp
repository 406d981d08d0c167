#pragma once

#include <fstream>
#include <string>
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

}  // namespace spindrift::testing
