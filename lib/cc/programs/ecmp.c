#include "spray.h"

SPINDRIFT_CC_PROGRAM(.summary = "One random path for each peer, as without spraying");

SPINDRIFT_CC_PATH(cc) {
    if (cc->event.kind == SPINDRIFT_CC_START) cc->state[0] = random_entropy(cc);
    cc->entropy = cc->state[0];
    return SPINDRIFT_CC_OK;
}
