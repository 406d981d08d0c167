#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "spindrift/cc.h"

namespace spindrift::cc::ebpf {

// libbpf and DPDK each declare this layout, in headers that cannot be included together.
struct Instruction {
    std::uint8_t opcode;
    std::uint8_t registers;
    std::int16_t offset;
    std::int32_t immediate;
};

// The code of one hook.
struct Hook {
    std::string name;  // "sender", "receiver" or "path"
    std::vector<Instruction> instructions;
    std::vector<Bytes> tables;                 // from each address that the code loads to the end of its section
    std::map<std::size_t, std::string> lines;  // "FILE:LINE: source", by the first instruction of each

    // "the sender hook, instruction 12", and its source line if the object says which.
    std::string where(std::size_t instruction) const;
};

// What a file holds. The hooks already have the addresses of their constants, so it must outlive their code.
struct Object {
    spindrift_cc_description description{};
    std::vector<Hook> hooks;
    std::map<std::size_t, std::vector<std::byte>> constants;  // by section
    std::vector<std::shared_ptr<void>> code;                  // of the hooks, once they are compiled
};

// Throws InputError. Not thread-safe: libbpf has one log for the whole process, which this borrows.
Object read_object(std::string file);

}  // namespace spindrift::cc::ebpf
