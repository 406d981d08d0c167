#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <string_view>

#include "cc/program.hpp"

namespace spindrift::cc::testing {

inline constexpr std::uint64_t kMtu = 4160;
inline constexpr std::uint64_t kBaseRtt = 9352;

// 100 Gb/s, with three switches on the longest path.
inline constexpr spindrift_cc_link kLink{
    .rate = 12'500'000'000, .base_rtt = kBaseRtt, .mtu = kMtu, .payload = 4096, .trimming = 1};

// One hook with its argument, driven as an endpoint drives it.
template <typename Context, auto Program::*Hook>
class Driven : public Context {
public:
    explicit Driven(std::string_view choice, const spindrift_cc_link& on = kLink)
        : Context{}, program_{program(choice)} {
        this->link = on;
        std::ranges::copy(program_->parameters, this->parameters);
        tell({.kind = SPINDRIFT_CC_START});
    }

    void tell(spindrift_cc_event news) {
        news.now = time;
        this->event = news;
        EXPECT_EQ(((*program_).*Hook)(this), SPINDRIFT_CC_OK);
    }

    std::int64_t exported(std::string_view name) const {
        return this->exports[std::ranges::find(program_->export_names, name) - program_->export_names.begin()];
    }

    std::uint64_t time = 1'000'000;

private:
    ProgramPtr program_;
};

using Sender = Driven<spindrift_cc_sender, &Program::sender>;
using Receiver = Driven<spindrift_cc_receiver, &Program::receiver>;
using Path = Driven<spindrift_cc_path, &Program::path>;

}  // namespace spindrift::cc::testing
