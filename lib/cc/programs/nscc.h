/* NSCC: a window driven by ECN marks and queueing delay together.
 *
 *                  delay below target        delay at or above it
 *     unmarked     proportional increase     fair increase
 *     marked       hold; the path moves      multiplicative decrease
 */
#pragma once

#include "pipe.h"

enum { NSCC_TARGET_NS, NSCC_GAMMA_PERCENT, NSCC_PARAMETER_COUNT };
#define NSCC_PARAMETERS \
    [NSCC_TARGET_NS] = {"target-ns", 0, 0, PIPE_LONGEST_RTT}, [NSCC_GAMMA_PERCENT] = {"gamma-percent", 80, 1, 100}

enum { NSCC_AVERAGE_DELAY, NSCC_CUTS, NSCC_QUICK_ADAPTS, NSCC_EXPORT_COUNT };
#define NSCC_EXPORTS \
    [NSCC_AVERAGE_DELAY] = "average_delay_ns", [NSCC_CUTS] = "cuts", [NSCC_QUICK_ADAPTS] = "quick_adapts"

/* The gains are stated for 100 Gb/s and 12 us, and scale with the bandwidth-delay product. */
#define NSCC_REFERENCE_BDP UINT64_C(150000)
#define NSCC_REFERENCE_RTT (12 * MICROSECOND)
#define NSCC_FILTER 80 /* samples in the average delay */

struct nscc {
    uint64_t target;       /* queueing delay */
    uint64_t delay_sum;    /* NSCC_FILTER times the average delay */
    uint64_t pending;      /* growth not yet applied, times the window */
    uint64_t since_adjust; /* bytes acknowledged since growth was applied */
    uint64_t adjusted_at;
    uint64_t cut_at;
    uint64_t calm_bytes; /* acknowledged in a row with next to no delay */
    mask_t fast;

    /* Quick adapt. */
    uint64_t delivered; /* in this period */
    uint64_t period_end;
    mask_t armed;
    int64_t to_drain; /* bytes sent under the old window, whose bad news is already known */
};

INLINE void nscc_start(struct nscc* nscc, const struct pipe* pipe, struct spindrift_cc_sender* cc) {
    cc->window = pipe->window;
    nscc->adjusted_at = cc->event.now;
}

INLINE void nscc_set_window(const struct pipe* pipe, struct spindrift_cc_sender* cc, int64_t window) {
    cc->window = clamp(window, cc->link.mtu, pipe->window);
}

INLINE void nscc_measure(struct nscc* nscc, struct pipe* pipe, struct spindrift_cc_sender* cc) {
    pipe_measure(pipe, cc);
    nscc->target = value_or(cc->parameters[NSCC_TARGET_NS], pipe_target_delay(pipe, &cc->link));
    nscc->to_drain = max(nscc->to_drain - (int64_t)cc->event.bytes, 0);
}

INLINE uint64_t nscc_average(const struct nscc* nscc) { return nscc->delay_sum / NSCC_FILTER; }

/* Under heavy congestion, sets the window to what the last period delivered. True if the event needs nothing more. */
INLINE int nscc_quick_adapt(struct nscc* nscc, const struct pipe* pipe, struct spindrift_cc_sender* cc,
                            mask_t congested, uint64_t delay) {
    if (!(congested & nonzero(nscc->to_drain))) {
        const mask_t over = below(nscc->period_end, cc->event.now);
        const uint64_t delivered = nscc->delivered;
        const mask_t fire = over & nonzero(nscc->period_end) & (nscc->armed | below(4 * nscc->target, delay)) &
                            below(delivered, pipe->window / 8);
        nscc->delivered &= ~over;
        nscc->period_end = pick(over, cc->event.now + pipe->base + nscc->target, nscc->period_end);
        if (!fire) return 0;

        nscc_set_window(pipe, cc, delivered);
        nscc->to_drain = cc->in_flight;
        nscc->armed = 0;
        cc->exports[NSCC_QUICK_ADAPTS]++;
    }
    nscc->pending = nscc->since_adjust = 0;
    return 1;
}

