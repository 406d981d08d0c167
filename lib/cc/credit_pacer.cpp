#include "cc/credit_pacer.hpp"

namespace spindrift::cc {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kShortestPauseNs = 10;
constexpr std::uint64_t kLongestPauseNs = 10'000'000;
constexpr Duration kCatchUp = 20us;               // turns that a late poll loop may make up
constexpr std::uint64_t kLargestGap = 256 << 20;  // between target and grant; far inside what the wire can count

}  // namespace

CreditPacer::CreditPacer(CongestionHost& host, const ProgramPtr& controller) : host_{host} { set_program(controller); }

void CreditPacer::set_program(const ProgramPtr& controller) {
    program_ = controller->receiver != nullptr ? controller : fallback_;
    context_ = {};
    context_.link = host_.link;
    context_.random = host_.random.next();
    std::ranges::copy(program_->parameters, context_.parameters);
}

bool CreditPacer::on_request(CreditAccount& account, std::uint8_t ccc_id, std::uint32_t target, const Signal& signal,
                             Time now) {
    if (next_turn() == kNever) next_turn_ = std::max(next_turn_, now);
    if (!account.started || account.ccc_id != ccc_id) {
        remove(account);
        // The sender may be older than our account of it, so pick up its count where it stands.
        const std::uint64_t asked = widen_credit(target, 0);
        const std::uint64_t first_window = 2 * (host_.link.rate / 1000 * host_.link.base_rtt / 1'000'000);
        const std::uint64_t granted = asked - std::min(asked, first_window + 2 * host_.link.mtu);
        account = {.started = true, .ccc_id = ccc_id, .target = asked, .granted = granted};
        tell(account, {.kind = SPINDRIFT_CC_START}, now);
    }
    account.target = std::clamp(widen_credit(target, account.target), account.target, account.target + kLargestGap);
    return tell(account, signal, now);
}

CreditAccount* CreditPacer::take_turn(Time now) {
    CreditAccount& account = *(active_.empty() ? idle_ : active_).front();
    const std::uint8_t queue = account.queue;
    const bool granted = tell(account, {.kind = SPINDRIFT_CC_TURN}, now);
    if (account.queue == queue) (queue == SPINDRIFT_CC_ACTIVE_QUEUE ? active_ : idle_).rotate();
    const Duration pause{std::clamp(context_.pause, kShortestPauseNs, kLongestPauseNs)};
    next_turn_ = std::max(next_turn_, now - kCatchUp) + pause;
    return granted ? &account : nullptr;
}

bool CreditPacer::tell(CreditAccount& account, const Signal& signal, Time now) {
    context_.event = {.kind = signal.kind,
                      .flags = signal.flags,
                      .now = static_cast<std::uint64_t>(nanoseconds_of(now)),
                      .bytes = signal.bytes,
                      .entropy = SPINDRIFT_CC_ENTROPIES,
                      .credit = account.target};
    context_.granted = account.granted;
    context_.queue = account.queue;
    std::ranges::copy(account.state, context_.state);
    if (program_->receiver(&context_) == 0 && program_ != fallback_) {
        host_.note_fault(program_);
        set_program(fallback_);
        account.state = {};
        return tell(account, signal, now);
    }
    std::ranges::copy(context_.state, account.state.begin());
    enqueue(account, context_.queue);
    const std::uint64_t was = account.granted;
    account.granted = std::max(was, std::min(context_.granted, account.target + kLargestGap));
    return account.granted != was;
}

void CreditPacer::enqueue(CreditAccount& account, std::uint64_t queue) {
    if (queue > SPINDRIFT_CC_IDLE_QUEUE) queue = SPINDRIFT_CC_NO_QUEUE;
    if (queue == account.queue) return;
    if (account.link.linked()) (account.queue == SPINDRIFT_CC_ACTIVE_QUEUE ? active_ : idle_).remove(account);
    account.queue = static_cast<std::uint8_t>(queue);
    if (queue != SPINDRIFT_CC_NO_QUEUE) (queue == SPINDRIFT_CC_ACTIVE_QUEUE ? active_ : idle_).push_back(account);
}

}  // namespace spindrift::cc
