#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "apps/frame/json.hpp"

namespace spindrift::testing {

using apps::Json;
using Words = std::vector<std::string>;

inline constexpr std::chrono::seconds kPatience{60};

// Whether the condition comes to hold before patience runs out.
bool eventually(const std::function<bool()>& holds, std::chrono::seconds patience = kPatience);

// Splits at spaces; there is no quoting.
Words words(std::string_view line);
Words operator+(Words front, const Words& back);

// How a process ended. Stream it into a failed expectation:  ASSERT_EQ(run.status, 0) << run;
struct Outcome {
    std::string command;
    int status = 0;  // as a shell reports it: 128 + N after signal N
    std::string out;
    std::string err;

    Json json() const { return Json::parse(out); }
    std::vector<Json> json_lines() const;
    bool says(std::string_view text) const { return err.find(text) != std::string::npos; }
    bool prints(std::string_view text) const { return out.find(text) != std::string::npos; }
};
std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

// A child process, killed if it outlives this object or the test program. It sees none of the caller's SPINDRIFT_
// variables; start the command with "env NAME=VALUE" to set one.
class Process {
public:
    explicit Process(const Words& command, std::string_view input = {});
    Process(const Process&) = delete;
    Process& operator=(const Process&) = delete;
    ~Process();

    pid_t pid() const { return pid_; }
    void signal(int number) const;
    // Whether the text appears on either stream before the process ends or patience does.
    bool await(std::string_view text);
    bool ended();
    std::string output() const;  // so far
    // Kills the process once patience runs out.
    Outcome wait(std::chrono::seconds patience = kPatience);
    Outcome stop();  // as Ctrl-C does

private:
    std::string command_;
    int out_;
    int err_;
    pid_t pid_ = 0;
    int status_ = -1;
};

inline Outcome run(const Words& command) { return Process{command}.wait(); }

// The command line for the built tool with these arguments.
Words tool(std::string_view arguments = {});
inline Outcome run_tool(std::string_view arguments) { return run(tool(arguments)); }

// The absolute path of a file of the source tree or the build tree.
std::string source_path(std::string_view relative);
std::string build_path(std::string_view relative);

// A fresh folder, removed with its contents.
class TemporaryFolder {
public:
    TemporaryFolder();
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;
    ~TemporaryFolder();

    std::string path(std::string_view name = {}) const { return path_ + '/' + std::string{name}; }
    std::string write(std::string_view name, std::string_view contents) const;  // returns the path
    std::string read(std::string_view name) const;

private:
    std::string path_;
};

}  // namespace spindrift::testing
