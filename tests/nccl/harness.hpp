// Loads the plug-in and calls it as NCCL does, through the table of one version.
#pragma once

#include <dlfcn.h>

#include <array>
#include <chrono>
#include <cstdarg>
#include <cstdio>
#include <span>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "bindings/nccl/interface.hpp"

namespace spindrift::nccl::harness {

inline thread_local std::string last_warning;

inline void log(LogLevel level, unsigned long /*subsystems*/, const char* /*file*/, int /*line*/, const char* format,
                ...) {
    std::array<char, 1024> text{};
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(text.data(), text.size(), format, arguments);
    va_end(arguments);
    if (level == LogLevel::warning) last_warning = text.data();
}

struct Refusal : std::runtime_error {
    explicit Refusal(Result given) : std::runtime_error{last_warning}, result{given} {}
    Result result;
};

inline void check(Result result) {
    if (result != Result::success) throw Refusal{result};
}

// Repeats a call until it gives something.
template <typename Call>
auto until(Call call) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds{60};
    for (unsigned tries = 1;; ++tries) {
        if (auto result = call()) return result;
        if (tries % 256 != 0) continue;
        if (std::chrono::steady_clock::now() > end) throw std::runtime_error{"the plug-in made no progress"};
        std::this_thread::yield();
    }
}

using Handle = std::array<unsigned char, kHandleBytes>;
using Sizes = std::array<int, 8>;

inline std::string text_of(const Handle& handle) {
    std::string text;
    for (const unsigned char byte : handle)
        text += {static_cast<char>('a' + byte / 16), static_cast<char>('a' + byte % 16)};
    return text;
}

inline Handle handle_in(const std::string& text) {
    Handle handle{};
    for (std::size_t i = 0; i < handle.size(); ++i)
        handle[i] = static_cast<unsigned char>((text.at(2 * i) - 'a') * 16 + text.at(2 * i + 1) - 'a');
    return handle;
}

struct Buffer {
    std::span<unsigned char> bytes;
    int tag = 0;
    void* memory = nullptr;
};

template <int kVersion>
class Communicator {
public:
    explicit Communicator(int traffic_class = kUndefined) : config_{traffic_class} {
        if constexpr (kVersion >= 11) {
            check(table.init(&context_, 1, &config_, log, nullptr));
        } else if constexpr (kVersion == 10) {
            check(table.init(log, nullptr));
        } else {
            check(table.init(log));
        }
    }
    Communicator(const Communicator&) = delete;
    ~Communicator() {
        if constexpr (kVersion >= 11) table.finalize(context_);
    }

    void* listen(Handle& handle) {
        void* listener = nullptr;
        if constexpr (kVersion >= 11) {
            check(table.listen(context_, 0, handle.data(), &listener));
        } else {
            check(table.listen(0, handle.data(), &listener));
        }
        return listener;
    }

    void* connect(Handle handle) {
        return until([&] {
            void* sender = nullptr;
            if constexpr (kVersion >= 11) {
                check(table.connect(context_, 0, handle.data(), &sender, nullptr));
            } else if constexpr (kVersion == 10) {
                check(table.connect(0, &config_, handle.data(), &sender, nullptr));
            } else {
                check(table.connect(0, handle.data(), &sender, nullptr));
            }
            return sender;
        });
    }

    // NCCL closes a listener as soon as it has served.
    void* accept(void* listener) {
        void* receiver = nullptr;
        until([&] { return check(table.accept(listener, &receiver, nullptr)), receiver; });
        check(table.close_listener(listener));
        return receiver;
    }

    Buffer lend(void* connection, std::span<unsigned char> bytes, int tag = 0) {
        Buffer buffer{bytes, tag};
        check(table.register_memory(connection, bytes.data(), bytes.size(), kHostMemory, &buffer.memory));
        return buffer;
    }

    // This and receive() give null for "try again".
    void* send(void* sender, const Buffer& buffer) {
        void* request = nullptr;
        const auto size = static_cast<Size>(buffer.bytes.size());
        if constexpr (kVersion >= 10) {
            check(table.send(sender, buffer.bytes.data(), size, buffer.tag, buffer.memory, nullptr, &request));
        } else {
            check(table.send(sender, buffer.bytes.data(), size, buffer.tag, buffer.memory, &request));
        }
        return request;
    }

    void* receive(void* receiver, std::span<const Buffer> buffers) {
        std::array<void*, 16> data, memories, profiles{};
        std::array<Size, 16> sizes;
        std::array<int, 16> tags;
        const auto count = static_cast<int>(buffers.size());
        for (int i = 0; i < count; ++i) {
            data[i] = buffers[i].bytes.data();
            sizes[i] = static_cast<Size>(buffers[i].bytes.size());
            tags[i] = buffers[i].tag;
            memories[i] = buffers[i].memory;
        }
        void* request = reinterpret_cast<void*>(1);  // NCCL's hint that it may not need the completion
        if constexpr (kVersion >= 10) {
            check(table.receive(receiver, count, data.data(), sizes.data(), tags.data(), memories.data(),
                                profiles.data(), &request));
        } else {
            check(table.receive(receiver, count, data.data(), sizes.data(), tags.data(), memories.data(), &request));
        }
        return request;
    }
    void* receive(void* receiver, const Buffer& buffer) { return receive(receiver, {&buffer, 1}); }

    bool test(void* request, int* sizes = nullptr) {
        int done = 0;
        check(table.test(request, &done, sizes));
        return done != 0;
    }

    Sizes finish(void* request) {
        Sizes sizes{};
        until([&] { return test(request, sizes.data()); });
        return sizes;
    }

    const Table<kVersion>& table = load();

private:
    using Size = typename Signatures<kVersion>::Size;

    static const Table<kVersion>& load() {
        void* const library = dlopen(NCCL_PLUGIN, RTLD_NOW | RTLD_LOCAL);
        void* const found = library ? dlsym(library, ("ncclNetPlugin_v" + std::to_string(kVersion)).c_str()) : nullptr;
        if (found == nullptr) throw std::runtime_error{dlerror()};
        return *static_cast<Table<kVersion>*>(found);
    }

    Config config_;
    void* context_ = nullptr;
};

}  // namespace spindrift::nccl::harness
