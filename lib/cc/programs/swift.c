/* Swift (Kumar et al., SIGCOMM 2020): a window driven by delay alone. Below one packet it paces single packets.
 *
 * The endpoint takes the hosts' own delay out of each sample, so there is no second window for it. The unloaded round
 * trip stands in for the paper's term per hop.
 */
#include "pipe.h"

enum { TARGET_NS, RANGE_NS, INCREASE_PERCENT, BETA_PERCENT, MAX_CUT_PERCENT, RESET_TIMEOUTS };
enum { TARGET, MILLIPACKETS, CUTS };

SPINDRIFT_CC_PROGRAM(.summary = "A window driven by delay alone, which can go below one packet",
                     .parameters =
                         {
                             [TARGET_NS] = {"target-ns", 0, 0, PIPE_LONGEST_RTT},
                             [RANGE_NS] = {"range-ns", 0, 0, PIPE_LONGEST_RTT},
                             [INCREASE_PERCENT] = {"increase-percent", 100, 1, 10000},
                             [BETA_PERCENT] = {"beta-percent", 80, 1, 100},
                             [MAX_CUT_PERCENT] = {"max-cut-percent", 50, 1, 99},
                             [RESET_TIMEOUTS] = {"reset-timeouts", 5, 1, 1000},
                         },
                     .exports = {[TARGET] = "target_ns", [MILLIPACKETS] = "window_millipackets", [CUTS] = "cuts"});

#define LEAST_WINDOW (ONE / 32)
/* A busy host's jitter looks like a queue. Only a fabric that has lately marked, trimmed or lost a packet can push the
 * window below a few packets. */
#define QUIET_WINDOW (8 * ONE)
#define QUIET_AFTER_RTTS 1000

/* 1/sqrt(window) at the ends of the range in which the target varies: 0.1 and 100 packets. */
#define INVERSE_ROOT_LOW UINT64_C(207243)
#define INVERSE_ROOT_HIGH (ONE / 10)

struct state {
    struct pipe pipe;
    uint64_t window; /* packets, in fixed point */
    uint64_t rtt;    /* smoothed */
    uint64_t cut_at;
    uint64_t congested_until;
    uint64_t timeouts; /* in a row */
    uint64_t timeout_at;
};

INLINE mask_t lately_congested(const struct state* s, const struct spindrift_cc_sender* cc) {
    return below(cc->event.now, s->congested_until);
}

/* Small windows get a higher target, which brings flows to equal shares sooner. */
INLINE uint64_t target_rtt(const struct state* s, const struct spindrift_cc_sender* cc) {
    const uint64_t queueing = pipe_target_delay(&s->pipe, &cc->link);
    /* A flow that joins a standing queue must not take it for the path's length, or it would outbid the others. */
    const uint64_t unloaded = max(s->pipe.base, s->pipe.least & s->pipe.unmarked & ~lately_congested(s, cc));
    const uint64_t range = value_or(cc->parameters[RANGE_NS], queueing);
    const uint64_t inverse_root = ONE * ONE / max(spindrift_cc_sqrt(s->window * ONE), 1);
    const uint64_t smallness = clamp(inverse_root, INVERSE_ROOT_HIGH, INVERSE_ROOT_LOW) - INVERSE_ROOT_HIGH;
    return value_or(cc->parameters[TARGET_NS], unloaded + queueing * 2 / 3) +
           range * smallness / (INVERSE_ROOT_LOW - INVERSE_ROOT_HIGH);
}

/* At most once a round trip. */
INLINE void cut(struct state* s, struct spindrift_cc_sender* cc, uint64_t fraction) {
    if (cc->event.now < s->cut_at + s->rtt) return;
    s->window -= s->window * min(fraction, (uint64_t)cc->parameters[MAX_CUT_PERCENT] * ONE / 100) / ONE;
    s->cut_at = cc->event.now;
    cc->exports[CUTS]++;
}

INLINE void note_congestion(struct state* s, const struct spindrift_cc_sender* cc, mask_t congested) {
    s->congested_until = pick(congested, cc->event.now + QUIET_AFTER_RTTS * s->pipe.longest, s->congested_until);
}

INLINE void on_ack(struct state* s, struct spindrift_cc_sender* cc) {
    s->timeouts = 0;
    note_congestion(s, cc, has_flag(&cc->event, SPINDRIFT_CC_MARKED));
    const uint64_t assumed = s->pipe.bdp;
    pipe_measure(&s->pipe, cc);
    /* A path that proves longer than configured gets the rest of its first window, not one packet a round trip. */
    s->window += max(s->pipe.bdp - assumed, 0) * ONE / cc->link.mtu & ~nonzero(s->congested_until);
    const uint64_t sample = min(value_or(cc->event.rtt, s->rtt), SECOND);
    s->rtt = (3 * s->rtt + sample) / 4;

    /* Under spraying one slow path inflates single samples, so the average has to agree. */
    const uint64_t delay = min(sample, s->rtt);
    const uint64_t target = target_rtt(s, cc);
    cc->exports[TARGET] = target;
    if (delay < target) {
        const uint64_t packets = min(cc->event.bytes, PIPE_LARGEST_BDP) * ONE / cc->link.mtu;
        s->window += packets * cc->parameters[INCREASE_PERCENT] / 100 * ONE / max(s->window, ONE);
    } else {
        cut(s, cc, cc->parameters[BETA_PERCENT] * (delay - target) * ONE / (100 * delay));
    }
}

INLINE void on_loss(struct state* s, struct spindrift_cc_sender* cc) {
    note_congestion(s, cc, ALWAYS);
    /* Packets that time out together are one timeout. */
    if (cc->event.kind == SPINDRIFT_CC_TIMEOUT && cc->event.now >= s->timeout_at + s->rtt) {
        s->timeout_at = cc->event.now;
        s->window &= below(++s->timeouts, cc->parameters[RESET_TIMEOUTS]);
    }
    cut(s, cc, ONE);
}

SPINDRIFT_CC_SENDER(cc) {
    struct state* s = SPINDRIFT_CC_VIEW(struct state, cc->state);
    switch (cc->event.kind) {
        case SPINDRIFT_CC_START:
            pipe_start(&s->pipe, &cc->link);
            s->window = s->pipe.window * ONE / cc->link.mtu;
            s->rtt = s->pipe.base;
            break;
        case SPINDRIFT_CC_ACK: on_ack(s, cc); break;
        case SPINDRIFT_CC_NACK:
        case SPINDRIFT_CC_LOSS:
        case SPINDRIFT_CC_TIMEOUT: on_loss(s, cc); break;
        default: break;
    }

    const uint64_t most = s->pipe.bdp * 3 / 2 * ONE / cc->link.mtu;
    const uint64_t least = pick(lately_congested(s, cc), LEAST_WINDOW, min(QUIET_WINDOW, most));
    s->window = clamp(s->window, least, most);
    cc->window = s->window * cc->link.mtu / ONE;
    cc->rate = min(cc->window, cc->link.mtu) * SECOND / max(s->rtt, 1) & below(s->window, ONE);
    cc->exports[MILLIPACKETS] = s->window * 1000 / ONE;
    return SPINDRIFT_CC_OK;
}
