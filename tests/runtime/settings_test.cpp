#include "settings/settings.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "base/file.hpp"
#include "base/text.hpp"
#include "runtime/plan.hpp"
#include "settings/cpus.hpp"
#include "tests/runtime/harness.hpp"
#include "tests/support/process.hpp"
#include "wire/ip.hpp"

namespace spindrift::testing {
namespace {

using settings::load_settings;
using settings::Settings;

class Variable {
public:
    Variable(const char* name, const std::string& value) : name_{name} { setenv(name, value.c_str(), 1); }
    Variable(const Variable&) = delete;
    Variable& operator=(const Variable&) = delete;
    ~Variable() { unsetenv(name_); }

private:
    const char* name_;
};

Settings load_file(std::string_view text) {
    const TemporaryFolder folder;
    return load_settings({{"config", folder.write("s.toml", text)}});
}

TEST(Settings, GivenBeatsVariableBeatsFileBeatsDefault) {
    const TemporaryFolder folder;
    const Variable file{"SPINDRIFT_CONFIG", folder.write("s.toml", "job = 1\nseed = 1\nvlan = 1")};
    const Variable job{"SPINDRIFT_JOB", "2"};
    const Variable seed{"SPINDRIFT_SEED", "2"};
    Settings defaults{.workers = 9};
    defaults.engine.vlan = 9;
    const Settings settings = load_settings({{"job", "3"}}, defaults);
    EXPECT_EQ(settings.engine.job, 3U);
    EXPECT_EQ(settings.faults.seed, 2U);
    EXPECT_EQ(settings.engine.vlan, 1);
    EXPECT_EQ(settings.workers, 9);
}

TEST(Settings, AFileReadsTheSameHoweverItWasSaved) {
    const std::string clean = "peer-timeout = \"2s\"\nloss = 0.05\nprogress = \"worker\"\n";
    for (const std::string& text :
         {clean, "\xef\xbb\xbf" + clean, std::string{"peer-timeout = '2s'\r\n\r\nloss = 0.05\r\nprogress = 'worker'"},
          std::string{"peer-timeout = '2s'\nloss = 5e-2\nprogress = 'worker'\n"},
          std::string{"# Mine\n[Spindrift]\nPeer_Timeout = ' 2 S'\nLOSS = '5%'\nProgress = 'Worker'"}}) {
        const Settings settings = load_file(text);
        EXPECT_EQ(settings.engine.peer_timeout, 2s) << text;
        EXPECT_EQ(settings.faults.loss, 0.05) << text;
        EXPECT_EQ(settings.progress, settings::Progress::worker) << text;
    }
}

TEST(Settings, AFileThatTomlForbidsIsRefusedWithTheFix) {
    std::string utf16 = "\xff\xfe";
    for (const char letter : std::string_view{"job = 1\n"}) utf16 += {letter, '\0'};
    for (const std::string& text : {utf16, std::string{"job = 1\rseed = 2\r"}, std::string{"# Mine\rjob = 1\r"}}) {
        EXPECT_REFUSED(load_file(text), "Save the file as UTF-8, with LF or CRLF line ends");
    }
}

TEST(Settings, AMistakeIsNamedWithItsPlaceAndItsFix) {
    EXPECT_REFUSED(load_settings({{"peer-timeuot", "1s"}}), "did you mean 'peer-timeout'");
    EXPECT_REFUSED(load_settings({{"progress", "inlined"}}), "did you mean 'inline'");
    EXPECT_REFUSED(load_settings({{"loss", "1.5"}}), "loss: '1.5' is not a probability");
    EXPECT_REFUSED(load_settings({{"job", "16777216"}}), "0 to 16777215");
    EXPECT_REFUSED(load_settings({{"class-dscp", "1,2,3,4,5"}}), "one to four");
    EXPECT_REFUSED(load_file("\nlos = 0.1"), "s.toml:2: 'los' is not a setting; did you mean 'loss'");
    EXPECT_REFUSED(load_file("base-rtt = 5"), "s.toml:1: base-rtt: '5' is not a time");
    EXPECT_REFUSED(load_file("base-rtt = 5us"), "in quotes");
    EXPECT_REFUSED(load_file("loss = 0\n[link]\nLoss = 1"), "set twice");
    EXPECT_REFUSED(load_settings({{"config", "/no/such.toml"}}), "/no/such.toml");
    const Variable slip{"SPINDRIFT_WORKER", "2"};
    EXPECT_REFUSED(load_settings(), "did you mean SPINDRIFT_WORKERS");
}

TEST(Settings, AScriptsOwnVariableDrawsOnlyAWarning) {
    LogRecorder log;
    for (const std::string& word :
         words("SOURCE_FOLDER PATH HOME ROOT DIR VERSION PREFIX SRC LIB BIN LOG LOGS JOBS PID GCC "
               "MASK RANK CONFIG_DIR PKG_CONFIG_PATH ALLOW_ROOT KEYBOARD")) {
        const std::string name = "SPINDRIFT_" + word;
        const Variable own{name.c_str(), word == "JOBS" ? "8" : "/opt/spindrift"};
        EXPECT_NO_THROW(load_settings()) << name;
        EXPECT_TRUE(log.saw(name + " is not a setting"));
    }
}

TEST(Settings, AnEmptyProtectionIsRefusedInEverySpelling) {
    for (const auto& [setting, variable] : {std::pair<std::string, const char*>{"key-file", "SPINDRIFT_KEY_FILE"},
                                            {"config", "SPINDRIFT_CONFIG"},
                                            {"allow-peers", "SPINDRIFT_ALLOW_PEERS"},
                                            {"job", "SPINDRIFT_JOB"}}) {
        const std::string& name = setting;  // clang 14 cannot capture a binding
        for (const std::string value : {"", " "}) {
            EXPECT_REFUSED(load_settings({{name, value}}), name + ": ");
            EXPECT_REFUSED(load_file(name + " = '" + value + "'"), "s.toml:1: " + name);
            const Variable empty{variable, value};
            EXPECT_REFUSED(load_settings(), variable);
        }
        EXPECT_REFUSED(load_file(name + " = []"), "s.toml:1: " + name);
    }
    const Variable harmless{"SPINDRIFT_LOSS", ""};
    EXPECT_EQ(load_settings().faults.loss, 0);
}

TEST(Settings, AWrongNameForAProtectionIsRefusedUnlessThatIsInForce) {
    const TemporaryFolder folder;
    const settings::GivenSettings protections{
        {"key-file", "job.key"}, {"allow-peers", "198.18.0.1"}, {"config", folder.write("s.toml", "")}};
    for (const auto& [meant, names] :
         {std::pair{"set SPINDRIFT_KEY_FILE",
                    "SPINDRIFT_KEY SPINDRIFT_KEY_PATH SPINDRIFT_JOB_KEY SPINDRIFT_ENCRYPT SPINDRIFT_USE_ENCRYPTION "
                    "SPINDRIFT_SECRET SPINDRIFT_TSS FI_SPINDRIFT_KEY_FILE"},
          {"set SPINDRIFT_ALLOW_PEERS", "SPINDRIFT_ALLOW SPINDRIFT_ALLOWLIST SPINDRIFT_ALLOWED_HOSTS"},
          {"set SPINDRIFT_CONFIG", "SPINDRIFT_CONFIG_FILE SPINDRIFT_CFG SPINDRIFT_SETTINGS"}}) {
        for (const std::string& name : words(names)) {
            for (const std::string value : {"1", ""}) {
                const Variable wrong{name.c_str(), value};
                EXPECT_REFUSED(load_settings(), meant) << name;
                EXPECT_NO_THROW(load_settings(protections)) << name;
            }
        }
    }
    const Variable slip{"SPINDRIFT_ALOW_PEERS", "host7"};
    EXPECT_REFUSED(load_settings(protections), "did you mean SPINDRIFT_ALLOW_PEERS");
}

TEST(Settings, ARelativeKeyFileMustNameOneFile) {
    namespace fs = std::filesystem;
    const TemporaryFolder working;
    const TemporaryFolder other;
    const std::string file = other.write("s.toml", "key-file = 'job.key'");
    const auto key_file = [&](settings::GivenSettings given = {}) {
        given.emplace_back("config", file);
        return load_settings(given).key_file;
    };
    const fs::path before = fs::current_path();
    fs::current_path(working.path());

    const std::string here = working.write("job.key", "");
    EXPECT_EQ(key_file(), fs::canonical(here));
    const std::string beside = other.write("job.key", "");
    EXPECT_REFUSED(key_file(), "s.toml:1: key-file: 'job.key' could be");
    EXPECT_EQ(key_file({{"key-file", "/given.key"}}), "/given.key");
    fs::remove(here);
    EXPECT_EQ(key_file(), beside);
    fs::create_symlink(beside, here);
    EXPECT_EQ(key_file(), beside);
    fs::current_path(before);
}

std::string repeated(std::string_view part, std::size_t times) {
    std::string text;
    for (std::size_t i = 0; i < times; ++i) text += part;
    return text;
}

TEST(Settings, AFileOfAbsurdShapeIsRefusedBeforeItCostsMuch) {
    const std::string deep = repeated("a.", 100'000) + "job";
    for (const std::string& text :
         {deep + " = 1", "[" + deep + "]", "[[" + deep + "]]", "a = {" + deep + " = 1}", repeated("'a'.", 100'000),
          "a = " + repeated("[", 100'000), "a = " + repeated("{a = ", 100'000), repeated("[[a]]\n", 100'000),
          R"(a = {b = """x"""", )" + deep + " = 1}", R"(a = {b = '\', )" + deep + " = 1}",
          R"(a = {b = "\"#", )" + deep + " = 1}"}) {
        EXPECT_REFUSED(load_file(text), "over 1000 keys and tables") << text.substr(0, 30);
    }
    EXPECT_REFUSED(load_file("[" + repeated("a", 700'000) + "]\njob = 1"), "s.toml:1: a key is over 500 characters");
    EXPECT_REFUSED(load_file("cpus = '" + repeated("0-1023,", 100'000) + "'"), "over 1024 CPUs");

    const std::string dots = repeated(".", 5000);
    const Settings tame = load_file("# it's " + dots + "\n[a.b.c]\ncapture = '" + dots + "'\njob = 3");
    EXPECT_EQ(tame.capture, dots);
    EXPECT_EQ(tame.engine.job, 3U);
}

TEST(Settings, AnEngineOpensAtBothEndsOfARangeAndNothingBeyondIsTaken) {
    const auto opens = [](const std::string& name, const std::string& value) {
        const Settings settings = load_settings({{name, value}});
        const engine::Engine engine{runtime::engine_config(settings, {.mtu = 9000}, IpAddress::v4(1))};
    };
    for (const auto& [setting, taken, refused] : std::initializer_list<std::array<std::string, 3>>{
             {"max-connections", "2 16384", "1 16385 65535"},
             {"payload-mtu", "256 264 8192", "248 257 8200"},
             {"cancel-grace", "1ns 24h", "0 25h"},
             {"class-gbps", "0 0.001 10000", "0.0009 10001"},
             {"link-gbps", "0.001 10000", "0 10001"},
             {"base-rtt", "100ns 1s", "0 2s"},
             {"endpoints", "1 64", "0 65"},
         }) {
        const std::string& name = setting;
        for (const std::string& value : words(taken)) EXPECT_NO_THROW(opens(name, value)) << name << ' ' << value;
        for (const std::string& value : words(refused)) EXPECT_REFUSED(load_settings({{name, value}}), name + ": ");
    }
}

TEST(Settings, EalArgumentsSurviveBeingJoined) {
    const std::vector<std::string> words{"-l", "0-1", "--vdev=net_pcap0,rx_pcap=my \"file\".pcap"};
    EXPECT_EQ(load_settings({{"eal", settings::join_arguments(words)}}).eal, words);
}

TEST(Settings, TheSamplesLoad) {
    const auto sample = [](const std::string& name) {
        return load_settings({{"config", source_path("config/" + name)}});
    };
    EXPECT_EQ(sample("lossy.toml").faults.reorder, 0.1);
    EXPECT_EQ(sample("shared-nic.toml").gateway, IpAddress::parse("198.18.1.254"));
    const Settings standard = sample("standard-peer.toml");
    EXPECT_EQ(
        std::tuple(standard.engine.format.form, standard.payload_mtu, standard.engine.job, standard.engine.sync_groups),
        std::tuple(wire::Form::ip_only, 1024U, 1U, true));
    const Settings dedicated = sample("dedicated-nic.toml");
    EXPECT_EQ(dedicated.ports.size(), 2U);
    EXPECT_EQ(dedicated.cpus, (std::vector<unsigned>{4, 5, 6, 7}));
    EXPECT_EQ(dedicated.engine.classes[0].max_gbps, 150);
}

TEST(Settings, TheReferenceHoldsEveryRowOfTheTable) {
    std::string page = read_file(source_path("docs/settings.md"), 1 << 20);
    std::erase(page, '\\');
    for (const settings::Setting& setting : settings::setting_table()) {
        const std::string row =
            fmt::format("| `{}` | {} | {} | {} |", setting.name, setting.value, setting.fallback, setting.help);
        EXPECT_NE(page.find(row), std::string::npos) << "docs/settings.md lacks\n" << row;
    }
}

TEST(Plan, PayloadsFitThePortOrTheMtuIsNamed) {
    for (const char* text : {"198.18.0.1", "fd00::1"}) {
        const IpAddress address = *IpAddress::parse(text);
        for (const std::uint32_t mtu : {576U, 1280U, 1500U, 4200U, 9000U}) {
            const engine::Config config = runtime::engine_config({}, {.mtu = mtu}, address);
            const std::size_t packet = engine::Engine{config}.max_frame() - wire::kEthernetSize;
            EXPECT_LE(packet, mtu);
            EXPECT_TRUE(packet + 64 > mtu || config.payload_mtu == 4096) << mtu;
        }
        EXPECT_REFUSED(runtime::engine_config({.payload_mtu = 4096}, {.mtu = 1500}, address), "the port's is 1500");
    }
}

TEST(Plan, TheUsersRateAndDelayBeatThePorts) {
    const Settings settings = load_settings({{"base-rtt", "500us"}, {"link-gbps", "2.5"}});
    const engine::Config config = runtime::engine_config(settings, {}, IpAddress::v4(1));
    EXPECT_EQ(config.base_rtt, 500us);
    EXPECT_EQ(config.min_rtt, 500us);
    EXPECT_EQ(config.link_gbps, 2.5);
}

TEST(Cpus, StayInsideTheCallersMask) {
    const std::vector<unsigned> ours = settings::caller_cpus();
    const std::string last = std::to_string(ours.back());
    EXPECT_EQ(settings::polling_cpus({}), ours);
    EXPECT_EQ(settings::polling_cpus({.eal = {"-l", last + ",1023"}}), std::vector{ours.back()});
    EXPECT_REFUSED(settings::polling_cpus({.cpus = {1023}}), "none of the CPUs");
}

TEST(Cpus, TwoThreadsNeverHoldTheSameOne) {
    const std::array<unsigned, 1> cpu{1022};  // that no other test claims
    std::jthread{[&] {
        std::optional<settings::CpuClaim> first{std::in_place, cpu};
        EXPECT_TRUE(first->pinned());
        EXPECT_FALSE(settings::CpuClaim{cpu}.pinned());
        first.reset();
        EXPECT_TRUE(settings::CpuClaim{cpu}.pinned());
    }};
}

}  // namespace
}  // namespace spindrift::testing
