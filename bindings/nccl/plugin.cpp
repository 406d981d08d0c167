// The tables that NCCL loads. They check its arguments, and turn failures into its results and its log.
#include <algorithm>
#include <atomic>
#include <climits>

#include "network.hpp"

namespace spindrift::nccl {
namespace {

constexpr const char* kName = "spindrift";
constexpr std::size_t kMostBytes = 1 << 30;  // test() reports sizes as int

std::atomic<Logger> logger{nullptr};

void log(LogLevel level, const char* text) {
    if (const Logger write = logger) write(level, kLogInit | kLogNet, __FILE__, __LINE__, "NET/Spindrift: %s", text);
}

// Makes a function of the table from one that throws.
template <auto kFunction, typename... Arguments>
Result entry(Arguments... arguments) {
    try {
        kFunction(arguments...);
        return Result::success;
    } catch (const Failure& failure) {
        log(LogLevel::warning, failure.what());
        return failure.result;
    } catch (const std::exception& error) {
        log(LogLevel::warning, error.what());
        return Result::system_error;
    }
}

std::uint8_t traffic_class_in(const Config* config) {
    if (config == nullptr || config->traffic_class == kUndefined) return 0;
    if (config->traffic_class < 0 || config->traffic_class >= SPINDRIFT_TRAFFIC_CLASSES)
        throw Failure{Result::invalid_usage, "the traffic classes are 0 to 3, not {}", config->traffic_class};
    return static_cast<std::uint8_t>(config->traffic_class);
}

void require_device(int device) {
    if (device != 0) throw Failure{Result::invalid_usage, "there is only device 0, and no device {}", device};
}

// One for each communicator, or before version 11 one for the process.
struct Context {
    explicit Context(const Config* config) : traffic_class{traffic_class_in(config)}, network{Network::join()} {
        log(LogLevel::info, Network::facts().description.c_str());
    }
    Context(const Context&) = delete;
    ~Context() { network.leave(); }

