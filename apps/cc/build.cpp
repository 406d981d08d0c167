#include "apps/cc/build.hpp"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>

#include "apps/frame/command.hpp"
#include "apps/frame/json.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace spindrift::apps {
namespace {

namespace fs = std::filesystem;

#include "apps/cc/toolchain.inc"

// A temporary folder that holds spindrift/cc.h.
class Workshop {
public:
    Workshop() {
        std::error_code ignored;
        const fs::path parent = fs::temp_directory_path(ignored);
        path_ = (parent.empty() ? "/tmp" : parent) / "spindrift-cc-XXXXXX";
        if (mkdtemp(path_.data()) == nullptr) {
            throw InputError{fmt::format("cannot make {}: {}; set TMPDIR to a folder that you can write to", path_,
                                         std::strerror(errno))};
        }
        fs::create_directory(path_ + "/spindrift");
        std::ofstream{path_ + "/spindrift/cc.h"} << kHeader;
    }
    Workshop(const Workshop&) = delete;
    Workshop& operator=(const Workshop&) = delete;
    ~Workshop() {
        std::error_code ignored;
        fs::remove_all(path_, ignored);
    }

    const std::string& path() const { return path_; }

private:
    std::string path_;
};

bool succeeds(std::vector<std::string> command) {
    std::vector<char*> arguments;
    for (std::string& word : command) arguments.push_back(word.data());
    arguments.push_back(nullptr);

    pid_t child = 0;
    if (const int error = posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ); error != 0) {
        throw InputError{fmt::format("cannot run {}: {}; install clang, or name it with 'cc build --clang'", command[0],
                                     std::strerror(error))};
    }
    int status = -1;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    return status == 0;
}

struct Build {
    std::string source;
    std::string object;
    std::string clang = "clang";
    std::vector<std::string> extra_flags;

    void run(const Workshop& workshop) const {
        std::error_code ignored;
        if (!fs::is_regular_file(source, ignored)) throw InputError{fmt::format("{}: there is no such file", source)};
        if (fs::equivalent(source, object, ignored))
            throw InputError{fmt::format("{}: the output would overwrite the source", source)};
        if (source.ends_with(".o"))
            throw InputError{fmt::format("{}: this is already an object; give the C file", source)};

        std::vector<std::string> command{clang};
        for (const std::string_view flag : split(kFlags, " ")) command.emplace_back(flag);
        command.insert(command.end(), extra_flags.begin(), extra_flags.end());
        command.insert(command.end(), {"-I", workshop.path(), "-I", workshop.path() + "/spindrift"});
        // Without a folder, clang would take a name that starts with '-' or '@' for an option.
        command.insert(command.end(), {"-x", "c", "-c", fs::path{"."} / source, "-o", fs::path{"."} / object});
        if (!succeeds(std::move(command))) throw InputError{fmt::format("{}: clang could not build it", source)};
    }
};

class BuildCommand final : public Command {
public:
    void declare(Flags& flags) override {
        flags.text("FILE", build_.source, "FILE.c", "A controller or a path policy, written against cc.h");
        flags.text("-o,--output", build_.object, "FILE", "The object to write; NAME.bpf.o beside NAME.c unless given");
        flags.text("--clang", build_.clang, "PROGRAM", "The compiler");
        const auto pass_on = [this](const char* flag) {
            return [this, flag](const std::string& value) {
                build_.extra_flags.insert(build_.extra_flags.end(), {flag, value});
            };
        };
        flags.custom("-D,--define", "NAME=VALUE", pass_on("-D"), "Define a macro").repeats = true;
        flags.custom("-I,--include", "FOLDER", pass_on("-I"), "Look for headers here too").repeats = true;
    }

    int run(const Invocation& invocation) override {
        if (build_.object.empty()) {
            const fs::path stem = fs::path{build_.source}.replace_extension();
            build_.object = stem.string() + (stem.extension() == ".bpf" ? ".o" : ".bpf.o");
        }
        build_.run(Workshop{});
        if (invocation.json) {
            Json{}.set("object", build_.object).print();
        } else {
            fmt::print("Wrote {0}. Verify and try it with: spindrift cc check {0}\n", build_.object);
        }
        return kExitSuccess;
    }

private:
    Build build_;
};

}  // namespace

cc::ProgramPtr build_and_load(const std::string& source, const std::string& parameters) {
    const Workshop workshop;
    const Build build{.source = source, .object = workshop.path() + "/program.bpf.o"};
    build.run(workshop);
    try {
        cc::Program program = *cc::program(build.object + ':' + parameters);
        program.name = source;
        return std::make_shared<const cc::Program>(std::move(program));
    } catch (const InputError& error) {
        const std::string_view text = error.what();
        throw InputError{text.starts_with(build.object) ? source + std::string{text.substr(build.object.size())}
                                                        : std::string{text}};
    }
}

std::unique_ptr<Command> make_cc_build() { return std::make_unique<BuildCommand>(); }

}  // namespace spindrift::apps
