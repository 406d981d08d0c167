// An endpoint that takes part in collectives.
#pragma once

#include <rdma/fi_collective.h>

#include "tests/libfabric/rank.hpp"

namespace spindrift::testing {

struct Member {
    // Its ranks are in the order given.
    Owned<fid_av_set> set_of(const std::vector<fi_addr_t>& members) const {
        fi_av_set_attr empty{.start_addr = FI_ADDR_NOTAVAIL, .end_addr = FI_ADDR_NOTAVAIL};
        fid_av_set* opened = nullptr;
        must(fi_av_set(self.addresses.get(), &empty, &opened, nullptr));
        Owned<fid_av_set> set{opened};
        for (const fi_addr_t member : members) must(fi_av_set_insert(opened, member));
        return set;
    }

    int begin_join(const fid_av_set* set, Owned<fid_mc>& group) const {
        fid_mc* opened = nullptr;
        const int result =
            fi_join_collective(self.endpoint.get(), FI_ADDR_NOTAVAIL, set, 0, &opened, self.endpoint.get());
        group.reset(opened);
        return result;
    }

    Owned<fid_mc> join(const fid_av_set* set) const {
        Owned<fid_mc> group;
        must(begin_join(set, group));
        std::uint32_t event = 0;
        fi_eq_entry entry{};
        must(fi_eq_sread(self.events.get(), &event, &entry, sizeof entry, kPatienceMs, 0));
        must(event == FI_JOIN_COMPLETE && entry.fid == &group->fid && entry.context == self.endpoint.get()
                 ? 0
                 : -FI_EOTHER);
        return group;
    }

    Rank self{ask(hints_for(FI_TAGGED | FI_COLLECTIVE)), {.before_enabling = &Rank::bind_events}};
};

}  // namespace spindrift::testing
