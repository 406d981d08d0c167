/* Programs that must be refused or survived. Each is built with -DFAULT_<name>. */
#include <spindrift/cc.h>

#ifdef FAULT_newer
#undef SPINDRIFT_CC_VERSION
#define SPINDRIFT_CC_VERSION 99
#endif

#if defined(FAULT_older)
/* The description as it was before it had wants_csig. */
__attribute__((section(".spindrift"), used)) const struct {
    uint32_t version;
    char rest[__builtin_offsetof(struct spindrift_cc_description, wants_csig) - sizeof(uint32_t)];
} spindrift_cc_program = {1, "\0\0\0\0An older program"};
#elif !defined(FAULT_undeclared)
SPINDRIFT_CC_PROGRAM(.summary = "A program with a fault", .parameters = {{"value"}, {"after"}});
#endif

#if defined(FAULT_entropy)
SPINDRIFT_CC_PATH(cc) {
    if (cc->state[0]++ >= cc->parameters[1]) cc->entropy = cc->parameters[0];
    return SPINDRIFT_CC_OK;
}
#elif !defined(FAULT_hookless)

#if defined(FAULT_global)
uint64_t calls;
#elif defined(FAULT_call)
__attribute__((noinline)) static uint64_t twice(uint64_t value) { return 2 * value; }
#endif

#define BRANCH(n) \
    if (cc->state[n] > cc->window) cc->state[(n) + 1] = sum = 3 * sum + (n);
#define TWO_BRANCHES(n) BRANCH(n) BRANCH((n) + 1)
#define FOUR_BRANCHES(n) TWO_BRANCHES(n) TWO_BRANCHES((n) + 2)
#define FOURTEEN_BRANCHES(n) FOUR_BRANCHES(n) FOUR_BRANCHES((n) + 4) FOUR_BRANCHES((n) + 8) TWO_BRANCHES((n) + 12)

SPINDRIFT_CC_SENDER(cc) {
    cc->window = 100000;
    if (cc->state[0]++ < cc->parameters[1]) return SPINDRIFT_CC_OK;
#if defined(FAULT_loop)
    while (cc->window > cc->in_flight) cc->window -= cc->window / 3;
#elif defined(FAULT_outside)
    ((uint64_t*)(cc + 1))[0] = 1;
#elif defined(FAULT_index)
    cc->state[cc->event.bytes] = 1;
#elif defined(FAULT_table)
    static const uint64_t windows[4] = {1, 20, 300, 4000};
    cc->window = windows[spindrift_cc_index(cc->event.bytes, 8)];
#elif defined(FAULT_pointer)
    cc->window = *(uint64_t*)cc->state[1];
#elif defined(FAULT_global)
    cc->window = ++calls;
#elif defined(FAULT_call)
    cc->window = twice(cc->in_flight);
#elif defined(FAULT_branches)
    uint64_t sum = 1;
    FOURTEEN_BRANCHES(0);
    FOURTEEN_BRANCHES(14);
    cc->window = sum;
#elif defined(FAULT_window)
    cc->window = cc->parameters[0];
#elif defined(FAULT_divide)
    cc->window /= cc->parameters[0];
#elif defined(FAULT_hold)
    cc->wants = SPINDRIFT_CC_WANT_HOLD;
#endif
    return SPINDRIFT_CC_OK;
}
#endif
