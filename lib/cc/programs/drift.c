/* Drift, the default path policy. An ACK hands its packet's entropy to a later packet, so a path gets new packets only
 * as fast as it delivers them, and a dead one gets none. An entropy that was slower than the flow's average is
 * sometimes not handed on, the more often the slower it was. Delay tells paths apart long before marks do, and a queue
 * that all paths share moves nothing.
 */
#include "spray.h"

enum { SLACK_PERCENT };
enum { MEAN_RTT, RETIRED };

SPINDRIFT_CC_PROGRAM(.summary = "The default: reuses entropies, and drifts from slower paths to faster ones",
                     .parameters = {[SLACK_PERCENT] = {"slack-percent", 4, 0, 1000}},
                     .exports = {[MEAN_RTT] = "mean_rtt_ns", [RETIRED] = "entropies_retired"});

#define SLOTS 16
#define SCOUT_EVERY 64   /* one packet in so many tries an unknown entropy, and so finds a repaired path */
#define WARY_PACKETS 512 /* after a loss, unknown entropies are left to the scouts for this long */

/* The latest entropies put in. */
struct ring {
    uint8_t slots[SLOTS];
    uint64_t next;
    uint64_t count;
};

struct state {
    struct ring returned; /* each is used once */
    struct ring fast;     /* no slower than the average; each may be used often */
    uint64_t sent;
    uint64_t wary_until; /* a value of `sent` */
    uint64_t unknown;    /* walks through all entropies */
    uint64_t mean_rtt;
    mask_t sparse; /* unmarked packets share their ACKs, so `fast` turns over too slowly to be copied from */
};

INLINE uint64_t newest(const struct ring* ring, uint64_t age) {
    return ring->slots[spindrift_cc_index(ring->next - 1 - age, SLOTS)];
}

INLINE void put_if(struct ring* ring, mask_t wanted, uint64_t entropy) {
    uint8_t* slot = &ring->slots[spindrift_cc_index(ring->next, SLOTS)];
    *slot = (uint8_t)pick(wanted, entropy, *slot);
    ring->next += wanted & 1;
    ring->count = min(ring->count + (wanted & 1), SLOTS);
}

/* Newest first: a surplus then lies idle, where in a queue it would delay every entropy's feedback. */
INLINE uint64_t take(struct ring* ring) {
    const uint64_t entropy = newest(ring, 0);
    ring->next--;
    ring->count--;
    return entropy;
}

INLINE uint64_t choose(struct state* s, const struct spindrift_cc_path* cc) {
    const uint64_t turn = ++s->sent;
    const uint64_t resent = cc->event.flags & SPINDRIFT_CC_RESENT;
    if (turn % SCOUT_EVERY || resent) {
        if (s->returned.count) return take(&s->returned);
        /* Copies of good entropies alone would herd onto a few paths, so every other one is unknown. But a resend is
         * late already, and after a loss an unknown path may be a dead one. */
        if (resent || turn < s->wary_until) {
            if (s->fast.count) return newest(&s->fast, turn % s->fast.count);
        } else if (turn % 2 && s->fast.count == SLOTS && !s->sparse) {
            return newest(&s->fast, turn / 2);
        }
    }
    return ++s->unknown % ENTROPIES;
}

INLINE void on_ack(struct state* s, struct spindrift_cc_path* cc) {
    const mask_t marked = has_flag(&cc->event, SPINDRIFT_CC_MARKED);
    const uint64_t rtt = min(value_or(cc->event.rtt, s->mean_rtt), SECOND);
    s->mean_rtt = (15 * value_or(s->mean_rtt, rtt) + rtt + 15) / 16;

    /* A marked packet always gets an ACK. If the others do not, handing it on would favour the congested paths. */
    s->sparse = pick(marked, s->sparse, below(cc->link.mtu, cc->event.bytes));
    /* The odds of retiring an entropy are the share by which its path is overloaded. */
    const uint64_t allowed = s->mean_rtt + s->mean_rtt * cc->parameters[SLACK_PERCENT] / 100;
    mask_t retired = marked & s->sparse;
    if (rtt > allowed) retired |= below(allowed + spindrift_cc_random(&cc->random) % ONE * rtt / ONE, rtt);

    put_if(&s->returned, ~retired, cc->event.entropy);
    /* A path far faster than the rest is idle, as a repaired one is. */
    if (rtt + rtt / 3 < s->mean_rtt) put_if(&s->returned, ~marked, cc->event.entropy);
    put_if(&s->fast, ~marked & ~below(s->mean_rtt, rtt), cc->event.entropy);
    cc->exports[MEAN_RTT] = s->mean_rtt;
    cc->exports[RETIRED] += retired & 1;
}

INLINE void on_loss(struct state* s, const struct spindrift_cc_path* cc) {
    s->wary_until = s->sent + WARY_PACKETS;
    /* If even a packet on a proven entropy is lost, what we knew is out of date. */
    const mask_t outdated =
        has_flag(&cc->event, SPINDRIFT_CC_RESENT) | ~nonzero(cc->event.entropy ^ newest(&s->fast, 0));
    s->fast.count &= ~outdated;
    s->returned.count &= ~outdated;
}

SPINDRIFT_CC_PATH(cc) {
    struct state* s = SPINDRIFT_CC_VIEW(struct state, cc->state);
    if (__builtin_expect(cc->event.kind == SPINDRIFT_CC_SEND, 1)) {
        cc->entropy = choose(s, cc);
        return SPINDRIFT_CC_OK;
    }
    switch (cc->event.kind) {
        case SPINDRIFT_CC_START: s->unknown = random_entropy(cc); break;
        case SPINDRIFT_CC_ACK: on_ack(s, cc); break;
        case SPINDRIFT_CC_LOSS:
        case SPINDRIFT_CC_TIMEOUT: on_loss(s, cc); break;
        default: break;
    }
    return SPINDRIFT_CC_OK;
}
