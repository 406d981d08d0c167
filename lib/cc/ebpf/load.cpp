#include "cc/ebpf/load.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cstring>
#include <fstream>
#include <mutex>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cc/ebpf/jit.hpp"
#include "cc/ebpf/rehearsal.hpp"

namespace spindrift::cc::ebpf {
namespace {

struct Loaded {
    Object object;
    std::vector<MachineCode> code;
};

std::vector<char> read_file(const std::string& path) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) throw InputError{std::strerror(errno)};
    if (!S_ISREG(status.st_mode)) throw InputError{"this is not an eBPF object, nor any regular file"};
    if (static_cast<std::size_t>(status.st_size) > kMaxObjectBytes) {
        throw InputError{fmt::format("this is not an eBPF object that Spindrift can load: it is over {}",
                                     format_size(kMaxObjectBytes))};
    }
    std::vector<char> file(status.st_size);
    if (!std::ifstream{path, std::ios::binary}.read(file.data(), status.st_size))
        throw InputError{std::strerror(errno)};
    return file;
}

template <typename Context>
void bind(std::uint64_t (*&slot)(Context*), const Hook& hook, Loaded& loaded) {
    slot =
        reinterpret_cast<std::uint64_t (*)(Context*)>(loaded.code.emplace_back(compile(hook, sizeof(Context))).entry);
}

Program make_program(const std::string& path, const std::vector<char>& file) {
    const auto loaded = std::make_shared<Loaded>(Loaded{.object = read_object(file)});
    Program program = describe(path, loaded->object.description);
    for (const Hook& hook : loaded->object.hooks) {
        if (hook.name == "sender") {
            bind(program.sender, hook, *loaded);
        } else if (hook.name == "receiver") {
            bind(program.receiver, hook, *loaded);
        } else if (hook.name == "path") {
            bind(program.path, hook, *loaded);
        } else {
            throw InputError{fmt::format("it has a hook '{}', which cc.h does not know", hook.name)};
        }
    }

    if (program.path == nullptr && program.sender == nullptr) {
        throw InputError{
            "it needs a SPINDRIFT_CC_SENDER hook to be a controller, or a SPINDRIFT_CC_PATH hook to be a path policy"};
    }
    if (program.path != nullptr && loaded->object.hooks.size() > 1) {
        throw InputError{"it is both a controller and a path policy; put each in a file of its own"};
    }
    program.code = loaded;
    return program;
}

Program load_file(const std::string& path, std::chrono::milliseconds limit) {
    const std::vector<char> file = read_file(path);

    static std::mutex one_at_a_time;
    const std::scoped_lock lock{one_at_a_time};
    const auto trial = [&] {
        capture_verifier_log();
        make_program(path, file);
    };
    const Rehearsal rehearsal = rehearse(trial, limit);
    switch (rehearsal.end) {
        case Rehearsal::End::returned: break;
        case Rehearsal::End::threw: throw InputError{rehearsal.error};
        case Rehearsal::End::crashed:
            throw InputError{"the object is damaged (reading it crashed libbpf or the verifier); build it again"};
        case Rehearsal::End::out_of_time:
            throw InputError{
                fmt::format("verifying it takes over {}. Each 'if' in a row doubles that time: use spindrift_cc_min(), "
                            "_max() and _select(), which have no branch, or return early",
                            format_duration(limit))};
    }
    // The same bytes are now known to be quick and harmless to work on.
    return make_program(path, file);
}

}  // namespace

ProgramPtr load(const std::string& path, std::chrono::milliseconds limit) {
    try {
        return std::make_shared<const Program>(load_file(path, limit));
    } catch (const InputError& error) {
        throw InputError{fmt::format("{}: {}", path, error.what())};
    }
}

}  // namespace spindrift::cc::ebpf
