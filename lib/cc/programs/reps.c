/* REPS (Bonato et al., arXiv 2407.21625): an entropy that came back unmarked is used once more; otherwise a random one
 * is tried. A loss that congestion does not explain means a dead path, and random tries would keep hitting it, so the
 * policy then freezes: for a while it uses only entropies that have worked.
 */
#include "spray.h"

enum { FREEZE_NS, EXPLORE_PACKETS };
enum { FREEZES };

SPINDRIFT_CC_PROGRAM(.summary = "Recycles the entropies that came back unmarked",
                     .parameters = {[FREEZE_NS] = {"freeze-ns", 10 * MILLISECOND, 0, 60 * SECOND},
                                    [EXPLORE_PACKETS] = {"explore-packets", 16, 0, 65536}},
                     .exports = {[FREEZES] = "freezes"});

#define SLOTS 8

struct state {
    uint8_t ring[SLOTS];
    uint64_t stored; /* so far; the next goes to slot `stored % SLOTS` */
    uint64_t fresh;  /* how many of the newest have not been reused */
    uint64_t cursor; /* while frozen */
    uint64_t frozen_until;
    uint64_t to_explore;
    uint64_t last_rtt;
};

INLINE uint64_t choose(struct state* s, struct spindrift_cc_path* cc) {
    if (s->to_explore) {
        s->to_explore--;
    } else if (s->frozen_until) {
        if (s->stored) return s->ring[spindrift_cc_index(s->cursor++ % min(s->stored, SLOTS), SLOTS)];
    } else if (s->fresh) {
        return s->ring[spindrift_cc_index(s->stored - s->fresh--, SLOTS)];
    }
    return random_entropy(cc);
}

INLINE void on_loss(struct state* s, struct spindrift_cc_path* cc) {
    /* Where switches drop, a loss just after a long delay is only a full queue. */
    const mask_t congestion = ~nonzero(cc->link.trimming) & below(2 * max(cc->link.base_rtt, cc->min_rtt), s->last_rtt);
    if (s->frozen_until) {
        /* Even resends get no answer: what the ring holds has died too. */
        if (cc->event.kind == SPINDRIFT_CC_TIMEOUT && cc->event.flags & SPINDRIFT_CC_RESENT) s->stored = 0;
    } else if (!(congestion | s->to_explore)) {
        s->frozen_until = cc->event.now + cc->parameters[FREEZE_NS];
        cc->exports[FREEZES]++;
    }
}

SPINDRIFT_CC_PATH(cc) {
    struct state* s = SPINDRIFT_CC_VIEW(struct state, cc->state);
    if (cc->event.kind == SPINDRIFT_CC_SEND) {
        cc->entropy = choose(s, cc);
        return SPINDRIFT_CC_OK;
    }

    if (s->frozen_until && cc->event.now > s->frozen_until) {
        s->frozen_until = s->stored = s->fresh = 0;
        s->to_explore = cc->parameters[EXPLORE_PACKETS];
    }
    const enum feedback feedback = feedback_of(&cc->event);
    if (feedback == GOOD) {
        s->ring[spindrift_cc_index(s->stored++, SLOTS)] = (uint8_t)cc->event.entropy;
        s->fresh = min(s->fresh + 1, SLOTS);
    } else if (feedback == LOST) {
        on_loss(s, cc);
    }
    s->last_rtt = value_or(cc->event.rtt, s->last_rtt);
    return SPINDRIFT_CC_OK;
}
