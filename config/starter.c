/* A congestion controller to start from: additive increase, multiplicative decrease.
 * Build it with `spindrift cc build starter.c`, then try it with `spindrift cc check starter.bpf.o`. */
#include <spindrift/cc.h>

enum { CUT_PERCENT }; /* set without rebuilding: --cc starter.bpf.o:cut-percent=50 */
enum { CUTS };        /* shown in the statistics */
SPINDRIFT_CC_PROGRAM(.summary = "Additive increase, multiplicative decrease",
                     .parameters = {[CUT_PERCENT] = {"cut-percent", 25, 1, 90}}, .exports = {[CUTS] = "cuts"});

struct state { /* one for each peer; it starts as zeros */
    uint64_t next_cut;
};

SPINDRIFT_CC_SENDER(cc) {
    struct state* state = SPINDRIFT_CC_VIEW(struct state, cc->state);
    const struct spindrift_cc_event* event = &cc->event;
    const uint64_t rtt = spindrift_cc_max(cc->link.base_rtt, cc->min_rtt);
    const uint64_t most = spindrift_cc_bytes_in(cc->link.rate, rtt) * 3 / 2;

    if (event->kind == SPINDRIFT_CC_START) {
        cc->window = most;
    } else if (event->kind == SPINDRIFT_CC_ACK && !(event->flags & SPINDRIFT_CC_MARKED)) {
        cc->window += cc->link.mtu * event->bytes / cc->window; /* one packet more in each round trip */
    } else if (event->now >= state->next_cut) {                 /* a mark, a trim or a loss: cut once a round trip */
        cc->window -= cc->window * cc->parameters[CUT_PERCENT] / 100;
        state->next_cut = event->now + rtt;
        cc->exports[CUTS]++;
    }
    cc->window = spindrift_cc_clamp(cc->window, cc->link.mtu, most);
    return SPINDRIFT_CC_OK;
}
