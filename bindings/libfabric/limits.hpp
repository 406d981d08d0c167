// What the provider offers. docs/mpi.md has the same as a table.
#pragma once

#include <rdma/fabric.h>

#include <cstdint>

#include "spindrift/messages.h"

namespace spindrift::libfabric {

inline constexpr std::uint64_t kMessageCaps = FI_MSG | FI_TAGGED;
inline constexpr std::uint64_t kMemoryCaps = FI_RMA | FI_ATOMIC;
inline constexpr std::uint64_t kTransferCaps = kMessageCaps | kMemoryCaps | FI_COLLECTIVE;
inline constexpr std::uint64_t kMessageDirections = FI_SEND | FI_RECV;
inline constexpr std::uint64_t kMemoryDirections = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
inline constexpr std::uint64_t kDomainCaps = FI_LOCAL_COMM | FI_REMOTE_COMM;
inline constexpr std::uint64_t kTransmitCaps = kTransferCaps | FI_SEND | FI_READ | FI_WRITE | FI_FENCE;
inline constexpr std::uint64_t kReceiveCaps = kTransferCaps | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE |
                                              FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE | FI_RMA_EVENT;
inline constexpr std::uint64_t kCaps = kTransmitCaps | kReceiveCaps | kDomainCaps;
inline constexpr std::uint64_t kDatagramCaps = FI_MSG | kMessageDirections | FI_SOURCE | kDomainCaps;

inline constexpr std::uint64_t kDatagramFlags = FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE;
inline constexpr std::uint64_t kTransmitFlags = kDatagramFlags | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;
inline constexpr std::uint64_t kReceiveFlags = FI_COMPLETION | FI_MULTI_RECV;

// What is ordered gives up spraying, so these hold only for an endpoint that asks for them.
inline constexpr std::uint64_t kWriteOrders = FI_ORDER_WAW | FI_ORDER_WAS | FI_ORDER_SAW | FI_ORDER_RMA_WAW;
inline constexpr std::uint64_t kAtomicReadOrders = FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR;
inline constexpr std::uint64_t kAtomicOrders = kAtomicReadOrders | FI_ORDER_ATOMIC_WAW;

inline constexpr std::size_t kLargestTransfer = UINT32_MAX;
// The least of UET's packet sizes, since the port is not open yet when a program asks.
inline constexpr std::size_t kLargestDatagram = 1024;
inline constexpr std::size_t kMostPieces = 4;     // of a vector, here or at the target
inline constexpr std::size_t kQueueDepth = 8192;  // each way
inline constexpr std::size_t kMostEndpoints = 1024;
inline constexpr std::size_t kMostCounters = 2048;
inline constexpr std::size_t kMostRegions = 16383;  // the default of max-regions, less the one that shows our life
inline constexpr std::size_t kKeyBytes = 6;

// Libfabric 2 warns of these by name, and programs still pass them.
inline constexpr int kBasicRegistration = 1 << 0;                  // FI_MR_BASIC
inline constexpr int kScalableRegistration = 1 << 1;               // FI_MR_SCALABLE
inline constexpr std::uint64_t kReportRegistrations = 1ULL << 59;  // FI_REG_MR

// Spindrift has no key zero, which is the one that programs choose most. So its keys are libfabric's, with bits
// flipped.
constexpr std::uint64_t flip_key(std::uint64_t key) { return key ^ 0xffff'ffff'ffff; }

constexpr std::uint8_t traffic_class_of(std::uint32_t label) {
    switch (label) {
        case FI_TC_LOW_LATENCY: return 1;
        case FI_TC_DEDICATED_ACCESS: return 2;
        case FI_TC_NETWORK_CTRL: return 3;
        default: return 0;
    }
}

// A kind of transfer that names no direction stands for all of them.
constexpr std::uint64_t with_directions(std::uint64_t caps) {
    if ((caps & (kMessageCaps | FI_COLLECTIVE)) != 0 && (caps & kMessageDirections) == 0) caps |= kMessageDirections;
    if ((caps & kMemoryCaps) != 0 && (caps & kMemoryDirections) == 0) caps |= kMemoryDirections;
    return caps;
}

}  // namespace spindrift::libfabric
