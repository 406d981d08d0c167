#pragma once

#include <condition_variable>
#include <future>

#include "apps/traffic/testbed.hpp"

namespace spindrift::apps {

// Loopback's traffic on a thread of its own, so that it goes on while the prompt waits.
class Generator {
public:
    static constexpr std::uint64_t kMaxSize = 64 << 20;

    // What is left empty comes from the mix.
    struct Plan {
        std::optional<Operation> operation;
        std::optional<std::uint64_t> size;
        std::optional<std::uint32_t> depth;
    };

    explicit Generator(settings::Settings settings);  // throws InputError
    Generator(const Generator&) = delete;
    Generator& operator=(const Generator&) = delete;
    ~Generator();

    // Each returns once it has taken effect. Traffic also stops at its first failed operation.
    void start();
    void stop();
    void change(const std::function<void(Plan&)>& edit);

    bool running() const;
    Plan plan() const;
    Tally tally() const;
    const std::vector<Endpoint>& endpoints() const { return endpoints_; }
    const std::string& description() const { return description_; }

private:
    void work(settings::Settings settings, std::promise<void> ready);
    void take_turn(Testbed& testbed, std::unique_lock<std::mutex>& lock);
    void await_turn(std::unique_lock<std::mutex>& lock);

    std::vector<Endpoint> endpoints_;
    std::string description_;

    mutable std::mutex mutex_;
    std::condition_variable turn_ended_;
    Plan plan_;
    bool running_ = false;
    bool busy_ = false;
    bool quitting_ = false;
    std::uint64_t turns_ = 0;
    Tally tally_;
    std::jthread thread_;
};

}  // namespace spindrift::apps
