#pragma once

#include <map>

#include "options.hpp"

namespace strict {

// Seals and opens packets. Each `packet` runs from the IPv4 source address on.
class Tss {
public:
    explicit Tss(const Domain& domain) : domain_(domain) {}

    size_t overhead() const;
    // Appends the TSS header, the ciphertext and the ICV to addresses and entropy header.
    void seal(Bytes& packet, View plaintext);
    // Returns why the packet is dropped, or nothing.
    std::string open(View packet, Bytes& plaintext);

private:
    Domain domain_;
    uint64_t counter_ = 0;
    int bad_icvs_ = 0;
    // The ICV seen under each source id and TSC. A copy repeats it; another packet with the same IV does not.
    std::map<std::pair<uint32_t, uint64_t>, uint64_t> icvs_;
};

}  // namespace strict
