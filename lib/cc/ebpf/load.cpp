#include "cc/ebpf/load.hpp"

#include <fmt/core.h>
#include <rte_bpf.h>
#include <rte_log.h>
#include <sys/stat.h>

#include <array>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <mutex>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "cc/ebpf/object.hpp"
#include "cc/ebpf/rehearsal.hpp"

namespace spindrift::cc::ebpf {
namespace {

static_assert(sizeof(Instruction) == sizeof(ebpf_insn));

std::array<char, 4096> verifier_log{};

// What the verifier logs, and what that means.
constexpr std::array<std::pair<std::string_view, std::string_view>, 9> kExplanations{{
    {"loop at", "it loops; unroll the loop with '#pragma unroll', or take one step in each event"},
    {"memory boundary violation", "it reaches outside its state, or may; bound each index with spindrift_cc_index()"},
    {"destination is not a pointer",
     "it reaches outside its state, through something that is not a pointer into the hook's argument or a constant "
     "table"},
    {"unaligned memory access", "it reaches outside its state, or into it at an address that may be unaligned"},
    {"variable offset", "it indexes a local array with a variable; keep the array in the hook's state"},
    {"undefined value on the stack", "it reads a local variable that may have no value yet"},
    {"undefined", "it uses a value that it never set; check that every route ends in 'return SPINDRIFT_CC_OK'"},
    {"external function", "it calls a helper that Spindrift does not have; only those of cc.h exist"},
    {"invalid opcode", "it has an instruction that DPDK does not know; build it with 'spindrift cc build'"},
}};

std::string explain_refusal(const Hook& hook) {
    // The first line that names an instruction has the cause.
    const std::string_view log{verifier_log.data()};
    const std::size_t mark = log.find(" at pc:");
    const std::size_t start = mark == std::string_view::npos ? 0 : log.rfind('\n', mark) + 1;
    const std::string_view line = log.substr(start, log.find('\n', start) - start);

    std::string reason = fmt::format("the verifier refuses it ({})", line);
    for (const auto& [logged, meaning] : kExplanations) {
        if (line.find(logged) == std::string_view::npos) continue;
        reason = meaning;
        break;
    }
    if (mark == std::string_view::npos) return fmt::format("{}\n  in the {} hook", reason, hook.name);

    const std::string_view number = log.substr(std::min(log.find_first_of("0123456789", mark), log.size()));
    std::size_t instruction = 0;
    std::from_chars(number.data(), number.data() + number.size(), instruction);
    return fmt::format("{}\n{}", reason, hook.where(instruction));
}

using Word = std::uint64_t;

rte_bpf_xsym helper(const char* name, std::uint32_t arguments, Word (*function)(Word, Word, Word, Word, Word)) {
    constexpr rte_bpf_arg kNumber{.type = RTE_BPF_ARG_RAW, .size = sizeof(Word)};
    return {.name = name,
            .type = RTE_BPF_XTYPE_FUNC,
            .func = {.val = function, .nb_args = arguments, .args = {kNumber, kNumber}, .ret = kNumber}};
}

rte_bpf_xsym table(Bytes bytes) {
    return {
        .name = "constants",
        .type = RTE_BPF_XTYPE_VAR,
        .var = {.val = const_cast<std::byte*>(bytes.data()), .desc = {.type = RTE_BPF_ARG_PTR, .size = bytes.size()}}};
}

// A call's immediate is an index into these. There is no helper 0, since C cannot call through a null pointer.
std::vector<rte_bpf_xsym> symbols_for(const Hook& hook) {
    static constexpr std::byte kNoHelper{};
    std::vector<rte_bpf_xsym> symbols(3, table({&kNoHelper, 1}));
    symbols[SPINDRIFT_CC_HELPER_SQRT] =
        helper("sqrt", 1, [](Word value, Word, Word, Word, Word) { return spindrift_cc_sqrt(value); });
    symbols[SPINDRIFT_CC_HELPER_DIVIDE] =
        helper("divide", 2, [](Word dividend, Word divisor, Word, Word, Word) -> Word {
            return spindrift_cc_divide(static_cast<std::int64_t>(dividend), static_cast<std::int64_t>(divisor));
        });
    for (const Bytes bytes : hook.tables) symbols.push_back(table(bytes));
    return symbols;
}

// Verifies a hook and compiles it into `entry`, which lasts as long as the result. Needs no EAL.
// The verifier's time has no useful bound, so try it under rehearse() first.
template <typename Context>
std::shared_ptr<rte_bpf> compile(const Hook& hook, std::uint64_t (*&entry)(Context*)) {
    std::vector<ebpf_insn> instructions(hook.instructions.size());
    std::memcpy(instructions.data(), hook.instructions.data(), instructions.size() * sizeof(ebpf_insn));
    const std::vector<rte_bpf_xsym> symbols = symbols_for(hook);
    const rte_bpf_prm request{
        .ins = instructions.data(),
        .nb_ins = static_cast<std::uint32_t>(instructions.size()),
        .xsym = symbols.data(),
        .nb_xsym = static_cast<std::uint32_t>(symbols.size()),
        .prog_arg = {.type = RTE_BPF_ARG_PTR, .size = sizeof(Context)},
    };

    rte_bpf* loaded = rte_bpf_load(&request);
    if (loaded == nullptr) throw InputError{explain_refusal(hook)};
    std::shared_ptr<rte_bpf> mapping{loaded, rte_bpf_destroy};
    rte_bpf_jit jit{};
    if (rte_bpf_get_jit(loaded, &jit) != 0 || jit.func == nullptr) {
        throw InputError{"DPDK cannot compile eBPF here: it needs x86-64 or arm64, and leave to map executable memory"};
    }
    entry = reinterpret_cast<std::uint64_t (*)(Context*)>(jit.func);
    return mapping;
}

// Lets compile() give the verifier's reasons. It takes DPDK's log for good, so it is for a rehearsal only.
void capture_verifier_log() {
    rte_openlog_stream(fmemopen(verifier_log.data(), verifier_log.size() - 1, "w"));
    rte_log_set_global_level(RTE_LOG_ERR);
    rte_log_set_level_pattern("*bpf", RTE_LOG_ERR);
}

void check_file(const std::string& path) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) throw InputError{std::strerror(errno)};
    if (!S_ISREG(status.st_mode)) throw InputError{"this is not an eBPF object, nor any regular file"};
    if (static_cast<std::size_t>(status.st_size) > kMaxObjectBytes) {
        throw InputError{"this is not an eBPF object that Spindrift can load: it is over {}",
                         format_size(kMaxObjectBytes)};
    }
}

