#pragma once

#include "wire/unified.hpp"

// What Spindrift puts in the extension of a Unified Local message. These layouts are its own, and each is told by its
// size and by the message that has it.
namespace spindrift::wire {

namespace extension_field {
inline constexpr Field<std::uint32_t, 0> kJobId{ses_field::kJobId.name};
inline constexpr Field<std::uint16_t, 4> kSourceEndpoint{ses_field::kInitiator.name};
inline constexpr Field<std::uint16_t, 6> kTargetEndpoint{ses_field::kPidOnFep.name};
inline constexpr Field<std::uint64_t, 8> kNonce{"ses.nonce"};
inline constexpr Field<std::uint64_t, 0> kCookie{"ses.cookie"};
inline constexpr Field<std::uint64_t, 8> kKey{ses_field::kMatchBits.name};
inline constexpr Field<std::uint32_t, 0> kRest{"ses.rest"};
inline constexpr Field<std::uint32_t, 0> kWholeLength{ses_field::kRequestLength.name};
inline constexpr Field<std::uint16_t, 4, 4, 12> kSourceQueue{"ses.source_queue"};
inline constexpr Field<std::uint16_t, 6, 4, 12> kTargetQueue{ses_field::kResourceIndex.name};
inline constexpr Field<std::uint64_t, 8> kValue{ses_field::kHeaderData.name};
}  // namespace extension_field

// Of the no-op that opens a connection: what the short headers have no room for.
struct Hello {
    static constexpr std::uint8_t kEhl = 3;
    static constexpr std::uint32_t kHasLives = 1 << 24;  // in `job_id`: see opening.hpp. The sender's ends the nonce.
    std::uint32_t job_id;
    std::uint16_t source_endpoint;
    std::uint16_t target_endpoint;
    std::uint64_t nonce;

    static Hello at(const std::byte* from) {
        using namespace extension_field;
        return {kJobId.read(from), kSourceEndpoint.read(from), kTargetEndpoint.read(from), kNonce.read(from)};
    }
};

// Of the response to that. Each end proves with the other's random number that it is no recording.
struct Welcome {
    static constexpr std::uint8_t kEhl = 3;
    std::uint64_t cookie;
    std::uint64_t nonce;

    static Welcome at(const std::byte* from) {
        return {extension_field::kCookie.read(from), extension_field::kNonce.read(from)};
    }
};

// Of any other no-op: from now on, addresses in this direction are offsets into that region.
struct Selection {
    static constexpr std::uint8_t kEhl = 3;
    std::uint64_t cookie;
    std::uint64_t key;

    static Selection at(const std::byte* from) {
        return {extension_field::kCookie.read(from), extension_field::kKey.read(from)};
    }
};

// Of a write or a read that is a part of a larger one.
struct Part {
    static constexpr std::uint8_t kEhl = 1;
    std::uint32_t rest;  // bytes that follow this part's

    static Part at(const std::byte* from) { return {extension_field::kRest.read(from)}; }
};

// Of a write, or the last part of one, that its target is to hear of.
struct Notice {
    static constexpr std::uint8_t kEhl = 3;
    std::uint32_t whole_length;
    std::uint64_t value;
    std::uint16_t source_queue;
    std::uint16_t target_queue;

    static Notice at(const std::byte* from) {
        using namespace extension_field;
        return {kWholeLength.read(from), kValue.read(from), kSourceQueue.read(from), kTargetQueue.read(from)};
    }
};

inline bool has_notice(const PackedRequest& request) {
    return request.opcode == Opcode::write && request.ehl == Notice::kEhl;
}

inline std::byte* write(std::byte* at, const Hello& h) {
    using namespace extension_field;
    store_word(at, kJobId(h.job_id), kSourceEndpoint(h.source_endpoint), kTargetEndpoint(h.target_endpoint));
    store_word(at, kNonce(h.nonce));
    return at + extension_size(Hello::kEhl);
}

inline std::byte* write(std::byte* at, const Welcome& h) {
    store_word(at, extension_field::kCookie(h.cookie));
    store_word(at, extension_field::kNonce(h.nonce));
    return at + extension_size(Welcome::kEhl);
}

inline std::byte* write(std::byte* at, const Selection& h) {
    store_word(at, extension_field::kCookie(h.cookie));
    store_word(at, extension_field::kKey(h.key));
    return at + extension_size(Selection::kEhl);
}

inline std::byte* write(std::byte* at, const Part& h) {
    store_word(at, extension_field::kRest(h.rest));
    return at + extension_size(Part::kEhl);
}

inline std::byte* write(std::byte* at, const Notice& h) {
    using namespace extension_field;
    store_word(at, kWholeLength(h.whole_length), kSourceQueue(h.source_queue), kTargetQueue(h.target_queue));
    store_word(at, kValue(h.value));
    return at + extension_size(Notice::kEhl);
}

}  // namespace spindrift::wire
