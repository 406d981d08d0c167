/* DCQCN (Zhu et al., SIGCOMM 2015): a rate that each CNP cuts, and that timers and a byte counter bring back.
 *
 * It was made for fabrics that lose nothing. Two additions let it live on others: a window of a few bandwidth-delay
 * products bounds what is in flight, and trimmed packets count as one CNP in each increase period.
 */
#include "pipe.h"

enum {
    G_INVERSE,
    ALPHA_PERIOD_NS,
    INCREASE_PERIOD_NS,
    BYTE_COUNTER,
    FAST_STAGES,
    ADDITIVE_MBPS,
    HYPER_MBPS,
    MIN_MBPS,
    WINDOW_BDPS
};
enum { ALPHA_PPM, TARGET_RATE, CUTS };

SPINDRIFT_CC_PROGRAM(.summary = "RoCEv2's controller: a rate that CNPs cut", .wants_cnps = 1,
                     .parameters =
                         {
                             [G_INVERSE] = {"g-inverse", 256, 1, 65536},
                             [ALPHA_PERIOD_NS] = {"alpha-period-ns", 55 * MICROSECOND, MICROSECOND, SECOND},
                             [INCREASE_PERIOD_NS] = {"increase-period-ns", 55 * MICROSECOND, MICROSECOND, SECOND},
                             [BYTE_COUNTER] = {"byte-counter", 10000000, 1024, INT64_C(1) << 40},
                             [FAST_STAGES] = {"fast-stages", 5, 0, 1000},
                             [ADDITIVE_MBPS] = {"additive-mbps", 0, 0, 10000000},
                             [HYPER_MBPS] = {"hyper-mbps", 0, 0, 10000000},
                             [MIN_MBPS] = {"min-mbps", 0, 0, 10000000},
                             [WINDOW_BDPS] = {"window-bdps", 2, 1, 1000},
                         },
                     .exports = {[ALPHA_PPM] = "alpha_ppm", [TARGET_RATE] = "target_rate", [CUTS] = "cuts"});

#define ALPHA_ONE (UINT64_C(1) << 20)

struct state {
    struct pipe pipe;
    uint64_t rate, target;
    uint64_t alpha;
    uint64_t timer_stage, byte_stage;
    uint64_t alpha_due, increase_due; /* times; 0 before the first cut */
    uint64_t bytes_due;               /* a value of `sent` */
    uint64_t trims_count_from;
};

/* A rate parameter, whose default is a fraction of the line rate. */
INLINE uint64_t rate_or(const struct spindrift_cc_sender* cc, int parameter, uint64_t divisor) {
    return value_or(cc->parameters[parameter] * BYTES_PER_MEGABIT, cc->link.rate / divisor);
}

INLINE void cut(struct state* s, struct spindrift_cc_sender* cc) {
    s->target = s->rate;
    s->rate = min(max(s->rate - s->rate * s->alpha / (2 * ALPHA_ONE), rate_or(cc, MIN_MBPS, 1000)), cc->link.rate);
    s->alpha += (ALPHA_ONE - s->alpha) / cc->parameters[G_INVERSE];
    s->timer_stage = s->byte_stage = 0;
    s->alpha_due = cc->event.now + cc->parameters[ALPHA_PERIOD_NS];
    s->increase_due = s->trims_count_from = cc->event.now + cc->parameters[INCREASE_PERIOD_NS];
    s->bytes_due = cc->sent + cc->parameters[BYTE_COUNTER];
    cc->exports[CUTS]++;
}

INLINE void increase(struct state* s, const struct spindrift_cc_sender* cc) {
    const int64_t hyper_stages = min(s->timer_stage, s->byte_stage) - cc->parameters[FAST_STAGES];
    const mask_t recovered = below(cc->parameters[FAST_STAGES], max(s->timer_stage, s->byte_stage));
    const uint64_t step = pick(below(0, hyper_stages), clamp(hyper_stages, 0, 1000) * rate_or(cc, HYPER_MBPS, 10),
                               rate_or(cc, ADDITIVE_MBPS, 20) & recovered);
    s->target = min(s->target + step, cc->link.rate);
    s->rate = (s->rate + s->target + 1) / 2;
}

INLINE void on_timer(struct state* s, const struct spindrift_cc_sender* cc) {
    if (cc->event.now >= s->alpha_due) {
        s->alpha -= (s->alpha + cc->parameters[G_INVERSE] - 1) / cc->parameters[G_INVERSE];
        s->alpha_due = cc->event.now + cc->parameters[ALPHA_PERIOD_NS];
    }
    if (cc->event.now >= s->increase_due) {
        s->timer_stage++;
        s->increase_due = cc->event.now + cc->parameters[INCREASE_PERIOD_NS];
        increase(s, cc);
    }
}

SPINDRIFT_CC_SENDER(cc) {
    struct state* s = SPINDRIFT_CC_VIEW(struct state, cc->state);
    switch (cc->event.kind) {
        case SPINDRIFT_CC_START:
            pipe_start(&s->pipe, &cc->link);
            s->rate = s->target = cc->link.rate;
            s->alpha = ALPHA_ONE;
            break;
        case SPINDRIFT_CC_CNP: cut(s, cc); break;
        case SPINDRIFT_CC_NACK:
            if (cc->event.now >= s->trims_count_from) cut(s, cc);
            break;
        case SPINDRIFT_CC_TIMER: on_timer(s, cc); break;
        case SPINDRIFT_CC_ACK:
            pipe_measure(&s->pipe, cc);
            if (cc->sent >= s->bytes_due) {
                s->byte_stage++;
                s->bytes_due = cc->sent + cc->parameters[BYTE_COUNTER];
                increase(s, cc);
            }
            break;
        default: break;
    }

    /* At line rate the port does the pacing, and once alpha has decayed too the timers have nothing left to do. */
    const mask_t slowed = below(s->rate, cc->link.rate);
    cc->rate = s->rate & slowed;
    cc->timer = min(s->alpha_due, s->increase_due) & (slowed | nonzero(s->alpha));
    cc->window = s->pipe.bdp * cc->parameters[WINDOW_BDPS];
    cc->exports[ALPHA_PPM] = s->alpha * 1000000 / ALPHA_ONE;
    cc->exports[TARGET_RATE] = s->target;
    return SPINDRIFT_CC_OK;
}
