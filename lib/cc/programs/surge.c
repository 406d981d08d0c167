/* Surge, the default controller: one window, moved a little by every ACK and never by a sudden cut.
 *
 * - Marks shrink it, and delay says by how much. Delay alone may be a busy host, and takes only what exceeds the pipe.
 * - A missing packet costs its own size and no more, which leaves in flight exactly what the path was able to hold.
 * - Large windows lose more than small ones, so shares converge. At a last hop they do so slowly, to spare trims.
 * - The start and the end of a flow go first. That is all of a short one, and costs a long one little.
 * - The scale goes on below one packet. What is lacking is a debt, which becomes a rest after each packet's answer.
 */
#include "pipe.h"

enum { TARGET_PERCENT, HEADROOM_PERCENT };
enum { BASE, DELAY, REST };

SPINDRIFT_CC_PROGRAM(
        .summary = "The default: a window that marks and trims shrink, by as much as delay says",
        .parameters =
            {[TARGET_PERCENT] = {"target-percent", 75, 10, 400}, [HEADROOM_PERCENT] = {"headroom-percent", 40, 0, 400}},
        .exports = {[BASE] = "base_rtt_ns", [DELAY] = "delay_ns", [REST] = "rest_ns"});

/* Windows are packets in fixed point. A step is what one acknowledged packet adds. */
#define LEAST_HEADROOM (9 * ONE) /* paths collide by whole packets, however short the pipe */
#define CATCH_UP_PACKETS 12      /* below the target, every window grows as if it were this much larger */
#define YOUNG_CEILINGS 6         /* what a flow may send before it yields to others */
#define LAST_PACKETS 16
#define QUIET_STEP (ONE / 32) /* outgrows random loss of up to this share */
#define LARGEST_STEP (4 * ONE)
#define QUIET_AFTER_CEILINGS 16
#define QUIET_CEILINGS 4 /* hosts that batch or stall need more in flight than the wire does */
#define MARK_MEMORY (64 * ONE)
#define DEEPEST_DEBT (256 * ONE)
#define GOLDEN_SECTION 40503

struct state {
    int64_t window;   /* below ONE, the difference is the debt that sets the rest */
    uint64_t ceiling; /* of the window, in a fabric that shows congestion */
    uint64_t clean;   /* packets acknowledged since the fabric last showed it */
    uint64_t calm;    /* packets acknowledged in a row with next to no delay */
    uint64_t queued;  /* packets acknowledged in a row with delay above the target */
    uint64_t limit;   /* the round trip at the target */
    uint64_t least;   /* round trip of a full packet */
    uint64_t pipe;    /* the least of those that was unmarked; 0 before the first */
    uint64_t base;    /* the unloaded round trip, as far as it can be told */
    uint64_t rtt;     /* of the latest ACK */
    uint64_t dither;
    mask_t in_core; /* the latest missing packet was no trim of the last hop */
    mask_t roomy;   /* the latest news was of delay below the target */
    mask_t settled; /* nothing that a plain ACK below the limit says could change the controls */
};

INLINE uint64_t packets_in(const struct spindrift_cc_sender* cc, uint64_t bytes) { return bytes * ONE / cc->link.mtu; }
INLINE uint64_t excess(uint64_t value, uint64_t limit) { return max(value - limit, 0); }
INLINE uint64_t debt_of(const struct state* s) { return excess(ONE, s->window); }
INLINE mask_t is_brisk(const struct state* s, const struct spindrift_cc_sender* cc) {
    return s->in_core | below(cc->backlog, LAST_PACKETS * cc->link.mtu);
}
INLINE mask_t is_quiet(const struct state* s) { return below(QUIET_AFTER_CEILINGS * s->ceiling, s->clean); }

/* A short packet is faster than the path is, so only full ones count. */
INLINE void measure(struct state* s, const struct spindrift_cc_sender* cc, uint64_t rtt, mask_t unqueued) {
    const uint64_t configured = cc->link.base_rtt;
    const mask_t usable = nonzero(rtt) & ~below(cc->event.bytes, cc->link.mtu);
    s->least = pick(usable, min(s->least, rtt), s->least);
    s->pipe = pick(usable & unqueued, min(value_or(s->pipe, rtt), rtt), s->pipe);
    /* A flow that joins a standing queue never sees the path empty. But no unmarked queue doubles the round trip. */
    s->base = pick(nonzero(s->pipe) & below(2 * configured, s->least), s->least, min(s->least, configured));
    const uint64_t pipe = max(pick(nonzero(s->pipe), s->least, s->base), configured / 2);
    const uint64_t packets = packets_in(cc, bdp_of(&cc->link, pipe));
    s->ceiling = packets + max(packets * cc->parameters[HEADROOM_PERCENT] / 100, LEAST_HEADROOM);
}

