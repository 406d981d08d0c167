#include "apps/sim/topology_file.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "apps/sim/text_input.hpp"
#include "base/text.hpp"
#include "fabric/topology.hpp"

namespace spindrift::apps::sim {
namespace {

using namespace fabric;

struct Attribute {
    std::string_view name;
    double least, most;
    bool whole = true;
};

constexpr Attribute kNodes{"Nodes", 2, kMaxHosts}, kTierCount{"Tiers", 2, kTiers}, kPodSize{"Podsize", 1, kMaxHosts},
    kSpeed{"Downlink_speed_Gbps", 0.1, 6400, false}, kLinkLatency{"Downlink_Latency_ns", 0, 1e7, false},
    kSwitchLatency{"Switch_Latency_ns", 0, 1e7, false}, kDown{"Radix_Down", 1, kMaxLinks},
    kUp{"Radix_Up", 1, kMaxLinks}, kOversubscribed{"Oversubscribed", 1, kMaxLinks}, kBundle{"Bundle", 1, kMaxBundle};
constexpr std::array kOfHeader{kNodes, kTierCount, kPodSize};
// htsim's UEC simulator reads the queue sizes and then sets its own, as the model does.
constexpr std::array kOfTier{kSpeed,
                             kLinkLatency,
                             kSwitchLatency,
                             kDown,
                             kUp,
                             kOversubscribed,
                             kBundle,
                             Attribute{"Queue_Down", 0, 1e12},
                             Attribute{"Queue_Up", 0, 1e12}};

struct Value {
    double number;
    std::size_t line;

    std::uint32_t count() const { return static_cast<std::uint32_t>(number); }
    Picoseconds time() const { return Picoseconds{std::llround(number * 1000)}; }
};

// The header, or a tier.
struct Section {
    Value operator[](const Attribute& attribute) const {
        if (!values.contains(attribute.name)) throw LineError{line, "{} has no {}", title, attribute.name};
        return values.at(attribute.name);
    }
    Value get(const Attribute& attribute, double fallback) const {
        return values.contains(attribute.name) ? values.at(attribute.name) : Value{fallback, line};
    }

