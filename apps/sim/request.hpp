#pragma once

#include <map>

#include "apps/collective/sweep.hpp"
#include "apps/sim/flow_list.hpp"
#include "fabric/options.hpp"
#include "fabric/traffic.hpp"

namespace spindrift::apps::sim {

// The flags that a sweep has set, with their values.
using Swept = std::vector<std::pair<std::string, std::string>>;

// A fabric and its traffic, for any controller.
struct Setup {
    // With the flows of that seed.
    fabric::Scenario scenario_for(std::uint64_t seed) const;
    bool has_flows() const { return arrivals || !scenario.flows.empty(); }

    fabric::Scenario scenario;  // has the first seed
    std::uint32_t seeds = 1;
    std::optional<fabric::Arrivals> arrivals;  // in place of the scenario's flows
    std::uint32_t senders = 0;
    fabric::Verb verb = fabric::Verb::write;
    std::vector<std::string> ids;  // by flow, if a file gave them
    Swept swept;
    std::map<std::string, std::string> input_files;  // by flag
    std::uint64_t memory_bytes = 0;                  // of one run, roughly
};

struct Programs {
    cc::ProgramPtr controller, paths;
    std::string controller_name, paths_name;
};

// The flags that say what to run. A sweep sets one of them anew in a copy.
class Request {
public:
    void declare(Flags& flags);
    Request with(const std::string& flag, const std::string& value) const;  // throws InputError

    const Sizes& sizes() const { return sizes_; }
    std::vector<collective::Workload> workloads() const {
        return collective_.at(collective_size_ ? Sizes{*collective_size_} : sizes_);
    }
    bool compares() const { return compare_; }
    bool is_only_a_collective() const { return collective_.has_kind() && flows_file_.empty() && pattern_.empty(); }

    // They read the files, and throw InputError.
    Setup setup() const;  // at the first size
    std::vector<Programs> programs() const;

private:
    static constexpr std::uint64_t kUsualSize = 1 << 20;
    static constexpr std::uint32_t kUsualRanks = 16;

    void declare_traffic(Flags& flags);
    void declare_option(Flags& flags, const fabric::Option& option);
    void refuse_unused_flags() const;
    fabric::Fabric make_fabric() const;  // without hosts, unless something gives them
    void read_flows(Setup& setup, bool sets_hosts) const;
    void make_pattern(Setup& setup) const;

    std::string fabric_file_, topology_file_;
    std::vector<std::pair<const fabric::Option*, std::string>> options_;
    std::string flows_file_, start_unit_, pattern_, sizes_file_;
    Sizes sizes_{kUsualSize};
    std::uint32_t senders_ = 0;
    fabric::Verb verb_ = fabric::Verb::write;
    double load_ = 0;
    Duration duration_{0};
    WorkloadFlags collective_;
    std::optional<std::uint64_t> collective_size_;
    std::uint32_t ranks_ = 0;
    std::vector<std::string> controllers_, policies_;
    bool compare_ = false;
    std::uint64_t seed_ = 1;
    std::uint32_t seeds_ = 1;
    Duration peer_timeout_ = fabric::Scenario{}.peer_timeout;
    Duration time_limit_ = 2 * fabric::kLatestTime;
    Swept swept_;
};

}  // namespace spindrift::apps::sim
