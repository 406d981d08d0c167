/* A controller for short queues. It steers by the longest wait at any one switch, which CSIG tags report.
 *
 * - That wait needs no estimate of the unloaded path, and holds nothing of the hosts or of the way back. So the target
 *   can be two packets. An ACK without it falls back to its round trip, with a target that leaves room for the noise.
 * - Every ACK moves the window towards what would meet the target. Growth on top of that goes by the window's square
 *   root, so shares converge, and the queue stands little above the target however many flows share it.
 * - A flow starts small, since one full window from each sender of an incast would fill any queue.
 */
#include "pipe.h"

enum { TARGET_PERCENT, RTT_TARGET_PERCENT, START_PERCENT };
enum { DELAY, BOTTLENECK, BY_CSIG, BY_RTT };

SPINDRIFT_CC_PROGRAM(.summary = "Short queues, by the delay that switches report in CSIG tags, or else by round trips",
                     .parameters = {[TARGET_PERCENT] = {"target-percent", 8, 1, 400},
                                    [RTT_TARGET_PERCENT] = {"rtt-target-percent", 50, 1, 400},
                                    [START_PERCENT] = {"start-percent", 8, 0, 150}},
                     .exports = {[DELAY] = "delay_ns",
                                 [BOTTLENECK] = "bottleneck_switch",
                                 [BY_CSIG] = "acks_by_csig",
                                 [BY_RTT] = "acks_by_rtt"},
                     .wants_csig = 1);

/* Windows are packets in fixed point. A step is for each packet acknowledged. */
#define LEAST_WINDOW (ONE / 256)
#define PACED_BELOW (4 * ONE)
#define GAP_PERCENT 60   /* of the gap to the target closes in a round trip. Feedback is that old, so no more may */
#define GROWTH_PERCENT 3 /* of the window's root, each round trip */
#define START_STEP (2 * ONE)
#define CALM_STEP (ONE / 4)
#define CALM_PACKETS (8 * ONE) /* more than a window of these without a queue means that others have left */
#define GOLDEN_SECTION 40503

struct state {
    struct pipe pipe;
    uint64_t window;
    uint64_t rtt;  /* of the latest ACK */
    uint64_t calm; /* packets acknowledged in a row with next to no delay */
    uint64_t dither;
    mask_t starting;
};

INLINE uint64_t packets_in(const struct spindrift_cc_sender* cc, uint64_t bytes) { return bytes * ONE / cc->link.mtu; }

/* A mark and a long round trip that the tag knows nothing of come from a switch that ignores it. */
INLINE mask_t trusts_tag(const struct state* s, const struct spindrift_cc_event* event, uint64_t by_rtt) {
    const mask_t is_time = ~below(event->csig_signal, SPINDRIFT_CC_CSIG_DELAY);
    const mask_t missed =
        has_flag(event, SPINDRIFT_CC_MARKED) & below(4 * event->csig_value + s->pipe.longest / 4, by_rtt);
    return has_flag(event, SPINDRIFT_CC_CSIG) & is_time & ~missed;
}

INLINE void steer(struct state* s, uint64_t acked, uint64_t delay, uint64_t target, uint64_t penalty) {
    s->calm = min(s->calm + acked, s->window + CALM_PACKETS) & below(2 * delay, target);
    s->starting &= below(delay, target + s->pipe.longest / 4) & ~nonzero(penalty);

    const uint64_t gap = max(target - delay, 0) * ONE / (s->pipe.base + target) * GAP_PERCENT / 100;
    const uint64_t room = pick(below(s->calm, s->window + CALM_PACKETS), gap, CALM_STEP);
    const uint64_t over = min(max(delay - target, 0) * ONE / (s->pipe.base + delay) * GAP_PERCENT / 100, ONE / 2);
    const uint64_t root = spindrift_cc_sqrt(s->window * ONE);
    const uint64_t growth = root * GROWTH_PERCENT / 100 * ONE / max(s->window, ONE);
    /* eBPF has no signed division. */
    const int64_t step = ((int64_t)((room - over - penalty) * min(s->window, ONE)) >> 16) + (int64_t)growth;
    /* Below one packet ACKs are rare and their news is old, so each counts for less. */
    const int64_t change = (step * (int64_t)(acked * min(root, ONE) / ONE)) >> 16;
    s->window = max(s->window + pick(s->starting, START_STEP * acked / ONE, change), s->window / 2);
}

