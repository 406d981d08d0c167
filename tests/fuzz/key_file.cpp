#include "tss/key_file.hpp"

#include "tests/fuzz/support.hpp"
#include "tss/keyring.hpp"

namespace spindrift::fuzz {

void key_file(Bytes input) {
    std::optional<tss::Domain> domain;
    read_or_refuse([&] { domain = tss::parse_key_file(input, "input"); });
    if (domain) require(tss::Keyring{*domain}.has(domain->send_with), "a file that is accepted can be used");
}

}  // namespace spindrift::fuzz
