/* RCCC: a sender spends credit, which the receiver hands out in turn at the rate of its own link. */
#pragma once

#include "pipe.h"

#define RCCC_UNIT 256         /* of the counters on the wire */
#define RCCC_GRANT 16384      /* the most in one turn */
#define RCCC_EMPTY_GRANT 1024 /* what a turn that grants nothing costs the pacer */

struct rccc_sender {
    int64_t credit;
    uint64_t seen;      /* the highest total that the receiver has granted */
    mask_t speculating; /* the first window is spent before any credit has arrived */
    mask_t known;       /* the receiver has state for this sender */
};

INLINE void rccc_hold_without_credit(const struct rccc_sender* rccc, struct spindrift_cc_sender* cc) {
    cc->wants = SPINDRIFT_CC_WANT_SEND | SPINDRIFT_CC_WANT_CREDIT | (SPINDRIFT_CC_WANT_HOLD & below(rccc->credit, 1));
}

INLINE void rccc_start(struct rccc_sender* rccc, const struct pipe* pipe) {
    rccc->credit = pipe->window;
    rccc->speculating = ALWAYS;
}

/* Charges the packet and works out the target that it carries. `most` bounds the backlog that it asks credit for. */
INLINE void rccc_on_send(struct rccc_sender* rccc, struct spindrift_cc_sender* cc, uint64_t most) {
    rccc->credit -= cc->event.bytes;
    int64_t want = min(cc->backlog, most) - rccc->credit;
    want = pick(rccc->speculating & nonzero(cc->backlog), max(want, cc->link.mtu), want);
    want = spindrift_cc_divide(want, max(cc->sharing, 1));
    cc->credit_target = max(cc->credit_target, (rccc->seen + want + RCCC_UNIT - 1) & -RCCC_UNIT);
}

INLINE void rccc_end_speculation(struct rccc_sender* rccc) {
    rccc->credit = pick(rccc->speculating, min(rccc->credit, 0), rccc->credit);
    rccc->speculating = 0;
}

INLINE void rccc_on_ack(struct rccc_sender* rccc) {
    rccc_end_speculation(rccc);
    rccc->known = ALWAYS;
}

INLINE void rccc_on_credit(struct rccc_sender* rccc, const struct pipe* pipe, const struct spindrift_cc_sender* cc) {
    rccc_on_ack(rccc);
    const uint64_t granted = max(cc->event.credit, rccc->seen);
    rccc->credit = min(rccc->credit + (granted - rccc->seen), pipe->window);
    rccc->seen = granted;
}

/* A receiver that has seen no whole packet grants nothing, so the last packet in flight is replaced free of charge. */
INLINE void rccc_on_loss(struct rccc_sender* rccc, const struct spindrift_cc_sender* cc) {
    rccc_end_speculation(rccc);
    rccc->credit = pick(rccc->known | below(cc->event.bytes, cc->in_flight), rccc->credit, 1);
}

/* What the receiver keeps for each sender. */
struct rccc_account {
    uint64_t target;
};

/* `share` is the fraction of the link that the pacer hands out. */
INLINE void rccc_receive(struct spindrift_cc_receiver* cc, uint64_t share) {
    struct rccc_account* account = SPINDRIFT_CC_VIEW(struct rccc_account, cc->state);
    if (cc->event.kind == SPINDRIFT_CC_DATA) {
        if (below(account->target, cc->event.credit) | has_flag(&cc->event, SPINDRIFT_CC_TRIMMED)) {
            account->target = max(account->target, cc->event.credit);
            cc->queue = SPINDRIFT_CC_ACTIVE_QUEUE;
        }
    } else if (cc->event.kind == SPINDRIFT_CC_TURN) {
        /* Credit that nobody asked for pays for resends after a sender's last target, and for its next message. */
        const int active = cc->queue == SPINDRIFT_CC_ACTIVE_QUEUE;
        const uint64_t grant = active ? clamp(account->target - cc->granted, 0, RCCC_GRANT) : RCCC_GRANT;
        cc->granted += grant;
        const int64_t surplus = cc->granted - account->target;
        if (surplus < 0) {
            cc->queue = SPINDRIFT_CC_ACTIVE_QUEUE;
        } else if (active || surplus < (int64_t)first_window(&cc->link)) {
            cc->queue = SPINDRIFT_CC_IDLE_QUEUE;
        } else {
            cc->queue = SPINDRIFT_CC_NO_QUEUE;
        }
        const uint64_t rate = cc->link.rate * 99 / 100 * share / ONE;
        cc->pause = value_or(grant, RCCC_EMPTY_GRANT) * SECOND / max(rate, 1);
    }
}
