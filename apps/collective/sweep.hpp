#pragma once

#include <optional>

#include "apps/frame/command.hpp"
#include "apps/frame/json.hpp"
#include "apps/sizes.hpp"
#include "collective/trial.hpp"

// What the benchmark of collectives has in common between processes and in the model.
namespace spindrift::apps {

inline constexpr std::uint64_t kLargestCollective = 16ULL << 30;

class WorkloadFlags {
public:
    void declare(Flags& flags, const std::string& kind_flag, const std::string& group = {});
    bool has_kind() const { return has_kind_; }
    bool has_others() const { return has_others_; }
    const collective::Workload& workload() const { return workload_; }
    std::vector<collective::Workload> at(const Sizes& sizes) const;

private:
    collective::Workload workload_;
    bool has_kind_ = false;
    bool has_others_ = false;
};

struct Measurement {
    spindrift_algorithm algorithm;  // that was used
    double time_us;
    std::uint64_t bytes_sent_per_rank;
    std::uint64_t mismatches;
    std::uint64_t errors = 0;
};

// Prints a line for each size as it comes, with the columns of nccl-tests; or JSON, once all are in.
class Sweep {
public:
    Sweep(std::uint32_t ranks, bool json, std::string setup) : ranks_{ranks}, json_{json}, setup_{std::move(setup)} {}

    // `why_not` is said once if the ranks did without a reducer that they were to use. `more` is for the JSON.
    void add(const collective::Workload& workload, const Measurement& measured, std::string_view why_not,
             Json more = {});
    void finish(bool several) const;

private:
    std::uint32_t ranks_;
    bool json_;
    std::string setup_;
    std::vector<Json> rows_;
    bool explained_ = false;
    double bus_bandwidths_ = 0;
};

}  // namespace spindrift::apps
