#include "tss/keygen.hpp"

#include <sys/random.h>

#include <cerrno>
#include <system_error>

#include "base/error.hpp"

namespace spindrift::tss {
namespace {

void fill_randomly(MutableBytes out) {
    if (::getentropy(out.data(), out.size()) != 0)
        throw std::system_error{errno, std::generic_category(), "getentropy"};
}

Association make_association(Mode mode) {
    Association association;
    fill_randomly(association.key.bytes());
    if (mode == Mode::direct) fill_randomly(association.iv_mask.bytes());
    return association;
}

}  // namespace

std::uint64_t draw_secret() {
    std::uint64_t word = 0;
    fill_randomly(std::as_writable_bytes(std::span{&word, 1}));
    return word;
}

Domain make_domain(Mode mode) {
    return {.id = static_cast<std::uint32_t>(1 + draw_secret() % 0xff'ffff),
            .mode = mode,
            .associations = {make_association(mode), std::nullopt}};
}

void rotate(Domain& domain, Rotation step) {
    std::optional<Association>& idle = domain.associations[domain.send_with ^ 1];
    if (step == Rotation::add && idle) {
        throw InputError{"the file has two keys already: go on with --rotate use, or with --rotate retire"};
    }
    if (step != Rotation::add && !idle) throw InputError{"the file has only one key: begin with --rotate add"};
    switch (step) {
        case Rotation::add: idle = make_association(domain.mode); break;
        case Rotation::use: domain.send_with ^= 1; break;
        case Rotation::retire: idle.reset(); break;
    }
}

}  // namespace spindrift::tss
