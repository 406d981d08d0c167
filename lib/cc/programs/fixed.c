#include "pipe.h"

enum { WINDOW, RATE_MBPS };

SPINDRIFT_CC_PROGRAM(
        .summary = "No congestion control: a fixed window, and a fixed rate if one is set",
        .parameters = {[WINDOW] = {"window", 0, 0, 2 * PIPE_LARGEST_BDP}, [RATE_MBPS] = {"rate-mbps", 0, 0, 10000000}});

SPINDRIFT_CC_SENDER(cc) {
    /* Unless set, the window is 1.5 bandwidth-delay products of the configured round trip, or of a longer measured one.
     */
    const uint64_t rtt = clamp(cc->min_rtt, cc->link.base_rtt, PIPE_LONGEST_RTT);
    cc->window = value_or(cc->parameters[WINDOW], bdp_of(&cc->link, rtt) * 3 / 2);
    cc->rate = cc->parameters[RATE_MBPS] * BYTES_PER_MEGABIT;
    return SPINDRIFT_CC_OK;
}
