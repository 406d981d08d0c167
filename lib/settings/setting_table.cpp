#include <sched.h>

#include <filesystem>
#include <iomanip>
#include <sstream>

#include "base/error.hpp"
#include "base/text.hpp"
#include "settings/settings.hpp"

namespace spindrift::settings {
namespace {

using Text = std::string_view;
using namespace std::chrono_literals;

constexpr std::size_t kMostRails = 8;

template <typename T>
void set_count(T& field, Text text, std::uint64_t least, std::uint64_t most) {
    field = static_cast<T>(parse_count(text, least, most));
}

// The names are in the order of the enumeration.
template <typename Enum>
void set_choice(Enum& field, Text text, std::initializer_list<Text> names) {
    field = static_cast<Enum>(parse_choice(text, {names.begin(), names.size()}));
}

Duration time_within(Text text, Duration least, Duration most) {
    const Duration time = parse_duration(text);
    if (time >= least && time <= most) return time;
    throw InputError{"'{}' is not from {} to {}", text, format_duration(least), format_duration(most)};
}

std::vector<Text> one_per_class(Text text) {
    auto items = split(text, ",; ");
    if (!items.empty() && items.size() <= SPINDRIFT_TRAFFIC_CLASSES) return items;
    throw InputError{"'{}' is not a list of one to four values, class 0 first", text};
}

void set_ports(Settings& settings, Text text) {
    const auto rails = split(text, ",");
    if (rails.empty() || rails.size() > kMostRails) {
        throw InputError{"'{}' is not a list of 1 to {} ports, such as ring or udp", text, kMostRails};
    }
    settings.ports.assign(rails.begin(), rails.end());
}

// load_settings() reads the file ahead of the rest. It may be what names the key, so it must not get lost either.
void check_config(Settings& /*settings*/, Text text) {
    if (trimmed(text).empty()) throw InputError{"the path is empty: name a TOML file of settings"};
}

// For a file that is opened again later, perhaps from another working folder.
std::string lasting_path(Text text, Text advice) {
    if (trimmed(text).empty()) throw InputError{"the path is empty: {}", advice};
    std::error_code no_working_folder;
    return std::filesystem::current_path(no_working_folder) / text;
}

// An unset shell variable must not turn encryption off.
void set_key_file(Settings& settings, Text text) {
    settings.key_file = lasting_path(text, "name a file that spindrift keygen wrote");
}

std::vector<IpPrefix> parse_prefixes(Text text) {
    std::vector<IpPrefix> prefixes;
    for (const Text item : split(text, ",; ")) {
        const std::optional<IpPrefix> prefix = IpPrefix::parse(item);
        if (!prefix) throw InputError{"'{}' is not an address, or a prefix such as 198.18.0.0/16", item};
        prefixes.push_back(*prefix);
    }
    if (prefixes.empty()) throw InputError{"the list is empty: give addresses, or prefixes such as 198.18.0.0/16"};
    return prefixes;
}

void set_eal(Settings& settings, Text text) {
    settings.eal.clear();
    std::istringstream words{std::string{text}};
    for (std::string word; words >> std::quoted(word);) settings.eal.push_back(word);
}

void set_address(Settings& settings, Text text) {
    settings.address = IpPrefix::parse(trimmed(text));
    if (!settings.address) throw InputError{"'{}' is not an address such as 198.18.1.1/24 or fd00::1/64", text};
    if (text.find('/') == Text::npos) settings.address->length = settings.address->address.is_v4() ? 24 : 64;
}

void set_gateway(Settings& settings, Text text) {
    settings.gateway = IpAddress::parse(trimmed(text));
    if (!settings.gateway) throw InputError{"'{}' is not an address such as 198.18.1.254", text};
}

void set_payload_mtu(Settings& settings, Text text) {
    const std::uint64_t bytes = parse_size(text, 8192);
    if (bytes < 256) throw InputError{"'{}' is under the least payload, 256 bytes", text};
    if (bytes % 8 != 0) throw InputError{"'{}' is not a multiple of 8", text};
    settings.payload_mtu = static_cast<std::uint32_t>(bytes);
}

void set_class_dscp(Settings& settings, Text text) {
    const auto items = one_per_class(text);
    for (std::size_t i = 0; i < items.size(); ++i) set_count(settings.engine.classes.at(i).dscp, items[i], 0, 63);
}

void set_class_gbps(Settings& settings, Text text) {
    const auto items = one_per_class(text);
    for (std::size_t i = 0; i < items.size(); ++i) {
        const bool unlimited = parse_number(items[i], 0, 1e4) == 0;
        settings.engine.classes.at(i).max_gbps = unlimited ? 0 : parse_number(items[i], 0.001, 1e4);
    }
}

// clang-format off
constexpr auto kSettings = std::to_array<Setting>({
    {"General", "config", "FILE", "none", "A TOML file of these settings", check_config},
    {"General", "verbose", "on|off", "off", "Also log what was chosen for each port, and DPDK's own messages",
     [](Settings& s, Text t) { s.verbose = parse_switch(t); }},
    {"General", "capture", "FILE", "none", "Write this end's frames, both directions, to a pcap file; with two ends, the first one's",
     [](Settings& s, Text t) { s.capture = t; }},
    {"General", "stats-dir", "DIR", "none", "On close, write the counters to PID.json in this folder",
     [](Settings& s, Text t) { s.stats_dir = t; }},
    {"General", "telemetry", "on|off", "on", "Serve statistics on DPDK's telemetry socket, for `top` and the exporter; starts EAL on any port",
     [](Settings& s, Text t) { s.telemetry = parse_switch(t); }},

    {"Port", "port", "PORT", "ring", "Both ends here: ring, tap. One end: udp, shared, shared:NAME, memif:SOCKET, af_xdp:IFACE, af_packet:IFACE, tap:IFACE, a PCI address, dpdk:DEVICE. Commas separate rails",
     set_ports},
    {"Port", "eal", "ARGUMENTS", "chosen for the port", "Arguments for DPDK's EAL, as testpmd takes them", set_eal},
    {"Port", "address", "ADDRESS", "198.18.0.1/24 with both ends here", "This end's IPv4 or IPv6 address and prefix; a second end takes the next address",
     set_address},
    {"Port", "interface", "NAME|auto", "none", "On udp without address, take this interface's address; auto finds the one that leads to other hosts",
     [](Settings& s, Text t) { s.interface = trimmed(t); }},
    {"Port", "shared-memory", "on|off", "on", "On udp and a shared port, reach this user's processes on this host through shared memory",
     [](Settings& s, Text t) { s.shared_memory = parse_switch(t); }},
    {"Port", "gateway", "ADDRESS", "none", "The router towards peers outside the prefix", set_gateway},
    {"Port", "vlan", "ID", "none", "Tag frames with this VLAN",
     [](Settings& s, Text t) { set_count(s.engine.vlan.emplace(), t, 0, 4094); }},
    {"Port", "link-gbps", "RATE", "the port's", "The line rate; learnt for each peer where the port does not know it",
     [](Settings& s, Text t) { s.link_gbps = parse_number(t, 0.001, 1e4); }},
    {"Port", "base-rtt", "TIME", "the port's", "The unloaded round trip, and a floor under the measured one; learnt for each peer on a network",
     [](Settings& s, Text t) { s.base_rtt = time_within(t, 100ns, 1s); }},
    {"Port", "payload-mtu", "SIZE", "fits the port's MTU", "The most payload bytes in a packet; ends that differ use the smaller", set_payload_mtu},

    {"Cores", "progress", "auto|inline|worker", "auto", "Who polls: the caller with a helper thread behind it, the caller alone, or pinned threads",
     [](Settings& s, Text t) { set_choice(s.progress, t, {"auto", "inline", "worker"}); }},
    {"Cores", "workers", "COUNT", "1", "Queue pairs at each end, each with its own thread unless progress is inline",
     [](Settings& s, Text t) { set_count(s.workers, t, 1, 64); }},
    {"Cores", "endpoints", "COUNT", "workers", "Endpoints that can be open at each end",
     [](Settings& s, Text t) { set_count(s.endpoints, t, 1, 64); }},
    {"Cores", "cpus", "LIST", "the caller's", "CPUs that polling threads may be pinned to, such as 2-5,8",
     [](Settings& s, Text t) { s.cpus = parse_cpus(t); }},
    {"Cores", "idle", "auto|spin|sleep", "auto", "What a thread does without traffic; auto sleeps only if progress is auto",
     [](Settings& s, Text t) { set_choice(s.idle, t, {"auto", "spin", "sleep"}); }},

    {"Congestion control", "cc", "NAME|FILE", "the built-in default", "The controller: a built-in's name or an eBPF object, then any :parameter=value,...",
     [](Settings& s, Text t) { s.cc = trimmed(t); }},
    {"Congestion control", "paths", "NAME|FILE", "the built-in default", "The path policy, in the same form",
     [](Settings& s, Text t) { s.paths = trimmed(t); }},
    {"Congestion control", "cnp", "auto|on|off", "auto", "Answer ECN marks with CNPs; auto does if the controller asks",
     [](Settings& s, Text t) { set_choice(s.engine.cnp, t, {"auto", "on", "off"}); }},
    {"Congestion control", "cnp-interval", "TIME", "50us", "The least time between CNPs on one connection",
     [](Settings& s, Text t) { s.engine.cnp_interval = time_within(t, 100ns, 1s); }},
    {"Congestion control", "trimming", "on|off", "off", "Whether the switches trim packets when a queue is full",
     [](Settings& s, Text t) { s.engine.trimming = parse_switch(t); }},
    {"Congestion control", "csig", "off|compact|wide", "off", "Put a CSIG tag on data, in which switches report congestion",
     [](Settings& s, Text t) { set_choice(s.engine.format.csig, t, {"off", "compact", "wide"}); }},
    {"Congestion control", "csig-signal", "abw|abw-share|delay|queue", "delay", "What the tag asks each switch for",
     [](Settings& s, Text t) { set_choice(s.engine.format.csig_signal, t, {"abw", "abw-share", "delay", "queue"}); }},

    {"Classes and jobs", "class-dscp", "LIST", "10,18,26,34", "The DSCP of each traffic class", set_class_dscp},
    {"Classes and jobs", "class-gbps", "LIST", "0,0,0,0", "The rate limit of each traffic class; 0 for none", set_class_gbps},
    {"Classes and jobs", "control-dscp", "DSCP", "46", "The DSCP of ACKs and other control packets",
     [](Settings& s, Text t) { set_count(s.engine.control_dscp, t, 0, 63); }},
    {"Classes and jobs", "job", "ID", "0", "Only peers of the same job are served",
     [](Settings& s, Text t) { set_count(s.engine.job, t, 0, 0xff'ffff); }},

    {"Security", "key-file", "FILE", "none", "Encrypt with the keys that spindrift keygen wrote, and refuse cleartext", set_key_file},
    {"Security", "counter-file", "FILE", "key-file with .counter added", "Where the processes at an address record their nonces, if the key file fixes the epoch or has no source ids",
     [](Settings& s, Text t) { s.counter_file = lasting_path(t, "name a file that this user can write"); }},
    {"Security", "allow-peers", "LIST", "any", "The addresses and prefixes that may open a connection",
     [](Settings& s, Text t) { s.engine.security.allowed_peers = parse_prefixes(t); }},
    {"Security", "max-bad-tags", "COUNT", "0", "Stop an endpoint after this many frames with a wrong tag; 0 for never",
     [](Settings& s, Text t) { set_count(s.engine.security.max_bad_tags, t, 0, UINT64_MAX); }},

    {"Wire", "profile", "ip|local", "ip", "With local, writes, reads and atomics to peers in the pod use Unified Local; both ends must agree",
     [](Settings& s, Text t) { set_choice(s.engine.profile, t, {"ip", "local"}); }},
    {"Wire", "pod", "LIST", "the prefix of address", "With profile local, the addresses and prefixes of the peers that have it too",
     [](Settings& s, Text t) { s.engine.pod = parse_prefixes(t); }},
    {"Wire", "encapsulation", "udp|ip|ufh32", "udp", "UET over UDP, directly over IP, or behind the 32-bit forwarding header with no IP; both ends must agree",
     [](Settings& s, Text t) { set_choice(s.engine.format.form, t, {"udp", "ip", "ufh32"}); }},
    {"Wire", "udp-port", "PORT", "4793", "UET's UDP destination port; both ends must agree",
     [](Settings& s, Text t) { set_count(s.engine.format.udp_port, t, 1, 65535); }},
    {"Wire", "ip-protocol", "NUMBER", "253", "The protocol number of UET directly over IP; both ends must agree",
     [](Settings& s, Text t) { set_count(s.engine.format.ip_protocol, t, 143, 255); }},
    {"Wire", "trimmed-dscp", "DSCP", "9", "The DSCP that a switch gives a packet that it has trimmed",
     [](Settings& s, Text t) { set_count(s.engine.format.trimmed_dscp, t, 0, 63); }},
    {"Wire", "trimmed-last-hop-dscp", "DSCP", "13", "The same, when the last switch has trimmed it",
     [](Settings& s, Text t) { set_count(s.engine.format.trimmed_last_hop_dscp, t, 0, 63); }},
    {"Wire", "crc", "on|off", "on", "End each packet with a CRC; both ends must agree",
     [](Settings& s, Text t) { s.engine.format.protection = parse_switch(t) ? wire::Protection::crc : wire::Protection::none; }},

    {"Other implementations", "peer-window", "COUNT", "128", "The packets that such a peer tracks on a connection, until its ACKs give a number",
     [](Settings& s, Text t) { set_count(s.engine.peer_window, t, 2, 4096); }},
    {"Other implementations", "sync-groups", "on|off", "off", "Whether such peers serve synchronised groups",
     [](Settings& s, Text t) { s.engine.sync_groups = parse_switch(t); }},

    {"Times and limits", "peer-timeout", "TIME", "5s", "Operations fail once their peer has been silent for this long",
     [](Settings& s, Text t) { s.engine.peer_timeout = time_within(t, 1ms, 24h); }},
    {"Times and limits", "idle-timeout", "TIME", "1s", "A connection closes after this long without work",
     [](Settings& s, Text t) { s.engine.idle_timeout = time_within(t, 1ms, 24h); }},
    {"Times and limits", "cancel-grace", "TIME", "50ms", "How long a cancel waits for the target to confirm it",
     [](Settings& s, Text t) { s.engine.cancel_grace = time_within(t, 1ns, 24h); }},
    {"Times and limits", "linger", "TIME", "while peers take its messages, then 100ms", "The longest that closing an endpoint waits for its peers",
     [](Settings& s, Text t) { s.linger = time_within(t, 0s, 1min); }},
    {"Times and limits", "max-operations", "COUNT", "16384", "Operations posted and not yet polled, for each endpoint",
     [](Settings& s, Text t) { set_count(s.engine.limits.operations, t, 1, 1 << 22); }},
    {"Times and limits", "max-regions", "COUNT", "16384", "Regions of each endpoint",
     [](Settings& s, Text t) { set_count(s.engine.limits.regions, t, 1, 1 << 22); }},
    {"Times and limits", "max-peers", "COUNT", "262144", "Peers that each endpoint knows",
     [](Settings& s, Text t) { set_count(s.engine.limits.peers, t, 1, 1 << 24); }},
    {"Times and limits", "unexpected-memory", "SIZE", "16MiB", "Room at each endpoint for messages that wait for a receive; beyond it, only headers are kept",
     [](Settings& s, Text t) { s.engine.limits.unexpected_bytes = parse_size(t, std::uint64_t{1} << 32); }},
    {"Times and limits", "max-connections", "COUNT", "5900", "Connections of each endpoint, opened by either side; at most 16384",
     [](Settings& s, Text t) { set_count(s.engine.limits.connections, t, 2, 16384); }},

    {"Link faults", "loss", "CHANCE", "0", "Drop a frame, in either direction",
     [](Settings& s, Text t) { s.faults.loss = parse_probability(t); }},
    {"Link faults", "duplicate", "CHANCE", "0", "Deliver a frame twice",
     [](Settings& s, Text t) { s.faults.duplicate = parse_probability(t); }},
    {"Link faults", "reorder", "CHANCE", "0", "Let later frames overtake a frame",
     [](Settings& s, Text t) { s.faults.reorder = parse_probability(t); }},
    {"Link faults", "corrupt", "CHANCE", "0", "Flip one bit of a frame",
     [](Settings& s, Text t) { s.faults.corrupt = parse_probability(t); }},
    {"Link faults", "mark", "CHANCE", "0", "Set ECN CE on an ECN-capable frame",
     [](Settings& s, Text t) { s.faults.mark = parse_probability(t); }},
    {"Link faults", "seed", "NUMBER", "1", "Seeds the faults",
     [](Settings& s, Text t) { set_count(s.faults.seed, t, 0, UINT64_MAX); }},
});
// clang-format on

}  // namespace

std::span<const Setting> setting_table() { return kSettings; }

std::vector<unsigned> parse_cpus(std::string_view text) {
    std::vector<unsigned> cpus;
    for (const Text range : split(text, ",; ")) {
        const std::size_t dash = range.find('-');
        const auto first = parse_count(range.substr(0, dash), 0, CPU_SETSIZE - 1);
        const auto last = dash == Text::npos ? first : parse_count(range.substr(dash + 1), first, CPU_SETSIZE - 1);
        for (auto cpu = first; cpu <= last; ++cpu) cpus.push_back(static_cast<unsigned>(cpu));
        if (cpus.size() > CPU_SETSIZE) throw InputError{"the list names over {} CPUs", CPU_SETSIZE};
    }
    return cpus;
}

std::string join_arguments(std::span<const std::string> arguments) {
    std::ostringstream joined;
    for (const std::string& argument : arguments) joined << std::quoted(argument) << ' ';
    return joined.str();
}

}  // namespace spindrift::settings
