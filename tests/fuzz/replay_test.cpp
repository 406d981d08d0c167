#include <gtest/gtest.h>

#include <fstream>

#include "tests/fuzz/targets.hpp"
#include "tests/wire/vectors.hpp"

namespace spindrift::fuzz {
namespace {

// A target aborts on a fault, so the last line on standard error says which input it was.
void replay(const std::string& name, void (*target)(Bytes)) {
    std::ifstream corpus{testing::source_path("tests/fuzz/corpus/" + name + ".hex")};
    std::size_t inputs = 0;
    for (std::string line; std::getline(corpus, line);) {
        std::fprintf(stderr, "%s.hex:%zu\r", name.c_str(), ++inputs);
        EXPECT_NO_THROW(target(testing::from_hex(line))) << "line " << inputs;
    }
    EXPECT_GT(inputs, 0U);
}

TEST(Corpus, Capture) { replay("capture", capture); }
TEST(Corpus, FlowList) { replay("flow_list", flow_list); }
TEST(Corpus, Frame) { replay("frame", frame); }
TEST(Corpus, KeyFile) { replay("key_file", key_file); }
TEST(Corpus, Settings) { replay("settings", settings); }
TEST(Corpus, SharedMemory) { replay("shared_memory", shared_memory); }
TEST(Corpus, WholeEngine) { replay("whole_engine", whole_engine); }

}  // namespace
}  // namespace spindrift::fuzz
