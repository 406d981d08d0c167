/* What an endpoint is doing, while it runs.
 *
 * Any thread may read. The thread that polls the endpoint makes the copy between two of its turns, so a reader that
 * is slow, or loses its core, delays only itself. A read from another thread takes some tens of microseconds. */
#ifndef SPINDRIFT_STATISTICS_H
#define SPINDRIFT_STATISTICS_H

#include "spindrift/spindrift.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Counters, by queue and by port. Each endpoint is one queue of its port. ---- */

SPINDRIFT_API size_t spindrift_counter_count(void);
SPINDRIFT_API const char* spindrift_counter_name(size_t index); /* null past the last */
/* Reads the first `count` counters, all at one moment. */
SPINDRIFT_API void spindrift_counters_read(spindrift_endpoint* endpoint, uint64_t* values, size_t count);
SPINDRIFT_API spindrift_status spindrift_counter_read(spindrift_endpoint* endpoint, const char* name, uint64_t* value);
/* The sums over all open endpoints on this endpoint's port. */
SPINDRIFT_API void spindrift_port_counters_read(spindrift_endpoint* endpoint, uint64_t* values, size_t count);

/* The time from post to completion that `share` (0 to 1) of a sample of all successful operations did not exceed. */
SPINDRIFT_API uint64_t spindrift_latency_ns(spindrift_endpoint* endpoint, double share);

/* ---- Tables. Each call fills at most `capacity` entries, whose sizeof is `size`, and gives how many there are. ----
 */

/* The congestion state towards one peer in one traffic class. It lasts until the peer has been idle for a while. */
typedef struct spindrift_flow {
    char peer[SPINDRIFT_ADDRESS_SIZE];
    char controller[32];
    char paths[32];
    uint64_t traffic_class;
    uint64_t window;     /* bytes */
    uint64_t in_flight;  /* bytes */
    uint64_t min_rtt_ns; /* this and the next are zero until one has been measured */
    uint64_t smoothed_rtt_ns;
    uint64_t queue;   /* the number of the endpoint here */
    uint64_t packets; /* sent, resends included */
    uint64_t bytes;   /* their payload */
    uint64_t retransmits;
    uint64_t marks;
    uint64_t trims;
    uint64_t losses;
    uint64_t cnps;
    char exports[128]; /* what the two programs show of their state, as "name=value name=value" */
    char profile[8];   /* "ip", or "local" for Unified Local, which has no controller and no path policy */
    /* What the controller goes by: the settings `link-gbps` and `base-rtt`, or what has been learnt in their place. */
    uint64_t link_bits_per_second;
    uint64_t base_rtt_ns;
} spindrift_flow;

/* The slowest first. */
SPINDRIFT_API size_t spindrift_flows_read(spindrift_endpoint* endpoint, spindrift_flow* flows, size_t size,
                                          size_t capacity);

/* What a flow has heard of one path. The counts wrap at 2^32. */
typedef struct spindrift_path {
    char peer[SPINDRIFT_ADDRESS_SIZE];
    uint64_t traffic_class;
    uint64_t source_port; /* the entropy that switches hash */
    uint64_t rtt_ns;      /* the latest sample */
    uint64_t acks;        /* that its packets set off; one ACK may cover many packets */
    uint64_t marks;
    uint64_t trims;
    uint64_t losses;
} spindrift_path;

/* The worst first: by losses and trims for each ACK, then by marks for each ACK, then by round trip. */
SPINDRIFT_API size_t spindrift_paths_read(spindrift_endpoint* endpoint, spindrift_path* paths, size_t size,
                                          size_t capacity);

/* Something that a healthy fabric does not do. */
typedef struct spindrift_anomaly {
    char kind[32];
    char peer[SPINDRIFT_ADDRESS_SIZE]; /* empty if it concerns the port */
    char evidence[128];
    uint64_t count;
    uint64_t age_ns; /* since it last happened */
} spindrift_anomaly;

/* The latest first. */
SPINDRIFT_API size_t spindrift_anomalies_read(spindrift_endpoint* endpoint, spindrift_anomaly* anomalies, size_t size,
                                              size_t capacity);

#ifdef __cplusplus
}
#endif

#endif