    std::string title;
    std::size_t line;
    std::map<std::string_view, Value> values;
};

struct Sections {
    Section header{"the header", 1};
    std::array<std::optional<Section>, kTiers> tiers;
};

Sections read_sections(std::string_view text) {
    Sections file;
    Section* section = &file.header;
    for_each_line(text, [&](std::size_t line, std::string_view content) {
        const std::vector<std::string_view> words = split(content, " \t");
        const std::string name = lower_case(words[0]);
        const std::string_view value = words.size() > 1 ? words[1] : "";
        if (name == "tier") {
            const std::size_t index = parse_count(value, 0, kTiers - 1);
            if (file.tiers[index]) throw InputError{"line {} starts tier {} too", file.tiers[index]->line, index};
            section = &file.tiers[index].emplace(Section{fmt::format("tier {}", index), line});
            return;
        }
        const bool in_header = section == &file.header;
        const auto known = in_header ? std::span<const Attribute>{kOfHeader} : kOfTier;
        const auto found = std::ranges::find(known, name, [](const Attribute& each) { return lower_case(each.name); });
        if (found == known.end() && in_header) return;
        if (found == known.end()) throw InputError{"a tier has no '{}'", words[0]};
        const double number = parse_number(value, found->least, found->most);
        if (found->whole && number != std::floor(number)) throw InputError{"'{}' is not a whole number", value};
        const auto [entry, is_new] = section->values.try_emplace(found->name, Value{number, line});
        if (!is_new) throw InputError{"line {} gives {} too", entry->second.line, found->name};
    });
    const Value tiers = file.header[kTierCount];
    for (std::uint32_t index = 0; index < kTiers; ++index) {
        if (file.tiers[index].has_value() == (index < tiers.count())) continue;
        throw LineError{tiers.line, "Tiers is {}, and the file has {} tier {}", tiers.count(),
                        file.tiers[index] ? "a" : "no", index};
    }
    return file;
}

std::uint32_t quotient(Value whole, std::string_view of, Value part, std::string_view into) {
    if (whole.count() % part.count() == 0) return whole.count() / part.count();
    throw LineError{part.line, "{} {} do not divide into {} of {}", whole.count(), of, into, part.count()};
}

// Gives how many switches of `upper` each of `lower` joins. Each of those joins `below` of these.
std::uint32_t join(const Section& lower, const Section& upper, std::uint32_t below) {
    const Value bundle = upper.get(kBundle, 1);
    const std::uint32_t joined = quotient(lower[kUp], "uplinks", bundle, "bundles");
    if (upper[kDown].count() != below * bundle.count()) {
        throw LineError{upper[kDown].line,
                        "Radix_Down is {}, but the links do not divide so: each switch of {} has {} below it, with a "
                        "bundle of {} to each",
                        upper[kDown].count(),
                        upper.title,
                        below,
                        bundle.count()};
    }
    const double down = lower[kDown].number * lower[kSpeed].number;
    const double up = lower[kUp].number * upper[kSpeed].number;
    if (const Value stated = lower.get(kOversubscribed, 1); std::abs(down / up / stated.number - 1) > 1e-9) {
        throw LineError{
            stated.line,
            "Oversubscribed is {}, but the links do not divide so: each switch of {} has {} Gb/s down and {} up",
            stated.number,
            lower.title,
            down,
            up};
    }
    return joined;
}

// What equals the leaves' is left open, so that a flag such as --link-gbps changes it with theirs.
UpperTier upper_tier(const Section& section, const Fabric& fabric) {
    const auto unless = [](auto value, auto usual) { return value == usual ? std::nullopt : std::optional{value}; };
    return {section.get(kBundle, 1).count(), unless(section[kSpeed].number, fabric.link_gbps),
            unless(section[kLinkLatency].time(), fabric.link_latency),
            unless(section.get(kSwitchLatency, 0).time(), fabric.switch_latency)};
}

void shape(const Sections& file, Fabric& fabric) {
    const auto& [leaves, spines, cores] = file.tiers;
    const Value pod_size = file.header[kPodSize];
    fabric.hosts = file.header[kNodes].count();
    fabric.pods = quotient(file.header[kNodes], "nodes", pod_size, "pods");
    if (!cores && fabric.pods != 1)
        throw LineError{pod_size.line, "two tiers make one pod, so Podsize must be {}", fabric.hosts};
    if (const Value bundle = leaves->get(kBundle, 1); bundle.count() != 1)
        throw LineError{bundle.line, "tier 0 has no bundles; --planes gives each host more links"};
    fabric.hosts_per_leaf = (*leaves)[kDown].count();
    fabric.link_gbps = (*leaves)[kSpeed].number;
    fabric.link_latency = (*leaves)[kLinkLatency].time();
    fabric.switch_latency = leaves->get(kSwitchLatency, 0).time();
    fabric.spines = join(*leaves, *spines, quotient(pod_size, "hosts of a pod", (*leaves)[kDown], "leaves"));
    fabric.spine_tier = upper_tier(*spines, fabric);
    const std::uint64_t core_count = cores ? std::uint64_t{fabric.spines} * join(*spines, *cores, fabric.pods) : 0;
    if (core_count > kMaxCores)
        throw LineError{cores->line, "it has {} cores; the model takes {}", core_count, kMaxCores};
    fabric.cores = static_cast<std::uint32_t>(core_count);
    fabric.core_tier = cores ? upper_tier(*cores, fabric) : UpperTier{};
    if (cores && cores->values.contains(kUp.name)) throw LineError{(*cores)[kUp].line, "the top tier has no Radix_Up"};
}

}  // namespace

void parse_topology(std::string_view text, std::string_view name, Fabric& fabric) {
    naming_lines(name, [&] { shape(read_sections(text), fabric); });
}

}  // namespace spindrift::apps::sim