Program make_program(const std::string& path, const std::string& file) {
    const auto loaded = std::make_shared<Object>(read_object(file));
    Program program = describe(path, loaded->description);
    for (const Hook& hook : loaded->hooks) {
        if (hook.name == "sender") {
            loaded->code.push_back(compile(hook, program.sender));
        } else if (hook.name == "receiver") {
            loaded->code.push_back(compile(hook, program.receiver));
        } else if (hook.name == "path") {
            loaded->code.push_back(compile(hook, program.path));
        } else {
            throw InputError{"it has a hook '{}', which cc.h does not know", hook.name};
        }
    }

    if (program.path == nullptr && program.sender == nullptr) {
        throw InputError{
            "it needs a SPINDRIFT_CC_SENDER hook to be a controller, or a SPINDRIFT_CC_PATH hook to be a path policy"};
    }
    if (program.path != nullptr && loaded->hooks.size() > 1) {
        throw InputError{"it is both a controller and a path policy; put each in a file of its own"};
    }
    program.code = loaded;
    return program;
}

}  // namespace

ProgramPtr load(const std::string& path, std::chrono::milliseconds limit) try {
    check_file(path);
    const std::string file = read_file(path, kMaxObjectBytes);

    static std::mutex one_at_a_time;
    const std::scoped_lock lock{one_at_a_time};
    const auto trial = [&] {
        capture_verifier_log();
        make_program(path, file);
    };
    const Rehearsal rehearsal = rehearse(trial, limit);
    switch (rehearsal.end) {
        case Rehearsal::End::returned: break;
        case Rehearsal::End::threw: throw InputError{rehearsal.error.data()};
        case Rehearsal::End::crashed:
            throw InputError{"the object is damaged (reading it crashed libbpf or the verifier); build it again"};
        case Rehearsal::End::out_of_time:
            throw InputError{
                "verifying it takes over {}. Each 'if' in a row doubles that time: use spindrift_cc_min(), "
                "_max() and _select(), which have no branch, or return early",
                format_duration(limit)};
    }
    // The same bytes are now known to be quick and harmless to work on.
    return std::make_shared<const Program>(make_program(path, file));
} catch (const InputError& error) {
    throw InputError{"{}: {}", path, error.what()};
}

}  // namespace spindrift::cc::ebpf
