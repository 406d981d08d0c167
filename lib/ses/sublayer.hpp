#pragma once

#include "ses/messages.hpp"
#include "ses/packer.hpp"

namespace spindrift::ses {

// The parts of one endpoint's semantic sublayer.
struct Sublayer {
    Sublayer(const Settings& chosen, std::function<std::uint64_t()> draw_key, Counters& counters, std::uint64_t salt)
        : settings{chosen},
          timelines{settings.explain ? std::make_unique<Timelines>(Initiator::capacity_for(settings)) : nullptr},
          completions{settings.operations, settings.notifications, counters},
          regions{settings.regions, settings.operations, std::move(draw_key)},
          initiator{settings, regions, completions, counters, timelines.get()},
          packer{settings, initiator, counters, timelines.get()},
          target{settings, regions, matcher, messages, completions, counters, salt},
          matcher{settings.operations, completions, salt},
          messages{settings, initiator, matcher, completions, counters, salt} {}

    Time next_deadline() const {
        return earliest(matcher.next_deadline(), messages.next_deadline(), initiator.next_deadline(),
                        target.next_deadline());
    }
    void expire(Time now) {
        matcher.expire(now);
        messages.expire(now);
        initiator.expire(now);
        target.drop_groups(now);
    }

    const Settings settings;
    const std::unique_ptr<Timelines> timelines;  // null unless operations are explained
    Completions completions;
    memory::Regions regions;
    Initiator initiator;
    Packer packer;
    Target target;
    Matcher matcher;
    Messages messages;
};

}  // namespace spindrift::ses
