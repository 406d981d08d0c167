/* What the path policies share: the meaning of feedback, and a walk over all entropies. */
#pragma once

#include "common.h"

#define ENTROPIES SPINDRIFT_CC_ENTROPIES

enum feedback { NO_FEEDBACK, GOOD, MARKED, TRIMMED, LOST };

/* What an event says about the path of its entropy. */
INLINE enum feedback feedback_of(const struct spindrift_cc_event* event) {
    if (event->entropy >= ENTROPIES) return NO_FEEDBACK;
    if (event->kind == SPINDRIFT_CC_LOSS || event->kind == SPINDRIFT_CC_TIMEOUT) return LOST;
    if (event->kind == SPINDRIFT_CC_NACK) {
        if (!(event->flags & SPINDRIFT_CC_LAST_HOP)) return TRIMMED; /* no path avoids the last hop */
    } else if (event->kind != SPINDRIFT_CC_ACK) {
        return NO_FEEDBACK;
    }
    return event->flags & SPINDRIFT_CC_MARKED ? MARKED : GOOD;
}

INLINE uint64_t random_entropy(struct spindrift_cc_path* cc) { return spindrift_cc_random(&cc->random) % ENTROPIES; }

/* Visits every entropy once in each pass, as `position XOR key` with a new key for each pass. */
struct walk {
    uint64_t position;
    uint64_t key;
};

INLINE void walk_restart(struct walk* walk, struct spindrift_cc_path* cc) {
    walk->position = 0;
    walk->key = random_entropy(cc);
}

INLINE uint64_t walk_entropy(const struct walk* walk) {
    return spindrift_cc_index(walk->position ^ walk->key, ENTROPIES);
}

INLINE uint64_t walk_step(struct walk* walk, struct spindrift_cc_path* cc) {
    const uint64_t entropy = walk_entropy(walk);
    if (++walk->position == ENTROPIES) walk_restart(walk, cc);
    return entropy;
}
