#include <fmt/core.h>

#include "tests/model/oracle.hpp"

namespace spindrift::model {
namespace {

std::string microseconds(Time time) { return time == kNever ? "-" : std::to_string(nanoseconds_of(time) / 1000); }

std::string describe(const Op& op) {
    static constexpr std::array kVerbs{"write", "notify", "read", "send",    "receive",        "atomic",
                                       "fetch", "fence",  "",     "message", "message-receive"};
    static constexpr std::array kFlags{"pieces",     "quiet",     "inject", "ordered", "tagged", "value",   "matched",
                                       "deferrable", "from-peer", "watch",  "peek",    "claim",  "discard", "multi"};
    std::string text = fmt::format("#{} {} {}>{} class {} queue {}, {} B", op.id, kVerbs.at(op.request.verb), op.from,
                                   op.to, op.request.traffic_class, op.request.peer_queue, op.length);
    for (std::size_t bit = 0; bit < kFlags.size(); ++bit) {
        if (op.has(1U << bit)) text += fmt::format(" {}", kFlags.at(bit));
    }
    return text + fmt::format(", fences {}, posted {} deadline {} cancelled {} ended {}, status {}{}{}", op.fences,
                              microseconds(op.posted), microseconds(op.deadline), microseconds(op.cancelled),
                              microseconds(op.ended), op.status, op.refusal != SPINDRIFT_OK ? " (invalid)" : "",
                              op.touched ? ", applied" : "");
}

}  // namespace

void violate(Model& model, std::string_view name, const Op* op, const Op* other) {
    trace(model, name, op != nullptr ? op->from : 0, op);
    if (std::ranges::count(model.violations, name, &Violation::name) != 0) return;
    const Plan& plan = model.plan;
    std::string text =
        fmt::format("at {} us; profile {}{}{}, {} operations, {} connections, payload-mtu {}",
                    microseconds(model.now()), plan.local ? "local" : "ip", plan.keyed ? ", a key" : "",
                    plan.replays ? ", replays" : "", plan.limits.operations, plan.limits.connections, plan.payload_mtu);
    for (const Op* each : {op, other}) {
        if (each != nullptr) text += "\n    " + describe(*each);
    }
    model.violations.push_back({std::string{name}, text});
}

void trace(const Model& model, std::string_view event, std::uint32_t host, const Op* op) {
    static const bool wanted = std::getenv("MODEL_TRACE") != nullptr;
    if (wanted) fmt::print("{} host {} {} {}\n", microseconds(model.now()), host, event, op ? describe(*op) : "");
}

}  // namespace spindrift::model
