#pragma once

#include "engine/engine.hpp"
#include "fabric/simulate.hpp"

namespace spindrift::fabric {

// Samples at even steps through a run whose length is not known: when it is full, it keeps every other one.
class Trace {
public:
    Trace(const Scenario& scenario, Result& result)
        : samples_{result.trace},
          most_{scenario.trace_step.count() > 0 ? kMostSamplesAtStep : kMostSamples},
          step_{scenario.trace_step.count() > 0
                    ? scenario.trace_step
                    : std::max(result.base_rtt / 64, result.ideal / static_cast<std::int64_t>(kMostSamples))},
          due_{scenario.traced ? Picoseconds{0} : Picoseconds::max()} {}

    Picoseconds due() const { return due_; }

    // The sample holds from the time that is due until before `until`.
    void add(Sample sample, Picoseconds until) {
        for (; due_ < until; due_ = samples_.back().at + step_) {
            sample.at = due_;
            samples_.push_back(sample);
            if (samples_.size() < most_) continue;
            for (std::size_t i = 1; 2 * i < samples_.size(); ++i) samples_[i] = std::move(samples_[2 * i]);
            samples_.resize(most_ / 2);
            step_ *= 2;
        }
    }

    static void sample_windows(std::span<const engine::Engine> engines, Sample& sample) {
        constexpr std::size_t kFlowsAtOnce = 8;
        std::vector<engine::FlowReport> flows(kFlowsAtOnce);
        std::vector<std::uint64_t> windows;
        for (const engine::Engine& engine : engines) {
            const std::size_t enough = windows.size() + kFlowsAtOnce;
            for (std::size_t cursor = 0, count = kFlowsAtOnce; count == kFlowsAtOnce && windows.size() < enough;) {
                count = engine.flows(flows, cursor);
                for (const engine::FlowReport& flow : std::span{flows}.first(count)) {
                    if (flow.in_flight > 0) windows.push_back(flow.window);
                }
            }
        }
        if (windows.empty()) return;
        std::ranges::sort(windows);
        sample.least_window = windows.front();
        sample.median_window = windows[windows.size() / 2];
        sample.largest_window = windows.back();
    }

private:
    std::vector<Sample>& samples_;
    const std::size_t most_;
    Picoseconds step_;
    Picoseconds due_;
};

}  // namespace spindrift::fabric
