#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace spindrift {

// The one list of an endpoint's counters. The names are keys in JSON output, so they stay.
#define SPINDRIFT_COUNTERS(X)                                                                        \
    X(tx_packets, "Frames sent")                                                                     \
    X(tx_bytes, "Bytes of whole frames sent")                                                        \
    X(rx_packets, "Frames received, dropped ones included")                                          \
    X(rx_bytes, "Bytes of whole frames received")                                                    \
    X(retransmits, "Packets retransmitted")                                                          \
    X(spurious_retransmits, "Retransmissions whose original then arrived")                           \
    X(timeouts, "Packets resent because their timer ran out")                                        \
    X(probes, "Tail loss probes sent")                                                               \
    X(acks_sent, "ACKs sent")                                                                        \
    X(acks_received, "ACKs received")                                                                \
    X(nacks_sent, "NACKs sent")                                                                      \
    X(nacks_received, "NACKs received")                                                              \
    X(marks_received, "Packets that arrived with an ECN mark")                                       \
    X(marks_echoed, "ACKs that reported a mark on one of our packets")                               \
    X(trims_received, "Packets that arrived trimmed")                                                \
    X(trims_echoed, "NACKs that reported one of our packets as trimmed")                             \
    X(duplicates, "Packets that had arrived before")                                                 \
    X(cnps_sent, "CNPs sent")                                                                        \
    X(cnps_received, "CNPs accepted")                                                                \
    X(credits_sent, "Credit packets sent")                                                           \
    X(credits_received, "Credit packets received")                                                   \
    X(connections_opened, "Connections (PDCs) opened by either end")                                 \
    X(connections_closed, "Connections (PDCs) closed normally")                                      \
    X(connections_failed, "Connections (PDCs) ended by a timeout, a restart or an error")            \
    X(requests_refused, "Packets answered with an error: a bad key, range, right or job")            \
    X(sends_retried, "Sends and notified writes retried because the target was not ready")           \
    X(messages_unexpected, "Messages that arrived before a receive for them")                        \
    X(messages_deferred, "Messages kept as a header alone, because unexpected-memory is used up")    \
    X(messages_pushed_back, "Messages NACKed because there is no room even for a header")            \
    X(rendezvous_sent, "Messages sent as a header, for the receiver to read")                        \
    X(drop_out_of_order, "Dropped and NACKed: ahead of a gap on an ordered connection")              \
    X(local_packets_sent, "Unified Local request packets sent, resends included")                    \
    X(local_messages_sent, "Writes, reads and atomics, or parts of them, in those packets")          \
    X(local_packets_received, "Unified Local request packets executed")                              \
    X(acks_piggybacked, "ACKs carried in a Unified Local request")                                   \
    X(csig_reflected, "ACKs that carried a congestion signal back")                                  \
    X(starts_offered, "SYN packets told to use a new start PSN, to prevent replay")                  \
    X(marks_without_delay, "Marks echoed on packets that met no queueing delay")                     \
    X(rtt_samples_floored, "RTT samples no longer than the peer's service time")                     \
    X(requests_throttled, "Packets NACKed because their source has tried many bad keys")             \
    X(program_faults, "Congestion programs replaced by the default after a fault or a stall")        \
    X(drop_foreign, "Dropped: not UET")                                                              \
    X(drop_other_address, "Dropped: for another IP address")                                         \
    X(drop_truncated, "Dropped: shorter than its headers claim")                                     \
    X(drop_malformed, "Dropped: a header is invalid")                                                \
    X(drop_crc, "Dropped: the CRC is wrong")                                                         \
    X(drop_bad_tag, "Dropped: the TSS tag is wrong")                                                 \
    X(drop_unknown_key, "Dropped: encrypted for another secure domain, or with a retired key")       \
    X(drop_cleartext, "Dropped: not encrypted, and this end has a key")                              \
    X(drop_encrypted, "Dropped: encrypted, and this end has no key")                                 \
    X(drop_replayed, "Dropped: encrypted before its connection began, or by another sender")         \
    X(drop_domain_stopped, "Dropped: max-bad-tags has stopped the secure domain")                    \
    X(drop_not_allowed, "Dropped: its source is not in allow-peers")                                 \
    X(drop_unsupported, "Dropped: valid UET of a kind that Spindrift does not serve")                \
    X(drop_no_connection, "Dropped: it matches no connection")                                       \
    X(drop_out_of_window, "Dropped: its PSN is outside the window")                                  \
    X(drop_stale_feedback, "Dropped: an ACK or NACK for no outstanding packet")                      \
    X(drop_no_resource, "Dropped or NACKed: a pool or a peer's share of it is used up")              \
    X(drop_cnp_no_connection, "CNP refused: it matches no connection to its sender")                 \
    X(drop_cnp_psn, "CNP refused: its PSN was not sent recently, or is not after the last accepted") \
    X(drop_cnp_tag, "CNP refused: its tag is wrong")                                                 \
    X(drop_cnp_interval, "CNP refused: too soon after the last accepted")                            \
    X(replies_suppressed, "Replies withheld by the rate limit or a full queue")                      \
    X(operations_completed, "Operations that have ended, with success or not")                       \
    X(operations_failed, "Those of them that failed or were cancelled")                              \
    X(shared_memory_tx_packets, "Frames sent through shared memory; tx_packets counts them too")     \
    X(shared_memory_rx_packets, "Frames received through shared memory; rx_packets counts them too") \
    X(drop_ring_full, "Dropped: the peer's ring in shared memory had no room")                       \
    X(payload_mtu_lowered, "Times that a peer or its path has made packets smaller")                 \
    X(fragments_sent, "Parts of packets that were cut before their path was known to be narrow")     \
    X(rudi_requests, "RUDI requests answered, copies included")                                      \
    X(drop_datagram, "Dropped: a datagram that found no receive")                                    \
    X(sync_groups_sent, "Synchronised groups begun")                                                 \
    X(sync_groups_dropped, "Synchronised groups of peers that never ended")                          \
    X(packets_held, "Packets kept aside until those before them had arrived")

struct Counters {
#define SPINDRIFT_FIELD(name, meaning) std::uint64_t name = 0;
    SPINDRIFT_COUNTERS(SPINDRIFT_FIELD)
#undef SPINDRIFT_FIELD
};

template <typename Set>
struct CounterOf {
    std::string_view name;
    std::string_view meaning;
    std::uint64_t Set::*field;
};
using CounterInfo = CounterOf<Counters>;

inline constexpr std::array<CounterInfo, sizeof(Counters) / sizeof(std::uint64_t)> kCounters{{
#define SPINDRIFT_INFO(name, meaning) {#name, meaning, &Counters::name},
    SPINDRIFT_COUNTERS(SPINDRIFT_INFO)
#undef SPINDRIFT_INFO
}};

}  // namespace spindrift
