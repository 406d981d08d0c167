#include "base/text_file.hpp"

#include <fmt/core.h>
#include <iconv.h>

#include <array>
#include <cstdio>
#include <memory>
#include <system_error>

#include "base/error.hpp"

namespace spindrift {
namespace {

std::string read_file(const std::string& path, std::size_t most) {
    const std::unique_ptr<FILE, int (*)(FILE*)> file{std::fopen(path.c_str(), "rbe"), std::fclose};
    std::string text;
    for (std::array<char, 16384> block; file && text.size() <= most;) {
        const std::size_t size = std::fread(block.data(), 1, block.size(), file.get());
        text.append(block.data(), size);
        if (size < block.size()) break;
    }
    if (!file || std::ferror(file.get()) != 0) {
        throw InputError{fmt::format("cannot read {}: {}", path, std::generic_category().message(errno))};
    }
    if (text.size() > most) throw InputError{fmt::format("{} is over {} MiB: is it the right file?", path, most >> 20)};
    return text;
}

std::string from_utf16(std::string text, const std::string& path) {
    std::string converted(text.size() * 2, '\0');
    char* in = text.data();
    char* out = converted.data();
    std::size_t in_left = text.size();
    std::size_t out_left = converted.size();
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (reinterpret_cast<std::intptr_t>(converter) != -1) {
        iconv(converter, &in, &in_left, &out, &out_left);
        iconv_close(converter);
    }
    if (in_left != 0) throw InputError{fmt::format("{} is not valid UTF-16: save it as UTF-8", path)};
    converted.resize(converted.size() - out_left);
    return converted;
}

}  // namespace

std::string read_text_file(const std::string& path, std::size_t most) {
    std::string text = read_file(path, most);
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) text = from_utf16(std::move(text), path);
    if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
    for (std::size_t i = 0; i < text.size(); ++i) {
        if (text[i] == '\r' && text[i + 1] != '\n') text[i] = '\n';
    }
    return text;
}

}  // namespace spindrift