    const std::uint8_t traffic_class;
    Network& network;
};

Context& context_of_process() {
    static Context context{nullptr};
    return context;
}

Connection& connection_at(void* pointer) { return *static_cast<Connection*>(pointer); }

void init(void** context, std::uint64_t /*communicator*/, Config* config, Logger given, void* /*profiler*/) {
    logger = given;
    *context = new Context{config};
}

void finalize(void* context) { delete static_cast<Context*>(context); }

void devices(int* count) { *count = 1; }

template <int kVersion>
void properties(int device, Properties<kVersion>* result) {
    require_device(device);
    const Network::Facts facts = Network::facts();
    *result = {.name = kName,
               .kinds_of_memory = kHostMemory,
               .megabits_per_second = static_cast<int>(facts.link_gbps * 1000),
               .latency_us = static_cast<float>(facts.base_rtt_ns) / 2000,
               .most_connections = 65536,
               .most_grouped_receives = kMostGrouped,
               .fused = {1},
               .most_point_to_point_bytes = kMostBytes,
               .most_collective_bytes = kMostBytes,
               .most_in_multi_request = 1,
               .rail = kUndefined,
               .plane = kUndefined};
}

void listen(void* context, int device, void* handle, void** listener) {
    require_device(device);
    *listener = static_cast<Context*>(context)->network.listen(handle);
}

void connect_in(Network& network, std::uint8_t traffic_class, int device, void* handle, void** sender) {
    *sender = nullptr;
    require_device(device);
    *sender = network.connect(handle, traffic_class);
}

void connect(void* pointer, int device, void* handle, void** sender, void** /*offload*/) {
    const Context& context = *static_cast<Context*>(pointer);
    connect_in(context.network, context.traffic_class, device, handle, sender);
}

void accept(void* pointer, void** receiver, void** /*offload*/) {
    Listener& listener = *static_cast<Listener*>(pointer);
    *receiver = listener.network.accept(listener);
}

// Spindrift needs no registration. The number only tells which requests a deregistration concerns.
void register_memory(void* /*connection*/, void* /*data*/, std::size_t /*size*/, int kind, void** memory) {
    if (kind != kHostMemory) throw Failure{Result::invalid_usage, "only host memory can be registered"};
    static std::atomic<std::uintptr_t> last{0};
    *memory = reinterpret_cast<void*>(++last);
}

void deregister_memory(void* connection, void* memory) {
    connection_at(connection).network.release(connection_at(connection), memory);
}

template <typename Size>
void send(void* sender, void* data, Size size, int tag, void* memory, void* /*profile*/, void** request) {
    *request = nullptr;
    const Buffer buffer{data, static_cast<std::uint64_t>(size), tag, memory};
    if (buffer.size > INT_MAX) throw Failure{Result::invalid_usage, "a send has 0 to 2^31 - 1 bytes, not {}", size};
    *request = connection_at(sender).network.start(connection_at(sender), {&buffer, 1});
}

template <typename Size>
void receive(void* receiver, int count, void** data, Size* sizes, int* tags, void** memories, void** /*profiles*/,
             void** request) {
    *request = nullptr;
    if (count < 1 || count > kMostGrouped)
        throw Failure{Result::invalid_usage, "a receive has 1 to {} buffers, not {}", kMostGrouped, count};
    std::array<Buffer, kMostGrouped> buffers;
    for (int index = 0; index < count; ++index) {
        const auto size = static_cast<std::uint64_t>(std::clamp<Size>(sizes[index], 0, INT_MAX));
        buffers[index] = {data[index], size, tags[index], memories != nullptr ? memories[index] : nullptr};
    }
    *request = connection_at(receiver).network.start(connection_at(receiver), std::span{buffers}.first(count));
}

// Host memory needs none.
void flush(void* /*receiver*/, int /*count*/, void** /*data*/, int* /*sizes*/, void** /*memories*/, void** request) {
    *request = nullptr;
}

void test(void* pointer, int* done, int* sizes) {
    Request& request = *static_cast<Request*>(pointer);
    *done = 0;
    *done = request.connection->network.test(request, sizes) ? 1 : 0;
}

void close_connection(void* connection) {
    if (connection != nullptr) connection_at(connection).network.close(connection_at(connection));
}

void close_listener(void* pointer) {
    if (auto* const listener = static_cast<Listener*>(pointer)) listener->network.close(*listener);
}

namespace v10 {

void init(Logger given, void* /*profiler*/) {
    logger = given;
    context_of_process();
}
void listen(int device, void* handle, void** listener) {
    nccl::listen(&context_of_process(), device, handle, listener);
}
void connect(int device, Config* config, void* handle, void** sender, void** /*offload*/) {
    connect_in(context_of_process().network, traffic_class_in(config), device, handle, sender);
}

}  // namespace v10

namespace v8 {

void init(Logger given) { v10::init(given, nullptr); }
void connect(int device, void* handle, void** sender, void** offload) {
    v10::connect(device, nullptr, handle, sender, offload);
}
template <typename Size>
void send(void* sender, void* data, Size size, int tag, void* memory, void** request) {
    nccl::send(sender, data, size, tag, memory, nullptr, request);
}
template <typename Size>
void receive(void* receiver, int count, void** data, Size* sizes, int* tags, void** memories, void** request) {
    nccl::receive(receiver, count, data, sizes, tags, memories, nullptr, request);
}

}  // namespace v8

template <int kVersion>
constexpr Table<kVersion> table() {
    using Size = typename Signatures<kVersion>::Size;
    Table<kVersion> result{.name = kName,
                           .devices = entry<devices>,
                           .properties = entry<properties<kVersion>>,
                           .accept = entry<accept>,
                           .register_memory = entry<register_memory>,
                           .deregister_memory = entry<deregister_memory>,
                           .flush = entry<flush>,
                           .test = entry<test>,
                           .close_sender = entry<close_connection>,
                           .close_receiver = entry<close_connection>,
                           .close_listener = entry<close_listener>};
    if constexpr (kVersion >= 11) {
        result.init = entry<init>;
        result.listen = entry<listen>;
        result.connect = entry<connect>;
        result.finalize = entry<finalize>;
    } else if constexpr (kVersion == 10) {
        result.init = entry<v10::init>;
        result.listen = entry<v10::listen>;
        result.connect = entry<v10::connect>;
    } else {
        result.init = entry<v8::init>;
        result.listen = entry<v10::listen>;
        result.connect = entry<v8::connect>;
    }
    if constexpr (kVersion >= 10) {
        result.send = entry<send<Size>>;
        result.receive = entry<receive<Size>>;
    } else {
        result.send = entry<v8::send<Size>>;
        result.receive = entry<v8::receive<Size>>;
    }
    return result;
}

}  // namespace

extern "C" {
SPINDRIFT_API constinit Table<8> ncclNetPlugin_v8 = table<8>();
SPINDRIFT_API constinit Table<9> ncclNetPlugin_v9 = table<9>();
SPINDRIFT_API constinit Table<10> ncclNetPlugin_v10 = table<10>();
SPINDRIFT_API constinit Table<11> ncclNetPlugin_v11 = table<11>();
SPINDRIFT_API constinit Table<12> ncclNetPlugin_v12 = table<12>();
}

}  // namespace spindrift::nccl
