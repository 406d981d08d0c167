#pragma once

#include <functional>
#include <map>
#include <optional>
#include <stdexcept>

#include "benchmarks/side_by_side/findings.hpp"
#include "tests/support/process.hpp"

namespace spindrift::bench {

struct Method {
    unsigned rounds = 9;
    double seconds = 0.2;  // of each run

    // A run that takes longer has hung.
    std::chrono::seconds patience() const { return std::chrono::seconds{10 + 3 * static_cast<int>(seconds)}; }
};

// A run cannot be made here, which is nobody's fault.
struct Unavailable : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// One short run, which gives results in the form of `spindrift perf --json`, or throws.
struct Contender {
    std::string name;   // those of one name are the same run
    std::string label;  // for a table
    std::function<Json()> run;
    bool foreign = false;              // another project's failure is a result, and not an error
    std::function<Json()> check = {};  // the same run with every byte verified, which is not measured
};

// A run of `spindrift perf`, which takes further flags.
Contender verified(std::string name, std::string label, const std::function<Json(const std::string& flags)>& run);

// The JSON that a command printed. Throws unless it succeeded.
Json result_of(const testing::Outcome& outcome);
void require_success(const testing::Outcome& outcome);

enum class Figure : std::uint8_t { p50, p99, p999, mean, cpu, resent, rate, bandwidth };
inline bool is_latency(Figure figure) { return figure < Figure::cpu; }
inline bool is_cost(Figure figure) { return figure == Figure::cpu || figure == Figure::resent; }
inline bool less_is_better(Figure figure) { return figure < Figure::rate; }
std::string_view name_of(Figure figure);
std::string_view unit_of(Figure figure);

double median_of(std::vector<double> values);

// One contender's rounds.
struct Record {
    std::vector<Json> results;
    std::vector<std::string> failures;
    bool unavailable = false;

    // In the figure's unit. A contender need not give every figure.
    std::vector<double> values(Figure figure) const;  // by round
    bool has(Figure figure) const { return !values(figure).empty(); }
    // These need a value.
    double best(Figure figure) const;
    double median(Figure figure) const { return median_of(values(figure)); }
    // What is compared: the best speed, but the median cost.
    double score(Figure figure) const { return is_cost(figure) ? median(figure) : best(figure); }

    Json to_json(Figure figure) const;
    std::string excuse() const { return unavailable ? "not run" : "failed"; }  // in place of a figure
};

// Runs every contender once in each round, in the order given, and then every check. One that has failed twice is not
// run again.
class Rounds {
public:
    Rounds(const Method& method, const std::vector<Contender>& contenders);

    const Record& operator[](const Contender& contender) const { return records_.at(contender.name); }
    // Adds a line for each contender that failed or was not run.
    void own_up(Findings& findings) const;

private:
    std::vector<Contender> contenders_;
    std::map<std::string, Record> records_;
};

}  // namespace spindrift::bench
