#include "cc/ebpf/object.hpp"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fmt/core.h>
#include <gelf.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/error.hpp"
#include "cc/ebpf/libbpf_log.hpp"

namespace spindrift::cc::ebpf {
namespace {

static_assert(sizeof(Instruction) == sizeof(bpf_insn));

constexpr std::string_view kHookPrefix = "spindrift/";
constexpr std::size_t kMaxInstructions = 16384;

[[noreturn]] void damaged(std::string_view why) { throw InputError{"the object is damaged ({}); build it again", why}; }

[[noreturn]] void cut_short() { throw InputError{"the object is cut short; copy or build it again"}; }

template <typename T>
T read_at(Bytes bytes, std::size_t offset) {
    if (offset > bytes.size() || bytes.size() - offset < sizeof(T)) damaged("a record lies outside its section");
    T value;
    std::memcpy(&value, bytes.data() + offset, sizeof value);
    return value;
}

struct Section {
    std::size_t index;
    std::string_view name;
    GElf_Shdr header;
    Bytes bytes;
};

// libbpf applies relocations only when it loads into the kernel and does not show them, so they are read from here.
class Sections {
public:
    explicit Sections(std::span<char> file) {
        const Bytes bytes = std::as_bytes(file);
        check_header(bytes);
        elf_version(EV_CURRENT);
        elf_.reset(elf_memory(file.data(), file.size()));
        std::size_t names = 0;
        if (!elf_ || elf_getshdrstrndx(elf_.get(), &names) != 0) damaged(elf_errmsg(-1));

        for (Elf_Scn* scn = nullptr; (scn = elf_nextscn(elf_.get(), scn)) != nullptr;) {
            GElf_Shdr header{};
            const char* name = gelf_getshdr(scn, &header) ? elf_strptr(elf_.get(), names, header.sh_name) : nullptr;
            if (name == nullptr) damaged(elf_errmsg(-1));
            Section& section = all_.emplace_back(Section{elf_ndxscn(scn), name, header, {}});
            if (header.sh_type == SHT_NOBITS) continue;
            if (header.sh_offset > bytes.size() || header.sh_size > bytes.size() - header.sh_offset) cut_short();
            section.bytes = bytes.subspan(header.sh_offset, header.sh_size);
        }
    }

    const std::vector<Section>& all() const { return all_; }

    const Section* find(std::string_view name) const {
        const auto found = std::ranges::find(all_, name, &Section::name);
        return found != all_.end() ? &*found : nullptr;
    }

    const Section* at(std::size_t index) const { return index - 1 < all_.size() ? &all_[index - 1] : nullptr; }

private:
    static void check_header(Bytes file) {
        if (file.size() < SELFMAG || std::memcmp(file.data(), ELFMAG, SELFMAG) != 0) {
            throw InputError{"this is not an eBPF object; make one from C with 'spindrift cc build FILE.c'"};
        }
        if (file.size() < sizeof(Elf64_Ehdr)) cut_short();
        const auto header = read_at<Elf64_Ehdr>(file, 0);
        if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_BPF) {
            throw InputError{
                "this is not an eBPF object, but code for another processor; use 'spindrift cc build FILE.c'"};
        }
        if (header.e_shoff > file.size() || file.size() - header.e_shoff < header.e_shnum * sizeof(Elf64_Shdr))
            cut_short();
    }

