#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/time.hpp"

namespace spindrift::apps {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitRunFailed = 1;  // the run had errors or wrong bytes
inline constexpr int kExitBadInput = 2;   // what throwing InputError leads to

// What a subcommand takes. A name is "--depth", "-i,--interactive", or a bare word such as "FILE" for a required
// positional argument. Each target keeps its value as the default, and must live as long as the command.
class Flags {
public:
    // Throws InputError on a bad value; the frame adds the flag's name to the text. A switch gets none, unless swept.
    using Reader = std::function<void(const std::string&)>;

    struct Flag {
        std::string name;
        std::string value_name;  // empty for a switch
        std::string help;
        std::string default_text;
        Reader read;
        bool repeats = false;
        bool required = false;
        std::string implied;                    // the value if none follows; empty if one must
        std::string group;                      // a heading in the help
        std::vector<std::string_view> choices;  // every value that it takes, if they are few
    };

    // The returned flag may be adjusted until the next one is added.
    Flag& custom(std::string name, std::string value_name, Reader read, std::string help);
    Flag& toggle(std::string name, bool& target, std::string help);
    Flag& text(std::string name, std::string& target, std::string value_name, std::string help);
    Flag& choice(std::string name, std::string& target, std::vector<std::string_view> choices, const std::string& help);
    Flag& number(std::string name, double& target, double least, double most, std::string help);
    Flag& size(std::string name, std::uint64_t& target, std::uint64_t most, std::string help);  // 4096, 4K, 1MiB
    Flag& time(std::string name, Duration& target, std::string help);                           // 50us, 2s
    Flag& seconds(std::string name, Duration& target, std::string help);  // 0.5, or a time; above zero

    template <std::unsigned_integral Count>
    Flag& count(std::string name, Count& target, std::uint64_t least, std::uint64_t most, std::string help) {
        return whole_number(
            std::move(name), [&target](std::uint64_t value) { target = static_cast<Count>(value); }, target, least,
            std::min<std::uint64_t>(most, std::numeric_limits<Count>::max()), std::move(help));
    }

    // Accepts --config, every setting of the runtime, and EAL arguments before a bare "--".
    void settings() { takes_settings_ = true; }
    bool takes_settings() const { return takes_settings_; }

    const std::vector<Flag>& all() const { return flags_; }

private:
    Flag& whole_number(std::string name, std::function<void(std::uint64_t)> store, std::uint64_t fallback,
                       std::uint64_t least, std::uint64_t most, std::string help);

    std::vector<Flag> flags_;
    bool takes_settings_ = false;
};

// What the frame read on a subcommand's behalf.
struct Invocation {
    bool json = false;                                          // standard output then holds JSON and nothing else
    std::vector<std::pair<std::string, std::string>> settings;  // for load_settings(), with EAL's arguments
    std::vector<std::string> eal_arguments;
};

class Command {
public:
    virtual ~Command() = default;
    virtual void declare(Flags& flags) = 0;
    // Returns the exit status.
    virtual int run(const Invocation& invocation) = 0;
};

struct CommandInfo {
    std::string_view name;  // one word, or two as in "perf serve"
    std::string_view summary;
    std::unique_ptr<Command> (*make)();
};

// The whole tool: picks the subcommand, reads its flags, runs it and turns exceptions into exit statuses.
int run_command_line(std::span<const CommandInfo> commands, std::vector<std::string> arguments);

}  // namespace spindrift::apps
