#include "bitmap.h"

SPINDRIFT_CC_PROGRAM(.summary = "Sprays evenly, but skips entropies that were marked, trimmed or lost");

SPINDRIFT_CC_PATH(cc) {
    struct bitmap* bitmap = SPINDRIFT_CC_VIEW(struct bitmap, cc->state);
    switch (cc->event.kind) {
        case SPINDRIFT_CC_START: walk_restart(&bitmap->walk, cc); break;
        case SPINDRIFT_CC_SEND: cc->entropy = bitmap_choose(bitmap, cc); break;
        default: bitmap_learn(bitmap, feedback_of(&cc->event), cc->event.entropy); break;
    }
    return SPINDRIFT_CC_OK;
}
