/* A sender's picture of its path: the round trips and the bandwidth-delay product that its constants derive from.
 *
 * The published algorithms take the configured round trip on trust. A software port can be fifty times faster than
 * that, or a hundred times slower, so the picture follows the measurements within limits.
 */
#pragma once

#include "common.h"

#define PIPE_LONGEST_RTT (20 * MILLISECOND)
#define PIPE_LARGEST_BDP (INT64_C(1) << 29) /* so that the product of two windows fits in 62 bits */

struct pipe {
    uint64_t least;   /* round trip measured */
    mask_t unmarked;  /* whether any sample came without a mark, and so without a long queue in it */
    uint64_t longest; /* unloaded round trip of the longest path: R */
    uint64_t base;    /* unloaded round trip of this path */
    uint64_t bdp;     /* of `longest` */
    uint64_t window;  /* 1.5 bandwidth-delay products of `base`: the first window, and the largest */
};

INLINE uint64_t bdp_of(const struct spindrift_cc_link* link, uint64_t rtt) {
    return clamp(bytes_in(link->rate, rtt), 4 * link->mtu, PIPE_LARGEST_BDP);
}

INLINE uint64_t first_window(const struct spindrift_cc_link* link) { return bdp_of(link, link->base_rtt) * 3 / 2; }

INLINE void pipe_start(struct pipe* pipe, const struct spindrift_cc_link* link) {
    pipe->least = PIPE_LONGEST_RTT;
    pipe->longest = pipe->base = max(link->base_rtt, 1);
    pipe->bdp = bdp_of(link, link->base_rtt);
    pipe->window = first_window(link);
}

/* Takes the round trip of an ACK or a NACK, if it has one. */
INLINE void pipe_measure(struct pipe* pipe, const struct spindrift_cc_sender* cc) {
    const uint64_t configured = max(cc->link.base_rtt, 1);
    const mask_t queued =
        has_flag(&cc->event, SPINDRIFT_CC_MARKED | SPINDRIFT_CC_TRIMMED) | nonzero(cc->event.kind ^ SPINDRIFT_CC_ACK);
    const uint64_t least = min(pipe->least, value_or(cc->event.rtt, pipe->least));
    const mask_t unmarked = pipe->unmarked | (nonzero(cc->event.rtt) & ~queued);
    if (!spindrift_cc_opaque((least ^ pipe->least) | (unmarked ^ pipe->unmarked) |
                             (cc->event.flags & SPINDRIFT_CC_NEW_LINK)))
        return;
    pipe->least = least;
    pipe->unmarked = unmarked;

    /* No queue that goes unmarked doubles the round trip, so such a path is simply longer than configured. */
    pipe->longest = pick(pipe->unmarked & below(2 * configured, pipe->least), pipe->least, configured);
    /* One switch in place of three halves the round trip. Below that, the hosts' batching sets the window needed. */
    pipe->base = clamp(pipe->least, configured / 2, pipe->longest);
    pipe->bdp = bdp_of(&cc->link, pipe->longest);
    pipe->window = bdp_of(&cc->link, pipe->base) * 3 / 2;
}

/* The queueing delay to aim for. A switch that trims has the shorter queue. */
INLINE uint64_t pipe_target_delay(const struct pipe* pipe, const struct spindrift_cc_link* link) {
    return pipe->longest - (pipe->longest / 4 & nonzero(link->trimming));
}
