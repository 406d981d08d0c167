#include "tss/key_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <cstdlib>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "tss/traces.hpp"

// The file is TOML, but is read here: a general parser leaves copies of the text on the heap, and quotes it in errors.
namespace spindrift::tss {
namespace {

constexpr std::uint32_t kVersion = 1;
constexpr std::size_t kLargestFile = 16384;

using Text = Secret<kLargestFile + 1>;

char* characters(Text& text) { return reinterpret_cast<char*>(text.data()); }

// Only ASCII matters in it, so dropping every other byte undoes a byte-order mark and UTF-16 alike.
std::string_view as_ascii(Bytes contents, Text& text) {
    const std::byte* const end = std::ranges::copy_if(contents, text.data(), [](std::byte each) {
                                     return each != std::byte{0} && each < std::byte{0x80};
                                 }).out;
    const std::span letters{characters(text), static_cast<std::size_t>(end - text.data())};
    for (char& letter : letters) letter = letter == '_' ? '-' : static_cast<char>(std::tolower(letter));
    return {letters.data(), letters.size()};
}

std::string_view unquoted(std::string_view value) {
    const bool quoted = value.size() >= 2 && value.front() == value.back() && (value[0] == '"' || value[0] == '\'');
    return quoted ? trimmed(value.substr(1, value.size() - 2)) : value;
}

class Reader {
public:
    Reader(std::string_view text, std::string_view path) : path_{path} {
        for (std::size_t number = 1; !text.empty(); ++number) {
            const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
            text.remove_prefix(line.size());
            text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
            add(trimmed(line.substr(0, line.find('#'))), number);
        }
    }

    bool has(std::string_view name) const { return entries_[index_of(name)].line != 0; }

    std::string_view value(std::string_view name) const {
        if (!has(name)) fail(fmt::format("it has no {}", name));
        return entries_[index_of(name)].value;
    }

    std::uint32_t number(std::string_view name, std::uint32_t least, std::uint32_t most) const {
        const auto out = whole_number<std::uint32_t>(value(name));
        if (out && *out >= least && *out <= most) return *out;
        refuse(name, fmt::format("a number from {} to {}", least, most));
    }

    void hex(std::string_view name, MutableBytes out) const {
        const std::string_view digits = value(name);
        for (std::size_t i = 0; i < out.size(); ++i) {
            const auto byte = digits.size() == 2 * out.size() ? whole_number<std::uint8_t>(digits.substr(2 * i, 2), 16)
                                                              : std::nullopt;
            if (!byte) refuse(name, fmt::format("{} hexadecimal digits", 2 * out.size()));
            out[i] = std::byte{*byte};
        }
    }

    // Left until the version is known, since a later one may have other lines.
    void refuse_strange_lines() const {
        if (strange_line_ != 0) fail(fmt::format("line {} is not a known NAME = VALUE, or repeats one", strange_line_));
    }

    [[noreturn]] void refuse(std::string_view name, std::string_view wanted) const {
        fail(fmt::format("{} on line {} must be {}", name, entries_[index_of(name)].line, wanted));
    }

    [[noreturn]] void fail(std::string_view cause) const {
        throw InputError{"the key file {} is malformed: {}. Copy it again, or make one with spindrift keygen", path_,
                         cause};
    }

private:
    static constexpr std::array<std::string_view, 12> kNames{"version",    "domain", "mode",       "send-with",
                                                             "key-0",      "key-1",  "iv-mask-0",  "iv-mask-1",
                                                             "source-ids", "epoch",  "rekey-mask", "rekey-shift"};
    struct Entry {
        std::string_view value;
        std::size_t line = 0;
    };

    static std::size_t index_of(std::string_view name) { return std::ranges::find(kNames, name) - kNames.begin(); }

    void add(std::string_view line, std::size_t number) {
        if (line.empty()) return;
        const std::size_t equals = line.find('=');
        const std::size_t index = index_of(trimmed(line.substr(0, equals)));
        if (equals != std::string_view::npos && index < kNames.size() && entries_[index].line == 0) {
            entries_[index] = {unquoted(trimmed(line.substr(equals + 1))), number};
        } else if (strange_line_ == 0) {
            strange_line_ = number;
        }
    }

