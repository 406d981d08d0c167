#include <fmt/core.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <optional>

#include "apps/frame/interrupt.hpp"
#include "apps/monitor/top_view.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace spindrift::apps {
namespace {

using namespace std::chrono_literals;
using monitor::PortReading;

constexpr monitor::Extent kExtent{.peers = 16, .paths = 16};

// The terminal's alternate screen, without a cursor or line wrapping, and with keys read as they are struck.
class Screen {
public:
    Screen() : has_keys_{tcgetattr(STDIN_FILENO, &modes_) == 0} {
        termios quiet = modes_;
        quiet.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
        quiet.c_cc[VSUSP] = _POSIX_VDISABLE;  // it would leave the shell on this screen
        if (has_keys_) tcsetattr(STDIN_FILENO, TCSANOW, &quiet);
        std::fputs("\x1b[?1049h\x1b[?25l\x1b[?7l", stdout);
    }
    Screen(const Screen&) = delete;
    Screen& operator=(const Screen&) = delete;
    ~Screen() {
        std::fputs("\x1b[?7h\x1b[?25h\x1b[?1049l", stdout);
        std::fflush(stdout);
        if (has_keys_) tcsetattr(STDIN_FILENO, TCSANOW, &modes_);
    }

    int keys() const { return has_keys_ ? STDIN_FILENO : -1; }

    static void draw(std::string_view title, std::string_view text) {
        winsize size{};
        const unsigned rows =
            ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 ? size.ws_row : UINT16_MAX;
        fmt::print("\x1b[H\x1b[7m {} \x1b[m\x1b[K", title);
        for (unsigned row = 1; row < rows && !text.empty(); ++row) {
            const std::string_view line = text.substr(0, text.find('\n'));
            fmt::print("\n\x1b[K{}{}\x1b[m", line.starts_with("PID/PORT") ? "\x1b[1m" : "", line);
            text.remove_prefix(std::min(text.size(), line.size() + 1));
        }
        fmt::print("\x1b[J");
    }

private:
    termios modes_{};
    bool has_keys_;
};

// False if the user has had enough.
bool pause_for(Duration length, int keys) {
    using Clock = std::chrono::steady_clock;
    std::fflush(stdout);
    pollfd input{keys, POLLIN, 0};
    for (const auto end = Clock::now() + length; Clock::now() < end && !interrupted();) {
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(end - Clock::now());
        if (poll(&input, 1, static_cast<int>(std::clamp(left, 0ms, 1000ms).count())) <= 0) continue;
        char key = 'q';
        if (read(keys, &key, 1) <= 0 || key == 'q' || key == 'Q') return false;
    }
    return !interrupted();
}

class Top final : public Command {
public:
    void declare(Flags& flags) override {
        selection_.declare(flags);
        flags.time("--interval", interval_, "The time between updates");
        flags.count("--count", count_, 1, UINT32_MAX, "Stop after this many updates").default_text =
            "unlimited on a terminal, otherwise 1";
    }

    int run(const Invocation& invocation) override {
        if (interval_ < 10ms) throw InputError{"--interval: the shortest is 10ms."};
        std::vector<PortReading> before = selection_.read(kExtent);
        if (before.empty()) throw InputError{selection_.why_nothing()};

        catch_interrupts();
        std::optional<Screen> screen;
        if (!invocation.json && isatty(STDOUT_FILENO) != 0) {
            if (count_ == 0) screen.emplace();
        } else if (count_ == 0) {
            count_ = 1;
        }
        const std::string title = fmt::format("spindrift top, every {}; q quits", format_duration(interval_));
        if (screen) Screen::draw(title, monitor::top_text({}, before));

        for (std::uint32_t shown = 0; (screen || shown < count_) && pause_for(interval_, screen ? screen->keys() : -1);
             ++shown) {
            std::vector<PortReading> now = selection_.read(kExtent);
            if (now.empty()) {
                screen.reset();
                fmt::print(stderr, "spindrift: the process has ended, or no longer answers\n");
                return kExitRunFailed;
            }
            if (invocation.json) {
                monitor::top_json(before, now).print();
            } else if (screen) {
                Screen::draw(title, monitor::top_text(before, now));
            } else {
                fmt::print("{}{}", shown > 0 ? "\n" : "", monitor::top_text(before, now));
            }
            before = std::move(now);
        }
        return kExitSuccess;
    }

private:
    monitor::Selection selection_;
    Duration interval_ = 1s;
    std::uint32_t count_ = 0;
};

}  // namespace

std::unique_ptr<Command> make_top() { return std::make_unique<Top>(); }

}  // namespace spindrift::apps
