#pragma once

#include <array>
#include <cstdio>
#include <memory>

#include "base/descriptor.hpp"
#include "base/error.hpp"

namespace spindrift {

// The bytes of a file or a pipe. Throws InputError, also if there are more than `most`.
inline std::string read_file(const std::string& path, std::size_t most) {
    const std::unique_ptr<FILE, int (*)(FILE*)> file{std::fopen(path.c_str(), "rbe"), std::fclose};
    std::string text;
    for (std::array<char, 16384> block; file && text.size() <= most;) {
        const std::size_t size = std::fread(block.data(), 1, block.size(), file.get());
        text.append(block.data(), size);
        if (size < block.size()) break;
    }
    if (!file || std::ferror(file.get()) != 0) {
        throw InputError{"cannot read {}: {}", path, error_text()};
    }
    if (text.size() > most) throw InputError{"{} is over {} MiB: is it the right file?", path, most >> 20};
    return text;
}

}  // namespace spindrift
