#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/link_faults.hpp"
#include "engine/config.hpp"

namespace spindrift::settings {

enum class Progress : std::uint8_t { automatic, in_line, worker };
enum class Idle : std::uint8_t { automatic, spin, sleep };

// What the user chose. An empty optional leaves the choice to the port.
struct Settings {
    std::vector<std::string> ports;  // one for each rail; none for the default
    std::vector<std::string> eal;
    std::optional<IpPrefix> address;
    std::string interface;  // a name, "auto", or empty for none
    std::optional<IpAddress> gateway;
    bool shared_memory = true;
    std::uint16_t slots = 1;  // that the port receives for; only the owner of a shared port has more

    Progress progress = Progress::automatic;
    Idle idle = Idle::automatic;
    std::uint16_t workers = 1;
    std::uint16_t endpoints = 0;  // at each end; zero for as many as workers
    std::vector<unsigned> cpus;

    std::optional<double> link_gbps;
    std::optional<Duration> base_rtt;
    std::optional<std::uint32_t> payload_mtu;
    std::string cc;
    std::string paths;
    std::string key_file;
    std::string counter_file;
    engine::Config engine;  // holds the settings that reach every engine as they are
    std::optional<Duration> linger;

    Faults faults;
    std::string capture;
    std::string stats_dir;
    bool telemetry = true;
    bool verbose = false;

    std::map<std::string, std::string> chosen;  // what was set, in a file, a variable or a flag, for the record
};

// A row gives the flag --NAME, the TOML key NAME, the variable SPINDRIFT_NAME and a line of docs/settings.md.
struct Setting {
    std::string_view group;
    std::string_view name;
    std::string_view value;     // what it takes, such as TIME
    std::string_view fallback;  // the default, as text for people
    std::string_view help;
    void (*apply)(Settings&, std::string_view text);  // throws InputError
};

std::span<const Setting> setting_table();
const Setting* find_setting(std::string_view name);  // in any spelling; null if there is none

using GivenSettings = std::vector<std::pair<std::string, std::string>>;  // names and values

// `given` beats the environment, which beats the file that `config` names, which beats `defaults`.
// Throws InputError, which says where a wrong name or value stood and offers the nearest valid name.
Settings load_settings(const GivenSettings& given = {}, Settings defaults = {});

std::vector<unsigned> parse_cpus(std::string_view text);  // such as 2-5,8

// The value of the setting `eal` that stands for these arguments.
std::string join_arguments(std::span<const std::string> arguments);

}  // namespace spindrift::settings
