/* Credit guards the last hop and the window guards the core. A packet needs both. */
#include "nscc.h"
#include "rccc.h"

enum { CREDIT = NSCC_EXPORT_COUNT };

SPINDRIFT_CC_PROGRAM(.summary = "NSCC's window for the core and RCCC's credit for the last hop",
                     .parameters = {NSCC_PARAMETERS}, .exports = {NSCC_EXPORTS, [CREDIT] = "credit"});

struct state {
    struct pipe pipe;
    struct nscc nscc;
    struct rccc_sender rccc;
};

SPINDRIFT_CC_SENDER(cc) {
    struct state* s = SPINDRIFT_CC_VIEW(struct state, cc->state);
    switch (cc->event.kind) {
        case SPINDRIFT_CC_START:
            pipe_start(&s->pipe, &cc->link);
            nscc_start(&s->nscc, &s->pipe, cc);
            rccc_start(&s->rccc, &s->pipe);
            break;
        case SPINDRIFT_CC_SEND: rccc_on_send(&s->rccc, cc, min(s->pipe.window, cc->window + cc->link.mtu)); break;
        case SPINDRIFT_CC_CREDIT: rccc_on_credit(&s->rccc, &s->pipe, cc); break;
        case SPINDRIFT_CC_ACK:
            rccc_on_ack(&s->rccc);
            nscc_on_ack(&s->nscc, &s->pipe, cc);
            break;
        case SPINDRIFT_CC_NACK:
            rccc_on_loss(&s->rccc, cc);
            nscc_on_nack(&s->nscc, &s->pipe, cc, ~has_flag(&cc->event, SPINDRIFT_CC_LAST_HOP));
            break;
        case SPINDRIFT_CC_LOSS: rccc_on_loss(&s->rccc, cc); break;
        case SPINDRIFT_CC_TIMEOUT:
            rccc_on_loss(&s->rccc, cc);
            nscc_on_timeout(&s->pipe, cc);
            break;
        default: break;
    }
    rccc_hold_without_credit(&s->rccc, cc);
    cc->exports[CREDIT] = s->rccc.credit;
    return SPINDRIFT_CC_OK;
}

SPINDRIFT_CC_RECEIVER(cc) {
    rccc_receive(cc, ONE);
    return SPINDRIFT_CC_OK;
}
