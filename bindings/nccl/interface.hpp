// The binary interface of NCCL's network plug-ins, in versions 8 to 12. Only the layouts and the numbers are NCCL's.
#pragma once

#include <cstddef>
#include <cstdint>

namespace spindrift::nccl {

enum class Result : int { success = 0, system_error = 2, invalid_usage = 5, remote_error = 6 };

inline constexpr std::size_t kHandleBytes = 128;
inline constexpr int kRequestsAtOnce = 32;  // on a receiving connection; a sending one takes as many full groups
inline constexpr int kHostMemory = 1;
inline constexpr int kUndefined = -1;

enum class LogLevel : int { warning = 2, info = 3 };
inline constexpr unsigned long kLogInit = 1;
inline constexpr unsigned long kLogNet = 16;
using Logger = void (*)(LogLevel level, unsigned long subsystems, const char* file, int line, const char* format, ...);

struct Config {
    int traffic_class;
};

// A member that a version lacks takes no room. Absent members of one type would each need an address, hence `kWhich`.
template <int kWhich>
struct Absent {
    Absent() = default;
    constexpr Absent(const auto& /*value*/) {}
};
template <bool kPresent, typename Member, int kWhich>
struct Choice {
    using Type = Member;
};
template <typename Member, int kWhich>
struct Choice<false, Member, kWhich> {
    using Type = Absent<kWhich>;
};
#define SINCE(version, ...) [[no_unique_address]] typename Choice<(kVersion >= (version)), __VA_ARGS__, __LINE__>::Type

template <int kMost>
struct FusedDevices {
    int count;
    int devices[kMost];
};

template <int kVersion>
struct Properties {
    const char* name;
    const char* pci_path;
    std::uint64_t guid;
    int kinds_of_memory;
    int registers_globally;
    SINCE(9, int) forces_flush;
    int megabits_per_second;
    int port;
    float latency_us;
    int most_connections;
    int most_grouped_receives;
    int offload_type;
    int offload_version;
    SINCE(9, FusedDevices<kVersion >= 12 ? 8 : 4>) fused;
    SINCE(9, std::size_t) most_point_to_point_bytes;
    SINCE(9, std::size_t) most_collective_bytes;
    SINCE(11, int) most_in_multi_request;
    SINCE(12, std::int16_t) rail;
    SINCE(12, std::int16_t) plane;
};

// The functions whose arguments have changed.
template <int kVersion>
struct Signatures {
    using Size = std::size_t;
    using Init = Result(void** context, std::uint64_t communicator, Config* config, Logger logger, void* profiler);
    using Listen = Result(void* context, int device, void* handle, void** listener);
    using Connect = Result(void* context, int device, void* handle, void** sender, void** offload);
    using Send = Result(void* sender, void* data, Size size, int tag, void* memory, void* profile, void** request);
    using Receive = Result(void* receiver, int count, void** data, Size* sizes, int* tags, void** memories,
                           void** profiles, void** request);
};

template <>
struct Signatures<10> : Signatures<11> {
    using Init = Result(Logger logger, void* profiler);
    using Listen = Result(int device, void* handle, void** listener);
    using Connect = Result(int device, Config* config, void* handle, void** sender, void** offload);
};

template <typename SizeType>
struct EarlySignatures : Signatures<10> {
    using Size = SizeType;
    using Init = Result(Logger logger);
    using Connect = Result(int device, void* handle, void** sender, void** offload);
    using Send = Result(void* sender, void* data, Size size, int tag, void* memory, void** request);
    using Receive = Result(void* receiver, int count, void** data, Size* sizes, int* tags, void** memories,
                           void** request);
};

template <>
struct Signatures<9> : EarlySignatures<std::size_t> {};
template <>
struct Signatures<8> : EarlySignatures<int> {};

// What NCCL finds as ncclNetPlugin_vN. The members of type void* are functions that a plug-in may leave out.
template <int kVersion>
struct Table {
    const char* name;
    typename Signatures<kVersion>::Init* init;
    Result (*devices)(int* count);
    Result (*properties)(int device, Properties<kVersion>* properties);
    typename Signatures<kVersion>::Listen* listen;
    typename Signatures<kVersion>::Connect* connect;
    Result (*accept)(void* listener, void** receiver, void** offload);
    Result (*register_memory)(void* connection, void* data, std::size_t size, int kind, void** memory);
    void* register_dma_buffer;
    Result (*deregister_memory)(void* connection, void* memory);
    typename Signatures<kVersion>::Send* send;
    typename Signatures<kVersion>::Receive* receive;
    Result (*flush)(void* receiver, int count, void** data, int* sizes, void** memories, void** request);
    Result (*test)(void* request, int* done, int* sizes);
    Result (*close_sender)(void* sender);
    Result (*close_receiver)(void* receiver);
    Result (*close_listener)(void* listener);
    void* memory_for_device;
    void* consumed_by_device;
    SINCE(9, void*) fuse_devices;
    SINCE(11, Result (*)(void* context)) finalize;
    SINCE(11, void*) set_attributes;
};

#undef SINCE

static_assert(sizeof(Properties<8>) == 64 && sizeof(Properties<9>) == 104 && sizeof(Properties<10>) == 104 &&
              sizeof(Properties<11>) == 112 && sizeof(Properties<12>) == 128);
static_assert(sizeof(Table<8>) == 152 && sizeof(Table<10>) == 160 && sizeof(Table<12>) == 176);

}  // namespace spindrift::nccl
