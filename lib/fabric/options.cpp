#include "fabric/options.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/toml_file.hpp"
#include "fabric/topology.hpp"
#include "tss/key_file.hpp"

namespace spindrift::fabric {
namespace {

using Text = std::string_view;

constexpr std::uint64_t kLargestQueue = 1ULL << 32;

std::uint32_t count(Text text, std::uint32_t least, std::uint32_t most) {
    return static_cast<std::uint32_t>(parse_count(text, least, most));
}

// The names are in the order of the enumeration.
template <typename Enum>
Enum choice(Text text, std::initializer_list<Text> names) {
    return static_cast<Enum>(parse_choice(text, {names.begin(), names.size()}));
}

double speed(Text text) { return parse_number(text, 0.1, 6400); }

Picoseconds latency(Text text) { return Picoseconds{std::llround(parse_number(text, 0, 1e7) * 1000)}; }

Picoseconds time(Text text) {
    const Duration duration = parse_duration(text);
    if (duration > kLatestTime) throw InputError{"'{}' is past the model's limit of 1h", text};
    return duration;
}

// Takes "@TIME" off the end of the text.
Picoseconds take_time(Text& text) {
    const std::size_t at = text.find('@');
    if (at == Text::npos) return Picoseconds{0};
    return time(std::exchange(text, text.substr(0, at)).substr(at + 1));
}

void add_spine_change(Fabric& fabric, Text text, double loss) {
    const Picoseconds at = take_time(text);
    fabric.changes.push_back({.spine = count(text, 0, kMaxLinks), .loss = loss, .at = at});
}

void add_storm(Fabric& fabric, Text text) {
    const Picoseconds at = take_time(text);
    fabric.storms.push_back({count(text, 0, kMaxHosts - 1), at});
}

// Takes a word and the number after it off the front of the text.
std::optional<std::uint32_t> take_member(Text& text, Text word) {
    if (!text.starts_with(word)) return std::nullopt;
    const std::size_t dash = std::min(text.find('-'), text.size());
    const std::uint32_t index = count(text.substr(word.size(), dash - word.size()), 0, kMaxLinks);
    text.remove_prefix(std::min(dash + 1, text.size()));
    return index;
}

// Reads a name such as plane1-leaf0-spine3-link1. False if it is none.
bool name_links(LinkChange& change, Text name) {
    if (name == "all") return true;
    for (Text before; name != before;) {
        before = name;
        for (const auto& [word, member] : kLinkWords) {
            if (!(change.*member)) change.*member = take_member(name, word);
        }
    }
    const bool skips_a_tier = (change.host && (change.spine || change.core)) || (change.leaf && change.core);
    return name.empty() && !skips_a_tier && !name_of(change).empty();
}

void add_switch_change(Fabric& fabric, Text given, double loss) {
    const std::string lower = lower_case(given);
    Text text = lower;
    LinkChange change{.loss = loss, .at = take_time(text)};
    if (!name_links(change, trimmed(text)) || change.host || change.member ||
        change.leaf.has_value() + change.spine.has_value() + change.core.has_value() != 1) {
        throw InputError{"'{}' is not a switch such as leaf0@50us, spine3, core1 or plane1-leaf0", given};
    }
    fabric.changes.push_back(change);
    if (change.leaf) fabric.changes.emplace_back(change).tier = 0;
}

void add_link_change(Fabric& fabric, Text given) {
    const auto malformed = [given] {
        return InputError{
            "'{}' is not a link change such as spine3=dead@50us, leaf0-spine1=25gbps, host7=1% or all=up@2ms", given};
    };
    const std::string lower = lower_case(given);
    Text text = lower;
    LinkChange change{.at = take_time(text)};
    const std::size_t equals = text.find('=');
    if (equals == Text::npos || !name_links(change, trimmed(text.substr(0, equals)))) throw malformed();

    const Text state = trimmed(text.substr(equals + 1));
    if (state == "dead" || state == "up") {
        change.loss = state == "dead" ? 1 : 0;
    } else if (state.ends_with('%')) {
        change.loss = parse_number(state.substr(0, state.size() - 1), 0, 100) / 100;
    } else if (state.ends_with("gbps")) {
        change.gbps = speed(state.substr(0, state.size() - 4));
    } else {
        throw malformed();
    }
    fabric.changes.push_back(change);
}

constexpr auto kOptions = std::to_array<Option>({
    {"hosts", "N", "128", "Hosts", [](Fabric& f, Text t) { f.hosts = count(t, 2, kMaxHosts); }},
    {"hosts-per-leaf", "N", "16", "Hosts on each leaf switch", [](Fabric& f, Text t) { f.hosts_per_leaf = count(t, 1, kMaxHosts); }},
    {"spines", "N", "16", "Spine switches in each pod; each joins every leaf there", [](Fabric& f, Text t) { f.spines = count(t, 0, kMaxSpines); }},
    {"pods", "N", "1", "Pods, among which the leaves divide evenly; more than one need cores", [](Fabric& f, Text t) { f.pods = count(t, 1, kMaxHosts); }},
    {"cores", "N", "0", "Core switches, a multiple of --spines; each joins one spine of every pod", [](Fabric& f, Text t) { f.cores = count(t, 0, kMaxCores); }},
    {"planes", "N", "1", "Copies of the whole network; each host has a link to each", [](Fabric& f, Text t) { f.planes = count(t, 1, kMaxPlanes); }},
    {"degraded-spines", "N", "0", "Spines whose links run at a quarter of the speed", [](Fabric& f, Text t) { f.degraded_spines = count(t, 0, kMaxSpines); }},
    {"link-gbps", "NUMBER", "100", "The speed of every link, unless its tier has its own", [](Fabric& f, Text t) { f.link_gbps = speed(t); }},
    {"link-latency-ns", "NUMBER", "1000", "The propagation time of every link", [](Fabric& f, Text t) { f.link_latency = latency(t); }},
    {"switch-latency-ns", "NUMBER", "0", "The time that a switch adds", [](Fabric& f, Text t) { f.switch_latency = latency(t); }},
    {"spine-bundle", "N", "1", "Parallel links between a spine and each of its leaves", [](Fabric& f, Text t) { f.spine_tier.bundle = count(t, 1, kMaxBundle); }},
    {"spine-link-gbps", "NUMBER", "", "The speed of the links below the spines", [](Fabric& f, Text t) { f.spine_tier.gbps = speed(t); }},
    {"spine-link-latency-ns", "NUMBER", "", "The propagation time of the links below the spines", [](Fabric& f, Text t) { f.spine_tier.link_latency = latency(t); }},
    {"spine-switch-latency-ns", "NUMBER", "", "The time that a spine adds", [](Fabric& f, Text t) { f.spine_tier.switch_latency = latency(t); }},
    {"core-bundle", "N", "1", "Parallel links between a core and each of its spines", [](Fabric& f, Text t) { f.core_tier.bundle = count(t, 1, kMaxBundle); }},
    {"core-link-gbps", "NUMBER", "", "The speed of the links below the cores", [](Fabric& f, Text t) { f.core_tier.gbps = speed(t); }},
    {"core-link-latency-ns", "NUMBER", "", "The propagation time of the links below the cores", [](Fabric& f, Text t) { f.core_tier.link_latency = latency(t); }},
    {"core-switch-latency-ns", "NUMBER", "", "The time that a core adds", [](Fabric& f, Text t) { f.core_tier.switch_latency = latency(t); }},
    {"trimming", "", "", "A full queue trims packets to their headers (the default)", [](Fabric& f, Text t) { f.trimming = parse_switch(t); }},
    {"no-trimming", "", "", "A full queue drops packets, and is five times as deep", [](Fabric& f, Text t) { f.trimming = !parse_switch(t); }},
    {"pfc", "", "", "Switches pause their neighbours instead of trimming or dropping", [](Fabric& f, Text t) { f.pfc = parse_switch(t); }},
    {"pfc-watchdog", "TIME", "200ms", "Flush a queue that is paused for this long; 0 for never", [](Fabric& f, Text t) { f.pfc_watchdog = time(t); }},
    {"payload-mtu", "SIZE", "4096", "Payload bytes in a full packet", [](Fabric& f, Text t) { f.payload_mtu = static_cast<std::uint32_t>(parse_size(t, 8192)); }},
    {"header-bytes", "N", "", "Charge this overhead per packet in place of the real headers", [](Fabric& f, Text t) { f.header_bytes = count(t, 1, 1024); }},
    {"key-file", "FILE", "", "Encrypt with the keys that spindrift keygen wrote", [](Fabric& f, Text t) { f.keys = tss::read_key_file(std::string{t}); }},
    {"encapsulation", "udp|ip|ufh32", "udp", "What carries UET", [](Fabric& f, Text t) { f.encapsulation = choice<wire::Form>(t, {"udp", "ip", "ufh32"}); }},
    {"profile", "ip|local|hybrid", "ip", "Unified Local between all hosts, or as a hybrid within each leaf", [](Fabric& f, Text t) { f.profile = choice<Profile>(t, {"ip", "local", "hybrid"}); }},
    {"csig", "off|compact|wide", "", "The CSIG tag on data packets; by default compact if the controller wants one", [](Fabric& f, Text t) { f.csig = choice<wire::CsigForm>(t, {"off", "compact", "wide"}); }},
    {"csig-signal", "SIGNAL", "delay", "What the tag asks for: abw, abw-share, delay or queue", [](Fabric& f, Text t) { f.csig_signal = choice<wire::CsigSignal>(t, {"abw", "abw-share", "delay", "queue"}); }},
    {"csig-switches", "WHICH", "all", "The switches that update tags: all, leaves, spines or none", [](Fabric& f, Text t) { f.csig_switches = choice<CsigSwitches>(t, {"all", "leaves", "spines", "none"}); }},
    {"queue-bytes", "SIZE", "", "The limit of each port's queue for one class", [](Fabric& f, Text t) { f.queue_bytes = parse_size(t, kLargestQueue); }},
    {"ecn-min-bytes", "SIZE", "", "The queue above which marking starts", [](Fabric& f, Text t) { f.ecn_min_bytes = parse_size(t, kLargestQueue); }},
    {"ecn-max-bytes", "SIZE", "", "The queue above which every packet is marked", [](Fabric& f, Text t) { f.ecn_max_bytes = parse_size(t, kLargestQueue); }},
    {"fail-spine", "N@TIME", "", "From then on, the spine silently drops everything", [](Fabric& f, Text t) { for (const Text item : split(t, ",")) add_spine_change(f, item, 1); }, true},
    {"repair-spine", "N@TIME", "", "From then on, the spine works again", [](Fabric& f, Text t) { for (const Text item : split(t, ",")) add_spine_change(f, item, 0); }, true},
    {"fail-switch", "NAME@TIME", "", "From then on, leaf0, spine3 or core1 silently drops everything", [](Fabric& f, Text t) { for (const Text item : split(t, ",")) add_switch_change(f, item, 1); }, true},
    {"repair-switch", "NAME@TIME", "", "From then on, the switch works again", [](Fabric& f, Text t) { for (const Text item : split(t, ",")) add_switch_change(f, item, 0); }, true},
    {"link", "LINKS=STATE@TIME", "", "Change host7, leaf0, spine3, core1, plane1, leaf0-spine3, spine3-core1-link0 or all to dead, up, 1% or 25gbps", [](Fabric& f, Text t) { for (const Text item : split(t, ",")) add_link_change(f, item); }, true},
    {"pause-storm", "HOST@TIME", "", "From then on, the host's NIC pauses its switch port without end", [](Fabric& f, Text t) { for (const Text item : split(t, ",")) add_storm(f, item); }, true},
});

}  // namespace

std::span<const Option> options() { return kOptions; }

Fabric read_fabric_file(const std::string& path, Fabric fabric) {
    for (const TomlEntry& entry : read_toml(path)) {
        const auto* option = std::ranges::find(kOptions, entry.key, &Option::name);
        if (option == kOptions.end()) {
            std::array<Text, kOptions.size()> names;
            std::ranges::transform(kOptions, names.begin(), &Option::name);
            throw InputError{"{}: a fabric has no '{}'. Did you mean '{}'?", entry.where, entry.key,
                             nearest_name(entry.key, names)};
        }
        try {
            option->apply(fabric, entry.key == "key-file" ? file_named_in(path, entry.value) : entry.value);
        } catch (const InputError& error) {
            throw InputError{"{}: {}: {}", entry.where, entry.key, error.what()};
        }
    }
    return fabric;
}

}  // namespace spindrift::fabric
