#include "bitmap.h"

SPINDRIFT_CC_PROGRAM(.summary = "Reuses each unmarked entropy once, and otherwise chooses as bitmap does");

#define CAPACITY 512

struct state {
    struct bitmap bitmap;
    uint64_t head, tail;
    uint8_t good[CAPACITY];
};

SPINDRIFT_CC_PATH(cc) {
    struct state* s = SPINDRIFT_CC_VIEW(struct state, cc->state);
    if (cc->event.kind == SPINDRIFT_CC_START) {
        walk_restart(&s->bitmap.walk, cc);
    } else if (cc->event.kind == SPINDRIFT_CC_SEND) {
        cc->entropy =
            s->head != s->tail ? s->good[spindrift_cc_index(s->head++, CAPACITY)] : bitmap_choose(&s->bitmap, cc);
    } else {
        const enum feedback feedback = feedback_of(&cc->event);
        bitmap_learn(&s->bitmap, feedback, cc->event.entropy);
        if (feedback == GOOD && s->tail - s->head < CAPACITY) {
            s->good[spindrift_cc_index(s->tail++, CAPACITY)] = (uint8_t)cc->event.entropy;
        }
    }
    return SPINDRIFT_CC_OK;
}
