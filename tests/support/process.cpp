#include "tests/support/process.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <system_error>
#include <thread>

namespace spindrift::testing {
namespace {

int checked(int result, const char* call) {
    if (result < 0) throw std::system_error{errno, std::generic_category(), call};
    return result;
}

// A file and not a pipe, so that a talkative child never blocks.
int memory_file(std::string_view contents = {}) {
    const int file = checked(memfd_create("stream", MFD_CLOEXEC), "memfd_create");
    if (!contents.empty()) checked(static_cast<int>(pwrite(file, contents.data(), contents.size(), 0)), "pwrite");
    return file;
}

std::string contents_of(int file) {
    std::string text;
    std::array<char, 65536> block{};
    for (ssize_t got = 0; (got = pread(file, block.data(), block.size(), static_cast<off_t>(text.size()))) > 0;) {
        text.append(block.data(), got);
    }
    return text;
}

}  // namespace

bool eventually(const std::function<bool()>& holds, std::chrono::seconds patience) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (!holds()) {
        if (std::chrono::steady_clock::now() > deadline) return false;
        std::this_thread::sleep_for(std::chrono::milliseconds{2});
    }
    return true;
}

Words words(std::string_view line) {
    Words found;
    std::istringstream stream{std::string{line}};
    for (std::string word; stream >> word;) found.push_back(word);
    return found;
}

Words operator+(Words front, const Words& back) {
    front.insert(front.end(), back.begin(), back.end());
    return front;
}

std::vector<Json> Outcome::json_lines() const {
    std::vector<Json> lines;
    std::istringstream stream{out};
    for (std::string line; std::getline(stream, line);) lines.push_back(Json::parse(line));
    return lines;
}

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
    return stream << outcome.command << "\nexit status " << outcome.status << "\nstandard output:\n"
                  << outcome.out << "standard error:\n"
                  << outcome.err;
}

Process::Process(const Words& command, std::string_view input) : out_{memory_file()}, err_{memory_file()} {
    std::vector<char*> arguments;
    for (const std::string& word : command) {
        arguments.push_back(const_cast<char*>(word.c_str()));
        command_ += word + ' ';
    }
    arguments.push_back(nullptr);
    std::vector<char*> variables;
    for (char** variable = environ; *variable != nullptr; ++variable) {
        if (!std::string_view{*variable}.starts_with("SPINDRIFT_")) variables.push_back(*variable);
    }
    variables.push_back(nullptr);

    const int in = memory_file(input);
    pid_ = checked(fork(), "fork");
    if (pid_ == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(in, STDIN_FILENO);
        dup2(out_, STDOUT_FILENO);
        dup2(err_, STDERR_FILENO);
        execvpe(arguments[0], arguments.data(), variables.data());
        _exit(127);
    }
    close(in);
}

Process::~Process() {
    if (!ended()) {
        signal(SIGKILL);
        waitpid(pid_, nullptr, 0);
    }
    close(out_);
    close(err_);
}

std::string Process::output() const { return contents_of(out_); }

void Process::signal(int number) const {
    if (status_ < 0) kill(pid_, number);
}

bool Process::ended() {
    int status = 0;
    if (status_ < 0 && waitpid(pid_, &status, WNOHANG) == pid_) {
        status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
    return status_ >= 0;
}

bool Process::await(std::string_view text) {
    const auto appeared = [&] { return (contents_of(out_) + contents_of(err_)).find(text) != std::string::npos; };
    eventually([&] { return appeared() || ended(); });
    return appeared();
}

Outcome Process::wait(std::chrono::seconds patience) {
    while (!eventually([&] { return ended(); }, patience)) signal(SIGKILL);
    return {command_, status_, contents_of(out_), contents_of(err_)};
}

Outcome Process::stop() {
    signal(SIGINT);
    return wait();
}

Words tool(std::string_view arguments) {
    const char* const emulator = std::getenv("MESON_EXE_WRAPPER");  // in a build for another CPU
    return words(emulator != nullptr ? emulator : "") + Words{build_path("spindrift")} + words(arguments);
}

std::string source_path(std::string_view relative) { return SOURCE_ROOT "/" + std::string{relative}; }
std::string build_path(std::string_view relative) { return BUILD_ROOT "/" + std::string{relative}; }

TemporaryFolder::TemporaryFolder() : path_{std::filesystem::temp_directory_path() / "spindrift-test-XXXXXX"} {
    if (mkdtemp(path_.data()) == nullptr) checked(-1, "mkdtemp");
}

TemporaryFolder::~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryFolder::write(std::string_view name, std::string_view contents) const {
    std::ofstream{path(name), std::ios::binary} << contents;
    return path(name);
}

std::string TemporaryFolder::read(std::string_view name) const {
    std::ostringstream contents;
    contents << std::ifstream{path(name), std::ios::binary}.rdbuf();
    return contents.str();
}

}  // namespace spindrift::testing
