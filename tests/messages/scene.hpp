#pragma once

#include <gtest/gtest.h>

#include "tests/engine/network.hpp"

namespace spindrift::test {

constexpr std::size_t kLarge = SPINDRIFT_EAGER_LIMIT + 1;

inline spindrift_op message(Buffer& bytes, unsigned flags = 0, std::uint64_t tag = 0) {
    return {.verb = SPINDRIFT_MESSAGE_SEND,
            .flags = static_cast<std::uint16_t>(flags),
            .buffer = bytes.data(),
            .length = bytes.size(),
            .tag = tag};
}

inline spindrift_op receive(Buffer& bytes, unsigned flags = 0, std::uint64_t tag = 0, std::uint64_t ignore = 0) {
    spindrift_op operation = message(bytes, flags, tag);
    operation.verb = SPINDRIFT_MESSAGE_RECEIVE;
    operation.ignore = ignore;
    return operation;
}

inline spindrift_op with_context(spindrift_op operation, std::uint64_t context) {
    operation.context = context;
    return operation;
}

// Host 1 receives, and names host 0 wherever a source is asked for.
struct Scene : Network {
    using Network::Network;

    void expect(const spindrift_op& operation) { post(operation, 1, 0); }
    spindrift_completion take(const spindrift_op& operation) {
        expect(operation);
        return await(1);
    }
};

}  // namespace spindrift::test
