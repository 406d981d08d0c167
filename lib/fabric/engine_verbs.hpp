#pragma once

#include "collective/verbs.hpp"
#include "engine/engine.hpp"

namespace spindrift::collective {

// The verbs of a bare engine, for a caller that keeps `now` at the time of a virtual clock.
class EngineVerbs final : public Verbs {
public:
    EngineVerbs(engine::Engine& engine, const Time& now) : engine_{engine}, now_{now} {}

    std::size_t post(std::span<const spindrift_op> operations, spindrift_status& why_not_all) override {
        const engine::Posted posted = engine_.post(operations, now_);
        why_not_all = posted.status;
        return posted.accepted;
    }
    void cancel(std::uint64_t context) override { engine_.cancel(context, now_); }
    std::optional<std::uint64_t> expose(MutableBytes memory, unsigned rights) override {
        return engine_.add_region(memory, rights);
    }
    void revoke(std::uint64_t key) override { engine_.revoke(key); }

private:
    engine::Engine& engine_;
    const Time& now_;
};

}  // namespace spindrift::collective