INLINE void on_ack(struct state* s, struct spindrift_cc_sender* cc) {
    const struct spindrift_cc_event* event = &cc->event;
    pipe_measure(&s->pipe, cc);
    s->rtt = min(value_or(event->rtt, s->rtt), SECOND);
    const uint64_t by_rtt = max(s->rtt - s->pipe.base, 0);
    const mask_t tagged = trusts_tag(s, event, by_rtt);
    const uint64_t delay = pick(tagged, event->csig_value, by_rtt);
    const uint64_t percent = pick(tagged, cc->parameters[TARGET_PERCENT], cc->parameters[RTT_TARGET_PERCENT]);
    const uint64_t target = max(s->pipe.longest * percent / 100, cc->link.mtu * SECOND / cc->link.rate);
    steer(s, min(packets_in(cc, event->bytes), max(s->window, ONE)), delay, target, event->penalty * ONE / 128);

    cc->exports[DELAY] = delay;
    cc->exports[BOTTLENECK] = event->csig_locator & tagged;
    cc->exports[BY_CSIG] += tagged & 1;
    cc->exports[BY_RTT] += ~tagged & 1;
}

/* A missing packet costs its own size, or a quarter of a window that has no packet to spare. */
INLINE void on_missing(struct state* s, struct spindrift_cc_sender* cc) {
    const uint64_t in_use = min(s->window, packets_in(cc, cc->in_flight) + ONE);
    s->window = max(in_use - packets_in(cc, cc->event.bytes), (uint64_t)min(in_use, ONE) * 3 / 4);
    s->calm = s->starting = 0;
}

INLINE void set_controls(struct state* s, struct spindrift_cc_sender* cc) {
    s->window = clamp(s->window, LEAST_WINDOW, packets_in(cc, s->pipe.window));
    /* Only whole packets leave. Pacing gives a small window its fraction; a large one is rounded up now and then. */
    const mask_t small = below(s->window, PACED_BELOW);
    s->dither = (s->dither + GOLDEN_SECTION) % ONE;
    cc->window = (s->window + pick(small, ONE - 1, s->dither)) / ONE * cc->link.mtu;

    /* Below one packet, a rest follows each answer. It leaves out the queue, or many flows would swing together. */
    const uint64_t rest = s->pipe.base * max(ONE - s->window, 0) / s->window;
    const uint64_t spacing = s->rtt * ONE / max(s->window, ONE) + rest;
    cc->rate = cc->link.mtu * SECOND / (spacing + 1) & small & ~s->starting;
}

SPINDRIFT_CC_SENDER(cc) {
    struct state* s = SPINDRIFT_CC_VIEW(struct state, cc->state);
    switch (cc->event.kind) {
        case SPINDRIFT_CC_START:
            pipe_start(&s->pipe, &cc->link);
            s->window = max(packets_in(cc, s->pipe.bdp) * cc->parameters[START_PERCENT] / 100, ONE);
            s->rtt = s->pipe.base;
            s->dither = spindrift_cc_random(&cc->random);
            s->starting = ALWAYS;
            cc->ack_interval = cc->link.mtu; /* an ACK reflects one tag */
            break;
        case SPINDRIFT_CC_ACK: on_ack(s, cc); break;
        case SPINDRIFT_CC_NACK:
        case SPINDRIFT_CC_LOSS:
        case SPINDRIFT_CC_TIMEOUT: on_missing(s, cc); break;
        default: return SPINDRIFT_CC_OK;
    }
    set_controls(s, cc);
    return SPINDRIFT_CC_OK;
}
