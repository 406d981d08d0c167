// Where a running tool keeps its keys, as the kernel tells it.
#include <fcntl.h>
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <map>
#include <set>

#include "base/descriptor.hpp"
#include "tests/support/process.hpp"
#include "tss/derive.hpp"
#include "tss/key_file.hpp"
#include "tss/keyring.hpp"

namespace spindrift::testing {
namespace {

using Needles = std::map<std::string, std::string>;  // by name

// The names of what is found in memory that is locked and left out of core dumps, and in all the rest.
struct Findings {
    std::set<std::string> guarded, exposed;
};

Findings search(pid_t process, const Needles& needles) {
    constexpr std::uint64_t kLargest = 1 << 30;  // beyond that it is only reserved, by EAL or a sanitizer
    const Descriptor memory{open(fmt::format("/proc/{}/mem", process).c_str(), O_RDONLY | O_CLOEXEC)};
    std::ifstream maps{fmt::format("/proc/{}/smaps", process)};
    Findings findings;
    std::string mapping;
    for (std::string line; std::getline(maps, line);) {
        if (line.find('-') < line.find(' ')) mapping = line;
        if (!line.starts_with("VmFlags:") || line.find(" wr") == std::string::npos) continue;
        const std::uint64_t start = std::stoull(mapping, nullptr, 16);
        const std::uint64_t size = std::stoull(mapping.substr(mapping.find('-') + 1), nullptr, 16) - start;
        if (size > kLargest) continue;
        std::string bytes(size, '\0');
        EXPECT_GT(pread(memory.get(), bytes.data(), size, static_cast<off_t>(start)), 0) << mapping;
        const bool guarded = line.find(" lo") != std::string::npos && line.find(" dd") != std::string::npos;
        for (const auto& [name, needle] : needles) {
            if (memmem(bytes.data(), size, needle.data(), needle.size()) == nullptr) continue;
            guarded ? findings.guarded.insert(name) : findings.exposed.insert(name + " in " + mapping);
        }
    }
    return findings;
}

// An AES schedule begins with its key, so this finds expanded keys too.
void add_halves(Needles& needles, const std::string& name, const tss::Key& key) {
    const auto* bytes = reinterpret_cast<const char*>(key.data());
    needles[name + ", first half"] = {bytes, 16};
    needles[name + ", second half"] = {bytes + 16, 16};
}

TEST(KeyMemory, EveryCopyIsLockedAndLeftOutOfCoreDumps) {
    const TemporaryFolder folder;
    const std::string file = folder.path("keys");
    const std::string capture = folder.path("frames.pcap");
    ASSERT_EQ(run_tool("keygen " + file).status, 0);
    Process tool_run{tool("loopback -i --class-gbps 0.1 --key-file " + file + " --capture " + capture),
                     "set size 4K\nstart\nsleep 200ms\nstop\nsleep 600s\n"};
    ASSERT_TRUE(tool_run.await("Traffic stopped")) << tool_run.stop();

    const tss::DomainPtr domain = tss::read_key_file(file);
    const tss::Key& key = domain->associations[0]->key;
    Needles needles;
    add_halves(needles, "the domain's key", key);
    add_halves(needles, "the key of CNPs",
               derive(tss::CmacKey{key}, tss::Label::cnp, 0, 0, IpAddress::v4(domain->id).bytes()).key);
    const Json fields = run_tool("decode --json --key-file " + file + " " + capture).json_lines().at(0)["fields"];
    add_halves(needles, "a sender's key",
               derive(tss::CmacKey{key}, tss::Label::cluster, static_cast<std::uint16_t>(fields["tss.epoch"].count()),
                      domain->rekey_word(fields["tss.counter"].count()),
                      IpAddress::v4(static_cast<std::uint32_t>(fields["tss.ssi"].count())).bytes())
                   .key);
    const std::size_t kept = needles.size();
    const std::string text = folder.read("keys");
    needles["the file's text"] = text.substr(text.find("key-0 = \"") + 9, 32);

    const Findings findings = search(tool_run.pid(), needles);
    EXPECT_EQ(findings.guarded.size(), kept);
    EXPECT_EQ(findings.exposed, std::set<std::string>{});
}

// Stopped straight afterwards, so that nothing else has yet overwritten its stack.
TEST(KeyMemory, LoadingLeavesNoTraceEvenInAForkedChild) {
    const TemporaryFolder folder;
    const std::string file = folder.path("keys");
    ASSERT_EQ(run_tool("keygen " + file).status, 0);
    const tss::LockedBytes inherited{1};
    const pid_t child = fork();
    if (child == 0) {
        std::signal(SIGUSR1, [](int) {});
        const tss::DomainPtr domain = tss::read_key_file(file);
        std::raise(SIGUSR1);  // puts the registers on the stack
        _exit(std::raise(SIGSTOP));
    }
    ASSERT_EQ(waitpid(child, nullptr, WUNTRACED), child);

    Needles needles;
    add_halves(needles, "the domain's key", tss::read_key_file(file)->associations[0]->key);
    const Findings findings = search(child, needles);
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    EXPECT_EQ(findings.guarded.size(), needles.size());
    EXPECT_EQ(findings.exposed, std::set<std::string>{});
}

TEST(KeyMemory, AThousandEnginesRunWhateverTheLimitOnLockedMemory) {
    const TemporaryFolder folder;
    ASSERT_EQ(run_tool("keygen " + folder.path("keys")).status, 0);
    const Words unprivileged = words(geteuid() == 0 ? "setpriv --bounding-set -ipc_lock" : "env");
    for (const char* limit : {"--memlock=0", "--memlock=65536"}) {
        const Outcome outcome =
            run(Words{"prlimit", limit} + unprivileged +
                tool("sim --json --hosts 1024 --pattern permutation --size 8 --key-file " + folder.path("keys")));
        ASSERT_EQ(outcome.status, 0) << outcome;
        EXPECT_EQ(outcome.json()["completed"].count(), 1024U);
    }
}

}  // namespace
}  // namespace spindrift::testing
