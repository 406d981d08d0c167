#include "apps/prompt/line_reader.hpp"

#include <fmt/core.h>
#include <histedit.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "apps/frame/interrupt.hpp"

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/lsan_interface.h>
#endif

namespace spindrift::apps {
namespace {

constexpr int kLinesRemembered = 1000;
constexpr std::size_t kMostBytesKept = 1 << 16;  // of one line, which the grammar then refuses
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

// A signal may go to any thread, so it cannot be relied on to end a blocking read.
std::optional<char> read_byte() {
    constexpr int kPatienceMs = 100;
    for (pollfd input{STDIN_FILENO, POLLIN, 0}; !interrupted();) {
        if (poll(&input, 1, kPatienceMs) <= 0) continue;
        char byte = 0;
        const ssize_t count = read(STDIN_FILENO, &byte, 1);
        if (count == 1) return byte;
        if (count == 0 || (errno != EINTR && errno != EAGAIN)) break;
    }
    return std::nullopt;
}

std::optional<std::string> read_plain_line() {
    std::optional<char> byte = read_byte();
    if (!byte) return std::nullopt;
    std::string line;
    for (; byte && *byte != '\n'; byte = read_byte()) {
        if (line.size() < kMostBytesKept) line += *byte;
    }
    return line.starts_with(kByteOrderMark) ? line.substr(kByteOrderMark.size()) : line;
}

}  // namespace

class LineReader::Editor {
public:
    Editor(const Grammar& grammar, std::FILE* output) : grammar_{grammar}, output_{output} {
        history(history_.get(), &event_, H_SETSIZE, kLinesRemembered);
        history(history_.get(), &event_, H_SETUNIQUE, 1);
        EditLine* const line = line_.get();
        el_set(line, EL_CLIENTDATA, this);
        el_set(line, EL_PROMPT, &prompt);
        el_set(line, EL_EDITOR, "emacs");
        el_set(line, EL_HIST, &history, history_.get());
        el_set(line, EL_GETCFN, &read_key);
        {
#if defined(__SANITIZE_ADDRESS__)
            const __lsan::ScopedDisabler known_leak;  // libedit never frees its copies of these two texts
#endif
            el_set(line, EL_ADDFN, "complete", "Complete the word", &complete);
        }
        el_set(line, EL_BIND, "^I", "complete", nullptr);
        el_set(line, EL_BIND, "^R", "em-inc-search-prev", nullptr);
        el_source(line, nullptr);  // ~/.editrc
    }

    std::optional<std::string> next() {
        int length = 0;
        const char* const text = el_gets(line_.get(), &length);
        if (text == nullptr || interrupted()) {
            fmt::print(output_, "\n");
            return std::nullopt;
        }
        if (length > 1) history(history_.get(), &event_, H_ENTER, text);
        return text;
    }

private:
    static const char* prompt(EditLine* /*line*/) { return "spindrift> "; }

    static int read_key(EditLine* /*line*/, wchar_t* key) {
        const std::optional<char> byte = read_byte();
        *key = static_cast<unsigned char>(byte.value_or(0));
        return byte ? 1 : 0;
    }

    // Adds what all candidates share, or lists them if that is nothing.
    static unsigned char complete(EditLine* line, int /*key*/) {
        const Editor* self = nullptr;
        el_get(line, EL_CLIENTDATA, &self);
        const LineInfo* const info = el_line(line);
        const std::string_view typed{info->buffer, info->cursor};
        const std::vector<std::string> candidates = self->grammar_.completions(typed);
        if (candidates.empty()) return CC_ERROR;

        std::string shared = candidates[0] + ' ';
        for (const std::string& word : candidates) {
            const std::string ended = word + ' ';
            shared.erase(std::ranges::mismatch(shared, ended).in1, shared.end());
        }
        shared.erase(0, typed.size() - (typed.find_last_of(" \t") + 1));
        if (!shared.empty()) return el_insertstr(line, shared.c_str()) == 0 ? CC_REFRESH : CC_ERROR;
        std::string list;
        for (const std::string& word : candidates) list += word + "  ";
        fmt::print(self->output_, "\n{}\n", list);
        return CC_REDISPLAY;
    }

    const Grammar& grammar_;
    std::FILE* output_;
    HistEvent event_{};
    std::unique_ptr<History, void (*)(History*)> history_{history_init(), history_end};
    std::unique_ptr<EditLine, void (*)(EditLine*)> line_{el_init("spindrift", stdin, output_, stderr), el_end};
};

LineReader::LineReader(const Grammar& grammar, std::FILE* output) {
    if (isatty(STDIN_FILENO) != 0 && isatty(fileno(output)) != 0) editor_ = std::make_unique<Editor>(grammar, output);
}

LineReader::~LineReader() = default;

std::optional<std::string> LineReader::next() {
    std::fflush(stdout);
    return editor_ ? editor_->next() : read_plain_line();
}

}  // namespace spindrift::apps