/* About a packet for each round trip, which evens out shares. Many small windows would overflow one last hop so. */
INLINE uint64_t fair_step(const struct state* s, uint64_t packets) {
    return ONE * ONE / pick(s->in_core, max(packets, 4 * ONE), 4 * packets + 40 * ONE);
}

INLINE int64_t marked_step(const struct state* s, const struct spindrift_cc_sender* cc, uint64_t packets,
                           uint64_t over) {
    const uint64_t share = packets * ONE / s->ceiling;
    const int64_t step = (int64_t)(fair_step(s, packets) - min(over, ONE / 2) - share / pick(s->in_core, 8, 24));
    const mask_t young = below(cc->sent / cc->link.mtu, YOUNG_CEILINGS * s->ceiling / ONE) & below(ONE / 3, share);
    return pick(young & below(over, ONE / 8), share / 8, step);
}

INLINE int64_t unmarked_step(const struct state* s, uint64_t packets, uint64_t room, uint64_t over) {
    /* A whole window without a queue means that others have left: double. */
    const uint64_t least = pick(below(s->calm, min(packets, s->ceiling)), QUIET_STEP & is_quiet(s), ONE);
    const uint64_t catch_up = room * CATCH_UP_PACKETS * ONE / pick(s->in_core, packets, packets + 4 * ONE);
    const uint64_t step = max(room, least) + fair_step(s, packets) + (catch_up & (s->in_core | ~nonzero(debt_of(s))));
    /* A stall of a host ends. A queue that outlasts the window is one that no switch marks. */
    const mask_t standing = below(packets, s->queued) & below(3 * s->ceiling, 4 * packets);
    return pick(standing, -min(over, ONE / 2), min(step, LARGEST_STEP));
}

/* A resting flow hears little, so each ACK must count for more. Those that owe most are repaid most. */
INLINE int64_t debt_step(const struct state* s, const struct spindrift_cc_sender* cc, uint64_t room, uint64_t over) {
    const uint64_t debt = debt_of(s);
    const uint64_t repaid = debt * (pick(is_brisk(s, cc), ONE / 6, ONE / 32) + min(5 * room / 2, ONE));
    const uint64_t added = (min(debt, 3 * ONE) * min(over + over / 2, 3 * ONE / 16)) & ~is_brisk(s, cc);
    return (int64_t)(repaid / ONE - added / ONE);
}

/* On a path far longer than the configured one, each flow has its own idea of the base, and the one that is most wrong
 * would win. While such a path marks, plain additive increase and multiplicative decrease share it evenly. */
INLINE mask_t follows_marks(const struct state* s, const struct spindrift_cc_sender* cc) {
    return below(cc->link.base_rtt, s->base) & below(s->clean, 4 * s->window + MARK_MEMORY);
}

/* A short packet that flew alone, with nothing waiting behind it, has not tried the window. */
INLINE int is_app_limited(const struct state* s, const struct spindrift_cc_sender* cc) {
    return !(cc->in_flight | cc->backlog) && cc->event.bytes < cc->link.mtu && s->window >= (int64_t)ONE;
}

INLINE void on_ack(struct state* s, struct spindrift_cc_sender* cc) {
    const mask_t marked = has_flag(&cc->event, SPINDRIFT_CC_MARKED);
    const uint64_t acked = packets_in(cc, cc->event.bytes);
    measure(s, cc, cc->event.rtt, ~marked);
    s->rtt = min(value_or(cc->event.rtt, s->rtt), SECOND);

    const uint64_t delay = excess(s->rtt, s->base);
    const uint64_t target = (uint64_t)max(s->base, cc->link.base_rtt) * cc->parameters[TARGET_PERCENT] / 100;
    s->clean = min(s->clean + acked, 2 * QUIET_AFTER_CEILINGS * s->ceiling) & ~marked;
    s->calm = min(s->calm + acked, s->ceiling) & ~marked & below(3 * delay, target);
    s->roomy = below(delay, target);
    s->queued = min(s->queued + acked, 2 * QUIET_CEILINGS * s->ceiling) & ~s->roomy;
    s->limit = s->base + target;
    cc->exports[DELAY] = delay;

    /* Each round trip closes half of the gap to the target. Feedback is a round trip old, so more would oscillate. */
    const uint64_t room = min(excess(target, delay) * ONE / (2 * s->rtt), ONE) & ~marked;
    const uint64_t over = excess(delay, target) * ONE / (2 * s->rtt);
    const uint64_t packets = max(s->window, ONE);
    const int64_t step = follows_marks(s, cc) ? pick(marked, -ONE / 2, ONE * ONE / packets)
                         : marked             ? marked_step(s, cc, packets, over)
                                              : unmarked_step(s, packets, room, over);
    const int64_t repaid = s->window < (int64_t)ONE ? debt_step(s, cc, room, over & marked) : 0;
    const uint64_t penalty = cc->event.penalty * ONE / 128;
    s->window += (int64_t)((step + repaid - penalty) * acked) >> 16; /* eBPF has no signed division */
}

