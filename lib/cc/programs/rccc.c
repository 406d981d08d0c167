#include "rccc.h"

enum { OVERSUBSCRIPTION_PERCENT };
enum { CREDIT };

SPINDRIFT_CC_PROGRAM(.summary = "UET's receiver-based controller: credit handed out in turn",
                     .parameters = {[OVERSUBSCRIPTION_PERCENT] = {"oversubscription-percent", 0, 0, 100000}},
                     .exports = {[CREDIT] = "credit"});

struct state {
    struct pipe pipe;
    struct rccc_sender rccc;
};

SPINDRIFT_CC_SENDER(cc) {
    struct state* s = SPINDRIFT_CC_VIEW(struct state, cc->state);
    switch (cc->event.kind) {
        case SPINDRIFT_CC_START:
            pipe_start(&s->pipe, &cc->link);
            rccc_start(&s->rccc, &s->pipe);
            cc->window = 2 * PIPE_LARGEST_BDP; /* credit is the only limit */
            break;
        case SPINDRIFT_CC_SEND: rccc_on_send(&s->rccc, cc, s->pipe.window); break;
        case SPINDRIFT_CC_CREDIT: rccc_on_credit(&s->rccc, &s->pipe, cc); break;
        case SPINDRIFT_CC_ACK:
            pipe_measure(&s->pipe, cc);
            s->pipe.window = s->pipe.bdp * 3 / 2; /* a short path earns no less credit */
            rccc_on_ack(&s->rccc);
            break;
        case SPINDRIFT_CC_NACK:
        case SPINDRIFT_CC_LOSS:
        case SPINDRIFT_CC_TIMEOUT: rccc_on_loss(&s->rccc, cc); break;
        default: break;
    }
    rccc_hold_without_credit(&s->rccc, cc);
    cc->exports[CREDIT] = s->rccc.credit;
    return SPINDRIFT_CC_OK;
}

/* Credit protects only the last hop. On an oversubscribed fabric the receiver also slows its pacer while packets come
 * marked or trimmed from the core. */
struct throttle {
    uint64_t withheld; /* the fraction of the link that is not handed out */
    uint64_t marking;  /* the smoothed fraction of packets that are marked */
    uint64_t calm_reviews;
    uint64_t review_at;
    uint64_t arrived, whole, marked, trimmed_in_core; /* since the last review */
};

INLINE void count_arrival(struct throttle* throttle, const struct spindrift_cc_event* event) {
    const mask_t trimmed = has_flag(event, SPINDRIFT_CC_TRIMMED);
    throttle->arrived++;
    throttle->whole += 1 & ~trimmed;
    throttle->marked += 1 & ~trimmed & has_flag(event, SPINDRIFT_CC_MARKED);
    throttle->trimmed_in_core += 1 & trimmed & ~has_flag(event, SPINDRIFT_CC_LAST_HOP);
}

INLINE void review(struct throttle* throttle, struct spindrift_cc_receiver* cc) {
    const uint64_t tolerated = ONE * 3 / 10;
    throttle->marking = (throttle->marking + throttle->marked * ONE / max(throttle->whole, 1)) / 2;

    uint64_t share = ONE - throttle->withheld;
    if (nonzero(throttle->trimmed_in_core) | below(tolerated, throttle->marking)) {
        share = max(share - throttle->trimmed_in_core * ONE / max(throttle->arrived, 1), 0);
        share -= share * max(throttle->marking - tolerated, 0) / (2 * ONE);
        throttle->calm_reviews = 0;
    } else {
        share += ONE / 100 << (min(throttle->calm_reviews++, 7) & ~nonzero(throttle->marked));
    }
    const uint64_t least = max(ONE * 90 / (uint64_t)cc->parameters[OVERSUBSCRIPTION_PERCENT], ONE / 100);
    throttle->withheld = ONE - clamp(share, least, ONE);

    /* After 1.125 to 1.875 round trips, so that receivers do not act in step. */
    throttle->review_at = cc->event.now + cc->link.base_rtt * (1152 + spindrift_cc_random(&cc->random) % 768) / 1024;
    throttle->arrived = throttle->whole = throttle->marked = throttle->trimmed_in_core = 0;
}

SPINDRIFT_CC_RECEIVER(cc) {
    struct throttle* throttle = SPINDRIFT_CC_VIEW(struct throttle, cc->shared);
    if (cc->parameters[OVERSUBSCRIPTION_PERCENT] > 100) {
        if (cc->event.now >= throttle->review_at) review(throttle, cc);
        if (cc->event.kind == SPINDRIFT_CC_DATA) count_arrival(throttle, &cc->event);
    }
    rccc_receive(cc, ONE - throttle->withheld);
    return SPINDRIFT_CC_OK;
}
