#include <fmt/format.h>

#include "apps/manual/reference.hpp"

namespace spindrift::apps::manual {
namespace {

constexpr std::string_view kOpening = R"(.TH SPINDRIFT 1 "" "Spindrift {version}" "User Commands"
.nh
.ad l
.SH NAME
spindrift \- run, measure, watch and model Ultra Ethernet Transport
.SH SYNOPSIS
.B spindrift
.I COMMAND
.RI [ FLAGS ]
.br
.B spindrift
.I COMMAND EAL-ARGUMENTS
.B \-\-
.RI [ FLAGS ]
.SH DESCRIPTION
Spindrift carries remote writes, reads, atomics and messages over Ultra Ethernet Transport, in software, on DPDK.
With no flags, both ends run in one process on a pair of in-memory ports, which needs no privilege, NIC or hugepages.
.PP
What stands between a command and a bare \fB\-\-\fR goes to DPDK's EAL.
Sizes are written as 4096, 4K or 1MiB, and times as 50us or 2s.
Every command takes these flags:
.TP
.B \-\-json
Print JSON, and nothing else, on standard output.
.TP
.BR \-h ", " \-\-help
List the command's flags.
.SH COMMANDS
)";

constexpr std::string_view kSettings = R"(.SH SETTINGS
Each is a flag, a TOML key and an environment variable:
\fB\-\-peer\-timeout\fR, \fBpeer\-timeout\fR and \fBSPINDRIFT_PEER_TIMEOUT\fR.
Flags beat variables, which beat the file.
The library and the libfabric provider read the same variables and the same file.
)";

constexpr std::string_view kClosing = R"(.SH EXIT STATUS
.TP
.B 0
Success.
.TP
.B 1
The run had errors or wrong bytes.
.TP
.B 2
Bad usage or input; the cause is on standard error.
.SH FILES
.TP
.I {data}/doc/spindrift/
The manual, which starts at README.md, with sample settings and example programs.
.TP
.I {data}/spindrift/cc/
Every congestion program, as C and as an eBPF object. Begin your own from starter.c.
.TP
.I {data}/spindrift/spindrift.lua
The Wireshark dissector.
.TP
.I {data}/spindrift/alerts.yml
Alerting rules for Prometheus.
.SH EXAMPLES
.TP
.B spindrift loopback \-\-seconds 3 \-\-loss 0.05
Verified traffic over a link that loses one frame in twenty.
.TP
.B spindrift perf write \-\-size 8 \-\-depth 1
The round trip of a small write.
.TP
.B spindrift sim \-\-pattern incast \-\-senders 32 \-\-size 1MiB \-\-compare
Every congestion controller on the same incast.
.SH SEE ALSO
.BR fi_info (1),
.BR fabric (7)
)";

// Text that roff prints as it stands, wherever on a line it is put.
std::string roff(std::string_view text) {
    std::string escaped = text.starts_with('.') ? "\\&" : "";
    for (const char letter : text) {
        switch (letter) {
            case '\\': escaped += "\\e"; break;
            case '-': escaped += "\\-"; break;
            case '\'': escaped += "\\(aq"; break;
            case '`': escaped += "\\(ga"; break;
            case '\n': escaped += ' '; break;
            default: escaped += letter;
        }
    }
    return escaped;
}

void print_argument(const Argument& argument) {
    std::string heading;
    for (const std::string& name : argument.names) {
        heading += fmt::format("{}\\fB{}\\fR", heading.empty() ? "" : ", ", roff(name));
    }
    if (!argument.value.empty()) {
        const std::string value = fmt::format("\\fI{}\\fR", roff(argument.value));
        heading += (heading.empty() ? "" : " ") + (argument.value_optional ? '[' + value + ']' : value);
    }
    fmt::print(".TP\n{}\n{}.\n", heading, roff(argument.help));
    if (argument.repeats) fmt::print("May be repeated.\n");
    if (!argument.fallback.empty()) fmt::print("Default: {}.\n", roff(argument.fallback));
}

void print_command(const Subcommand& command) {
    fmt::print(".SS spindrift {}", roff(command.name));
    for (const Argument& positional : command.positionals) fmt::print(" \\fI{}\\fR", roff(positional.value));
    fmt::print("\n{}.\n", roff(command.summary));
    if (command.takes_settings) fmt::print("It also takes the \\fBSETTINGS\\fR below.\n");
    for (const Argument& positional : command.positionals) print_argument(positional);
    for (const Argument& flag : command.flags) print_argument(flag);
}

}  // namespace

void print_man_page(const Reference& reference, std::string_view version, std::string_view data_folder) {
    fmt::print(fmt::runtime(kOpening), fmt::arg("version", version));
    for (const Subcommand& command : reference.commands) print_command(command);

    fmt::print("{}", kSettings);
    std::string_view group;
    for (const Argument& setting : reference.settings) {
        if (setting.group != group) fmt::print(".SS {}\n", roff(setting.group));
        group = setting.group;
        print_argument(setting);
    }
    fmt::print(fmt::runtime(kClosing), fmt::arg("data", roff(data_folder)));
}

}  // namespace spindrift::apps::manual