INLINE void on_missing(struct state* s, struct spindrift_cc_sender* cc) {
    /* A packet trimmed at the last hop passed that queue, so its time is the path's, less one serialisation. */
    const mask_t passed = has_flag(&cc->event, SPINDRIFT_CC_LAST_HOP) & nonzero(cc->event.rtt);
    measure(s, cc, (cc->event.rtt + cc->link.mtu * SECOND / cc->link.rate) & passed, 0);

    /* On a quiet path a loss is taken for chance, unless it hits the same packet twice. */
    s->clean &= ~has_flag(&cc->event, SPINDRIFT_CC_TRIMMED | SPINDRIFT_CC_RESENT);
    s->calm = s->roomy = 0;
    s->in_core = ~has_flag(&cc->event, SPINDRIFT_CC_LAST_HOP);
    const uint64_t in_use = pick(is_quiet(s), s->window, min(s->window, packets_in(cc, cc->in_flight) + ONE));
    s->window = (int64_t)max(in_use - packets_in(cc, cc->event.bytes), pick(is_quiet(s), ONE, -DEEPEST_DEBT));
}

INLINE void set_controls(struct state* s, struct spindrift_cc_sender* cc) {
    const mask_t quiet = is_quiet(s);
    const uint64_t ceiling = pick(quiet, QUIET_CEILINGS * s->ceiling, s->ceiling);
    s->window = (int64_t)clamp(s->window, -DEEPEST_DEBT, ceiling);
    s->settled = quiet & s->roomy & ~below(s->window, ceiling);

    /* Only whole packets leave. Rounding up now and then lets a window of 1.5 carry 1.5. */
    s->dither = (s->dither + GOLDEN_SECTION) % ONE;
    cc->window = (max(s->window, ONE) + s->dither) * cc->link.mtu / ONE;
    /* With the queue below its target, the last few packets are not worth a round trip of their own. */
    cc->window += cc->backlog & s->roomy & below(cc->backlog, cc->window);

    /* The rest starts at the answer, so packets keep the spacing that the bottleneck gave them. */
    cc->rate = cc->exports[REST] = 0;
    if (s->window < (int64_t)ONE) {
        const uint64_t rest = debt_of(s) * s->base / pick(is_brisk(s, cc), 8 * ONE / 3, 3 * ONE / 2);
        cc->rate = cc->link.mtu * SECOND / (value_or(cc->event.rtt, s->rtt) + rest + 1) & nonzero(rest);
        cc->exports[REST] = rest;
    }

    /* An ACK for every packet tells the path policy most. It is not worth the bandwidth if nothing is queued, or if
     * the host's own port is what flows wait for. */
    cc->ack_interval = cc->link.mtu & ~quiet & below(4 * s->calm, s->ceiling) & below(cc->sharing, 2);
    cc->exports[BASE] = s->base;
}

SPINDRIFT_CC_SENDER(cc) {
    struct state* s = SPINDRIFT_CC_VIEW(struct state, cc->state);
    switch (cc->event.kind) {
        case SPINDRIFT_CC_ACK:
            if (!(cc->event.flags | cc->event.penalty) &&
                ((s->settled && cc->event.rtt < s->limit) || is_app_limited(s, cc)))
                return SPINDRIFT_CC_OK;
            on_ack(s, cc);
            break;
        case SPINDRIFT_CC_NACK:
        case SPINDRIFT_CC_LOSS:
        case SPINDRIFT_CC_TIMEOUT: on_missing(s, cc); break;
        case SPINDRIFT_CC_START:
            s->least = PIPE_LONGEST_RTT + cc->link.base_rtt;
            s->rtt = 2 * cc->link.base_rtt;
            s->dither = spindrift_cc_random(&cc->random);
            s->window = (int64_t)packets_in(cc, bdp_of(&cc->link, cc->link.base_rtt) * 5 / 4);
            measure(s, cc, 0, 0);
            break;
        default: return SPINDRIFT_CC_OK;
    }
    set_controls(s, cc);
    return SPINDRIFT_CC_OK;
}
