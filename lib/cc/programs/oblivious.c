#include "spray.h"

SPINDRIFT_CC_PROGRAM(.summary = "Sprays evenly over all entropies, whatever happens to them");

SPINDRIFT_CC_PATH(cc) {
    struct walk* walk = SPINDRIFT_CC_VIEW(struct walk, cc->state);
    if (cc->event.kind == SPINDRIFT_CC_SEND) {
        cc->entropy = walk_step(walk, cc);
    } else if (cc->event.kind == SPINDRIFT_CC_START) {
        walk_restart(walk, cc);
    }
    return SPINDRIFT_CC_OK;
}