INLINE void nscc_increase_in_proportion(struct nscc* nscc, const struct pipe* pipe, struct spindrift_cc_sender* cc,
                                        uint64_t acked, uint64_t delay) {
    const mask_t calm = below(delay, MICROSECOND);
    nscc->calm_bytes = (nscc->calm_bytes + acked) & calm;
    nscc->fast = (nscc->fast | below(cc->window, nscc->calm_bytes)) & calm;
    if (nscc->fast) {
        cc->window += acked * pipe->bdp / (4 * NSCC_REFERENCE_BDP);
    } else {
        const uint64_t alpha = 4 * cc->link.payload * pipe->bdp / NSCC_REFERENCE_BDP; /* per reference round trip */
        nscc->pending += acked * min(alpha * (nscc->target - delay) / NSCC_REFERENCE_RTT, pipe->window);
    }
}

INLINE void nscc_decrease(struct nscc* nscc, const struct pipe* pipe, struct spindrift_cc_sender* cc) {
    const uint64_t average = nscc_average(nscc);
    nscc->fast = nscc->calm_bytes = 0;
    if (!(below(nscc->target, average) & below(nscc->cut_at + pipe->base, cc->event.now))) return;

    const uint64_t cut = cc->parameters[NSCC_GAMMA_PERCENT] * (average - nscc->target) * ONE / (100 * average);
    cc->window -= cc->window * min(cut, ONE / 2) / ONE;
    nscc->cut_at = cc->event.now;
    cc->exports[NSCC_CUTS]++;
}

/* Applies pending growth every eight packets or once a round trip, the latter with a small bonus. */
INLINE void nscc_fulfil(struct nscc* nscc, const struct pipe* pipe, struct spindrift_cc_sender* cc) {
    const mask_t periodic = below(nscc->adjusted_at + pipe->longest, cc->event.now);
    if (!(periodic | below(8 * cc->link.mtu, nscc->since_adjust))) return;

    const uint64_t bonus = 15 * cc->link.payload * pipe->bdp / (100 * NSCC_REFERENCE_BDP);
    nscc_set_window(pipe, cc, cc->window + nscc->pending / cc->window + (bonus & periodic));
    nscc->pending = nscc->since_adjust = 0;
    nscc->adjusted_at = pick(periodic, cc->event.now, nscc->adjusted_at);
}

INLINE void nscc_on_ack(struct nscc* nscc, struct pipe* pipe, struct spindrift_cc_sender* cc) {
    const uint64_t acked = min(cc->event.bytes, 2 * PIPE_LARGEST_BDP);
    const mask_t marked = has_flag(&cc->event, SPINDRIFT_CC_MARKED);
    nscc_measure(nscc, pipe, cc);
    nscc->since_adjust += acked;
    nscc->delivered += acked;

    const mask_t sampled = nonzero(cc->event.rtt);
    const uint64_t delay = pick(sampled, clamp(cc->event.rtt - pipe->base, 0, SECOND), nscc_average(nscc));
    /* Delay without a mark is one bad path or a draining queue, and hardly counts. */
    const uint64_t counted = pick(sampled & ~marked & below(nscc->target, delay), pipe->base / 4, delay);
    nscc->delay_sum += counted - nscc_average(nscc);
    cc->exports[NSCC_AVERAGE_DELAY] = nscc_average(nscc);

    if (nscc_quick_adapt(nscc, pipe, cc, marked, delay)) return;
    if (delay < nscc->target) {
        if (!marked) nscc_increase_in_proportion(nscc, pipe, cc, acked, delay);
    } else if (marked) {
        nscc_decrease(nscc, pipe, cc);
    } else {
        nscc->pending += acked * (5 * cc->link.payload * pipe->bdp / NSCC_REFERENCE_BDP);
    }
    nscc_set_window(pipe, cc, cc->window - acked * cc->event.penalty / 128);
    nscc_fulfil(nscc, pipe, cc);
}

/* `charged` is false for a trim that something other than the window is dealing with. */
INLINE void nscc_on_nack(struct nscc* nscc, struct pipe* pipe, struct spindrift_cc_sender* cc, mask_t charged) {
    nscc_measure(nscc, pipe, cc);
    nscc->delay_sum += pipe->longest - nscc_average(nscc); /* a full queue stands for one round trip */
    nscc->armed = ALWAYS;
    if (nscc_quick_adapt(nscc, pipe, cc, ALWAYS, 0)) return;
    nscc_set_window(pipe, cc, cc->window - (cc->event.bytes & charged));
}

INLINE void nscc_on_timeout(const struct pipe* pipe, struct spindrift_cc_sender* cc) {
    nscc_set_window(pipe, cc, cc->window - cc->event.bytes);
}
