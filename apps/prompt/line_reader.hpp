#pragma once

#include <cstdio>
#include <memory>
#include <optional>

#include "apps/prompt/grammar.hpp"

namespace spindrift::apps {

// Lines from standard input: from a terminal with editing, history and completion, and from a pipe or a file as
// they are.
class LineReader {
public:
    LineReader(const Grammar& grammar, std::FILE* output);
    ~LineReader();

    std::optional<std::string> next();  // nothing at the end of the input, or once interrupted()

private:
    class Editor;
    std::unique_ptr<Editor> editor_;
};

}  // namespace spindrift::apps
