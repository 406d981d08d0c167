#include "apps/prompt/generator.hpp"

#include <fmt/core.h>

#include "apps/traffic/mix.hpp"

namespace spindrift::apps {
namespace {

constexpr std::uint64_t kMostBytesInFlight = 4 * Generator::kMaxSize;

Work work_of(const Generator::Plan& plan, std::uint64_t turn) {
    const auto fits = [&](const Work& work) { return work.operation == plan.operation.value_or(work.operation); };
    while (!fits(kMix[turn % kMix.size()])) ++turn;
    Work work = kMix[turn % kMix.size()];
    if (!work.is_atomic()) work.size = plan.size.value_or(work.size);
    work.depth = static_cast<std::uint32_t>(std::min<std::uint64_t>(
        plan.depth.value_or(work.depth), kMostBytesInFlight / std::max<std::uint64_t>(work.size, 1)));
    return work;
}

}  // namespace

Generator::Generator(settings::Settings settings) {
    std::promise<void> ready;
    std::future<void> outcome = ready.get_future();
    thread_ = std::jthread{std::bind_front(&Generator::work, this), std::move(settings), std::move(ready)};
    outcome.get();
}

Generator::~Generator() {
    const std::scoped_lock lock{mutex_};
    quitting_ = true;
}

// A testbed belongs to the thread that makes it.
void Generator::work(settings::Settings settings, std::promise<void> ready) {
    std::optional<Testbed> testbed;
    try {
        endpoints_ = testbed.emplace(std::move(settings), "").endpoints();
        description_ = testbed->description();
    } catch (const std::exception&) {
        return ready.set_exception(std::current_exception());
    }
    ready.set_value();

    for (std::unique_lock lock{mutex_}; !quitting_;) {
        if (running_) {
            take_turn(*testbed, lock);
        } else {
            testbed->idle();
            turn_ended_.wait_for(lock, std::chrono::milliseconds{1});
        }
    }
}

void Generator::take_turn(Testbed& testbed, std::unique_lock<std::mutex>& lock) {
    const Run run{.work = work_of(plan_, turns_), .duration = kLongestTurn};
    Tally turn;
    busy_ = true;
    lock.unlock();
    try {
        testbed.run(run, turn);
    } catch (const std::exception& error) {
        turn.fail(error.what());
    }
    if (turn.errors > 0) fmt::print(stderr, "spindrift: traffic has stopped: {}\n", turn.first_error);
    lock.lock();
    busy_ = false;
    running_ = running_ && turn.errors == 0 && !interrupted();
    tally_.latency.add(turn.latency);
    tally_.elapsed += turn.elapsed;
    tally_.add_faults_of(turn);
    ++turns_;
    turn_ended_.notify_all();
}

// Waits for a whole turn that began after this call.
void Generator::await_turn(std::unique_lock<std::mutex>& lock) {
    const std::uint64_t enough = turns_ + (busy_ ? 2 : 1);
    turn_ended_.wait(lock, [&] { return turns_ >= enough || !(running_ || busy_); });
}

void Generator::start() {
    std::unique_lock lock{mutex_};
    running_ = true;
    await_turn(lock);
}

void Generator::stop() {
    std::unique_lock lock{mutex_};
    running_ = false;
    await_turn(lock);
}

void Generator::change(const std::function<void(Plan&)>& edit) {
    std::unique_lock lock{mutex_};
    edit(plan_);
    await_turn(lock);
}

bool Generator::running() const {
    const std::scoped_lock lock{mutex_};
    return running_;
}

Generator::Plan Generator::plan() const {
    const std::scoped_lock lock{mutex_};
    return plan_;
}

Tally Generator::tally() const {
    const std::scoped_lock lock{mutex_};
    return tally_;
}

}  // namespace spindrift::apps