    std::string_view path_;
    std::array<Entry, kNames.size()> entries_{};
    std::size_t strange_line_ = 0;
};

std::string_view print(const Domain& domain, Text& text) {
    char* at = characters(text);
    const auto put = [&](std::string_view words) { at = std::ranges::copy(words, at).out; };
    const auto put_hex = [&](std::string_view name, std::size_t number, Bytes bytes) {
        constexpr std::string_view kDigits = "0123456789abcdef";
        put(fmt::format("{}-{} = \"", name, number));
        for (const std::byte each : bytes) {
            *at++ = kDigits[std::to_integer<std::size_t>(each) / 16];
            *at++ = kDigits[std::to_integer<std::size_t>(each) % 16];
        }
        put("\"\n");
    };
    put("# The keys of a Spindrift secure domain. Whoever reads this file can join it.\n");
    put(fmt::format("version = {}\ndomain = {}\nmode = \"{}\"\nsend-with = {}\n", kVersion, domain.id,
                    domain.mode == Mode::direct ? "direct" : "cluster", domain.send_with));
    if (!domain.source_ids) put("source-ids = false\n");
    if (domain.epoch) put(fmt::format("epoch = {}\n", *domain.epoch));
    if (const Domain usual; domain.rekey_mask != usual.rekey_mask || domain.rekey_shift != usual.rekey_shift)
        put(fmt::format("rekey-mask = \"{:x}\"\nrekey-shift = {}\n", domain.rekey_mask, domain.rekey_shift));
    for (std::size_t number = 0; number < domain.associations.size(); ++number) {
        const std::optional<Association>& association = domain.associations[number];
        if (!association) continue;
        put_hex("key", number, association->key.bytes());
        if (domain.mode == Mode::direct) put_hex("iv-mask", number, association->iv_mask.bytes());
    }
    return {characters(text), at};
}

// The lines that only a domain with other implementations needs.
void read_options(const Reader& reader, Domain& domain) {
    if (reader.has("source-ids")) {
        const std::string_view value = reader.value("source-ids");
        domain.source_ids = value == "true" || value == "on";
        if (!domain.source_ids && value != "false" && value != "off") reader.refuse("source-ids", "true or false");
    }
    if (reader.has("epoch")) domain.epoch = static_cast<std::uint16_t>(reader.number("epoch", 0, 0xffff));
    if (reader.has("rekey-mask")) {
        const std::string_view digits = reader.value("rekey-mask");
        const auto mask = whole_number<std::uint64_t>(digits.substr(digits.starts_with("0x") ? 2 : 0), 16);
        if (!mask) reader.refuse("rekey-mask", "up to 16 hexadecimal digits");
        domain.rekey_mask = *mask;
        domain.rekey_shift = static_cast<std::uint8_t>(std::countr_zero(*mask) % 64);
    }
    if (reader.has("rekey-shift")) domain.rekey_shift = static_cast<std::uint8_t>(reader.number("rekey-shift", 0, 63));
}

}  // namespace

Domain parse_key_file(Bytes contents, std::string_view path) {
    if (contents.size() > kLargestFile) Reader{{}, path}.fail("it is far too long");
    Text text;
    const Reader reader{as_ascii(contents, text), path};
    if (const std::uint32_t version = reader.number("version", 1, 9999); version != kVersion) {
        throw InputError{"the key file {} has version {}, and this Spindrift reads version {}: upgrade it", path,
                         version, kVersion};
    }
    reader.refuse_strange_lines();

    Domain domain;
    domain.id = reader.number("domain", 1, 0xff'ffff);
    if (reader.value("mode") == "direct") {
        domain.mode = Mode::direct;
    } else if (reader.value("mode") != "cluster") {
        reader.refuse("mode", "cluster or direct");
    }
    read_options(reader, domain);
    domain.send_with = static_cast<std::uint8_t>(reader.number("send-with", 0, 1));
    for (std::size_t number = 0; number < domain.associations.size(); ++number) {
        const std::string name = fmt::format("key-{}", number);
        if (number != domain.send_with && !reader.has(name)) continue;
        Association& association = domain.associations[number].emplace();
        reader.hex(name, association.key.bytes());
        if (association.key == Key{}) reader.refuse(name, "random, not zero");
        if (domain.mode == Mode::direct) reader.hex(fmt::format("iv-mask-{}", number), association.iv_mask.bytes());
    }
    return domain;
}

DomainPtr read_key_file(const std::string& path) {
    if (path.empty()) throw InputError{"the path of the key file is empty: name a file that spindrift keygen wrote"};
    const auto unreadable = [&] {
        return InputError{errno == ENOENT
                              ? fmt::format("the key file {0} is missing: make it with spindrift keygen {0}", path)
                              : fmt::format("cannot read the key file {}: {}", path, error_text())};
    };
    const Descriptor file{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    struct stat status {};
    if (!file || ::fstat(file.get(), &status) != 0) throw unreadable();
    if (!S_ISREG(status.st_mode)) throw InputError{"the key file {} is not a regular file", path};
    if ((status.st_mode & (S_IRGRP | S_IWGRP | S_IROTH | S_IWOTH)) != 0) {
        throw InputError{"the key file {0} is {1} by others (its permissions are {2:04o}): run chmod 600 {0}", path,
                         (status.st_mode & (S_IRGRP | S_IROTH)) != 0 ? "readable" : "writable", status.st_mode & 0777};
    }
    const WipeTraces wipe{2 * sizeof(Text)};
    Text contents;
    const ssize_t size = ::read(file.get(), contents.data(), contents.bytes().size());
    if (size < 0) throw unreadable();
    return locked_copy(parse_key_file(contents.bytes().first(size), path));
}

void write_key_file(const std::string& path, const Domain& domain, Existing existing) {
    Text buffer;
    const std::string_view text = print(domain, buffer);
    struct stat old {};
    const bool replaces = ::stat(path.c_str(), &old) == 0;
    if (replaces && !S_ISREG(old.st_mode)) throw InputError{"{} is not a regular file", path};

    // A rotation by root must leave the file readable by its user.
    std::string draft = path + ".XXXXXX";
    const Descriptor file{::mkostemp(draft.data(), O_CLOEXEC)};
    const bool done = file && ::fchmod(file.get(), S_IRUSR | S_IWUSR) == 0 &&
                      (!replaces || ::fchown(file.get(), old.st_uid, -1) == 0) &&
                      ::write(file.get(), text.data(), text.size()) == std::ssize(text) && ::fsync(file.get()) == 0 &&
                      (existing == Existing::replace ? ::rename : ::link)(draft.c_str(), path.c_str()) == 0;
    const int cause = errno;
    if (file) ::unlink(draft.c_str());
    if (done) return;
    throw InputError{cause == EEXIST ? fmt::format("{} exists: name another file, or replace it with --force", path)
                                     : fmt::format("cannot write the key file {}: {}", path, error_text(cause))};
}

}  // namespace spindrift::tss