    std::unique_ptr<Elf, decltype(&elf_end)> elf_{nullptr, elf_end};
    std::vector<Section> all_;
};

spindrift_cc_description read_description(const Sections& sections) {
    const Section* section = sections.find(".spindrift");
    if (section == nullptr) {
        throw InputError{"this eBPF object is not a congestion program: its source lacks SPINDRIFT_CC_PROGRAM(...)"};
    }
    const auto version = read_at<std::uint32_t>(section->bytes, 0);
    if (version > SPINDRIFT_CC_VERSION) {
        throw InputError{
            "it was built for version {} of cc.h, which is newer than this Spindrift's {}; "
            "build it again with 'spindrift cc build', or upgrade Spindrift",
            version, SPINDRIFT_CC_VERSION};
    }
    if (version == 0) damaged("it has no version");
    // An older description ends before the fields that came later.
    if (section->bytes.size() < offsetof(spindrift_cc_description, wants_csig)) damaged("its description is cut short");
    spindrift_cc_description description{};
    std::memcpy(&description, section->bytes.data(), std::min(section->bytes.size(), sizeof description));
    return description;
}

// The layout is in the kernel's btf.rst: a header, the size of a record, then a run of records for each section.
void read_lines(const Sections& sections, const btf* strings, std::string_view section_name, Hook& hook) {
    const Section* section = sections.find(".BTF.ext");
    if (section == nullptr || strings == nullptr) return;
    const auto word = [&](std::size_t offset) -> std::size_t { return read_at<std::uint32_t>(section->bytes, offset); };
    const auto text = [&](std::size_t offset) -> std::string_view {
        const char* found = btf__name_by_offset(strings, static_cast<std::uint32_t>(offset));
        return found != nullptr ? found : "";
    };

    std::size_t at = word(4) + word(16);
    const std::size_t end = at + word(20);
    if (at == end) return;
    const std::size_t record_size = std::max(word(at), sizeof(bpf_line_info));
    for (at += 4; at < end;) {
        const bool ours = text(word(at)) == section_name;
        std::size_t records = word(at + 4);
        for (at += 8; records > 0; --records, at += record_size) {
            const auto line = read_at<bpf_line_info>(section->bytes, at);
            const std::string_view file = text(line.file_name_off);
            const unsigned number = BPF_LINE_INFO_LINE_NUM(line.line_col);
            // An inlined helper's own line would say less than the line that called it.
            if (!ours || number == 0 || file.ends_with("spindrift/cc.h")) continue;
            std::string_view source = text(line.line_off);
            source.remove_prefix(std::min(source.find_first_not_of(" \t"), source.size()));
            hook.lines[line.insn_off / sizeof(Instruction)] =
                fmt::format("{}:{}: {}", file.substr(file.rfind('/') + 1), number, source);
        }
    }
}

void relocate(const Sections& sections, const Section& relocations, Object& object, Hook& hook) {
    const Section* symbols = sections.at(relocations.header.sh_link);
    if (symbols == nullptr) damaged("it has no symbols");

    for (std::size_t at = 0; at < relocations.bytes.size(); at += sizeof(Elf64_Rel)) {
        const auto relocation = read_at<Elf64_Rel>(relocations.bytes, at);
        const auto symbol = read_at<Elf64_Sym>(symbols->bytes, ELF64_R_SYM(relocation.r_info) * sizeof(Elf64_Sym));
        const std::size_t index = relocation.r_offset / sizeof(Instruction);
        if (index + 1 >= hook.instructions.size()) damaged("a relocation lies outside its hook");
        Instruction* load = &hook.instructions[index];

        if (load->opcode != (BPF_LD | BPF_IMM | BPF_DW)) {
            throw InputError{"it calls a function that is not inlined; define it with SPINDRIFT_CC_INLINE\n{}",
                             hook.where(index)};
        }
        const Section* section = sections.at(symbol.st_shndx);
        if (section == nullptr || !section->name.starts_with(".rodata")) {
            throw InputError{
                "it uses a global that is not a constant; make it const, or keep it in the hook's state\n{}",
                hook.where(index)};
        }

        const Bytes constants =
            object.constants.try_emplace(section->index, section->bytes.begin(), section->bytes.end()).first->second;
        const std::uint64_t offset = symbol.st_value + load->immediate;
        if (offset >= constants.size()) damaged("a constant lies outside its section");
        const auto address =
            reinterpret_cast<std::uintptr_t>(hook.tables.emplace_back(constants.subspan(offset)).data());
        load[0].immediate = static_cast<std::int32_t>(address);
        load[1].immediate = static_cast<std::int32_t>(address >> 32);
    }
}

void read_hook(const Sections& sections, const bpf_program* program, const btf* strings, Object& object) {
    const std::string_view section_name = bpf_program__section_name(program);
    if (!section_name.starts_with(kHookPrefix)) return;

    Hook hook{.name = std::string{section_name.substr(kHookPrefix.size())}};
    const std::size_t count = bpf_program__insn_cnt(program);
    if (count > kMaxInstructions) {
        throw InputError{"the {} hook has {} instructions, and the limit is {}", hook.name, count, kMaxInstructions};
    }
    const Section* code = sections.find(section_name);
    if (code == nullptr || code->bytes.size() != count * sizeof(Instruction))
        damaged("a hook does not fill its section");
    hook.instructions.resize(count);
    std::memcpy(hook.instructions.data(), bpf_program__insns(program), code->bytes.size());

    read_lines(sections, strings, section_name, hook);
    for (const Section& section : sections.all()) {
        if (section.header.sh_type == SHT_REL && section.header.sh_info == code->index)
            relocate(sections, section, object, hook);
    }
    object.hooks.push_back(std::move(hook));
}

}  // namespace

std::string Hook::where(std::size_t instruction) const {
    const auto after = lines.upper_bound(instruction);
    const std::string place = fmt::format("  in the {} hook, instruction {}", name, instruction);
    return after == lines.begin() ? place : fmt::format("{}\n  {}", place, std::prev(after)->second);
}

Object read_object(std::string file) {
    const Sections sections{file};
    Object object{.description = read_description(sections)};

    const LibbpfLog log;
    const std::unique_ptr<bpf_object, decltype(&bpf_object__close)> opened{
        bpf_object__open_mem(file.data(), file.size(), nullptr), bpf_object__close};
    if (!opened)
        throw InputError{"the object is damaged, or uses a name that it does not define ({})", log.last_warning()};

    for (bpf_program* program = nullptr; (program = bpf_object__next_program(opened.get(), program)) != nullptr;) {
        read_hook(sections, program, bpf_object__btf(opened.get()), object);
    }
    return object;
}

}  // namespace spindrift::cc::ebpf
