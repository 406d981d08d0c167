/* The walk over all entropies, skipping those with a penalty. Each skip works off some of a penalty, so a path that
 * was bad is tried again in the end.
 */
#pragma once

#include "spray.h"

#define BITMAP_WORDS (ENTROPIES / 64)
#define BITMAP_MAX_PENALTY 15

struct bitmap {
    struct walk walk;
    uint64_t penalised[BITMAP_WORDS]; /* a bit for each entropy, so that a search needs no loop */
    uint8_t penalty[ENTROPIES];
};

INLINE void bitmap_add_penalty(struct bitmap* bitmap, uint64_t entropy, int64_t change) {
    uint8_t* penalty = &bitmap->penalty[spindrift_cc_index(entropy, ENTROPIES)];
    uint64_t* word = &bitmap->penalised[spindrift_cc_index(entropy / 64, BITMAP_WORDS)];
    const uint64_t bit = UINT64_C(1) << entropy % 64;
    *penalty = (uint8_t)min(*penalty + change, BITMAP_MAX_PENALTY);
    *word = (*word & ~bit) | (bit & nonzero(*penalty));
}

INLINE void bitmap_learn(struct bitmap* bitmap, enum feedback feedback, uint64_t entropy) {
    static const uint8_t penalties[8] = {[MARKED] = 1, [TRIMMED] = 4, [LOST] = BITMAP_MAX_PENALTY};
    if (feedback > GOOD) bitmap_add_penalty(bitmap, entropy, penalties[spindrift_cc_index(feedback, 8)]);
}

/* If `key` has the bit `width`, swaps each group of that many bits with its neighbour. */
INLINE uint64_t swap_groups(uint64_t bits, uint64_t key, uint64_t width) {
    const uint64_t lower = ALWAYS / ((UINT64_C(1) << width) + 1);
    const uint64_t distance = key & width;
    return (bits & lower) << distance | (bits & ~lower) >> distance;
}

/* The number of the lowest set bit. A de Bruijn sequence gives each such bit its own top six bits. */
INLINE uint64_t lowest_bit(uint64_t bits) {
    static const uint8_t positions[64] = {0,  1,  48, 2,  57, 49, 28, 3,  61, 58, 50, 42, 38, 29, 17, 4,
                                          62, 55, 59, 36, 53, 51, 43, 22, 45, 39, 33, 30, 24, 18, 12, 5,
                                          63, 47, 56, 27, 60, 41, 37, 16, 54, 35, 52, 21, 44, 32, 23, 11,
                                          46, 26, 40, 15, 34, 20, 31, 10, 25, 14, 19, 9,  13, 8,  7,  6};
    return positions[spindrift_cc_index((bits & -bits) * 0x03f79d71b4cb0a89U >> 58, 64)];
}

/* The first position without a penalty in one quarter of the walk, from the current one on; else ENTROPIES. */
INLINE uint64_t bitmap_search_word(const struct bitmap* bitmap, uint64_t word) {
    const uint64_t key = bitmap->walk.key;
    uint64_t clear = ~bitmap->penalised[spindrift_cc_index(word ^ key / 64, BITMAP_WORDS)];
    clear = swap_groups(swap_groups(swap_groups(clear, key, 1), key, 2), key, 4);
    clear = swap_groups(swap_groups(swap_groups(clear, key, 8), key, 16), key, 32);

    const int64_t passed = bitmap->walk.position - 64 * word;
    clear &= ALWAYS << clamp(passed, 0, 63) & below(passed, 64);
    return pick(nonzero(clear >> 32 | (uint32_t)clear), 64 * word + lowest_bit(clear), ENTROPIES);
}

INLINE uint64_t bitmap_search(const struct bitmap* bitmap) {
    return min(min(bitmap_search_word(bitmap, 0), bitmap_search_word(bitmap, 1)),
               min(bitmap_search_word(bitmap, 2), bitmap_search_word(bitmap, 3)));
}

INLINE uint64_t bitmap_choose(struct bitmap* bitmap, struct spindrift_cc_path* cc) {
    struct walk* walk = &bitmap->walk;
    const uint64_t next = walk_entropy(walk);
    if (bitmap->penalty[next]) {
        walk->position = bitmap_search(bitmap);
        if (walk->position == ENTROPIES) {
            walk_restart(walk, cc);
            walk->position = bitmap_search(bitmap) % ENTROPIES; /* if all have a penalty, any will do */
        }
        bitmap_add_penalty(bitmap, next, -1);
    }
    return walk_step(walk, cc);
}
