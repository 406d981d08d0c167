#pragma once

#include "local/pod.hpp"

// The peer's messages: carrying them out, and writing their responses.
namespace spindrift::local {

using Requests = wire::Packed<wire::PackedRequest>;

// Gives the responses, or null if all is a plain success. The caller has made sure of room for them.
Answers* execute(Pod& pod, Pdc& pdc, const Requests& requests, Time now);
struct Responses {
    std::byte* end;
    std::uint32_t user_bytes;
};
Responses write_responses(const Pod& pod, const Answers& answers, std::byte* at);

}  // namespace spindrift::local
