#include "nscc.h"

SPINDRIFT_CC_PROGRAM(.summary = "UET's sender-based controller: a window driven by ECN marks and delay",
                     .parameters = {NSCC_PARAMETERS}, .exports = {NSCC_EXPORTS});

struct state {
    struct pipe pipe;
    struct nscc nscc;
};

SPINDRIFT_CC_SENDER(cc) {
    struct state* s = SPINDRIFT_CC_VIEW(struct state, cc->state);
    switch (cc->event.kind) {
        case SPINDRIFT_CC_START:
            pipe_start(&s->pipe, &cc->link);
            nscc_start(&s->nscc, &s->pipe, cc);
            break;
        case SPINDRIFT_CC_ACK: nscc_on_ack(&s->nscc, &s->pipe, cc); break;
        case SPINDRIFT_CC_NACK: nscc_on_nack(&s->nscc, &s->pipe, cc, ALWAYS); break;
        case SPINDRIFT_CC_TIMEOUT: nscc_on_timeout(&s->pipe, cc); break;
        default: break;
    }
    return SPINDRIFT_CC_OK;
}
