/* Collectives: all-reduce and its relatives among a group of endpoints. docs/collectives.md is the guide.
 *
 * They never block. Each ends with one completion from spindrift_poll() or spindrift_wait(), among the endpoint's
 * others. Unless `progress` is `inline`, it also moves on while the caller is elsewhere. spindrift_cancel() takes a
 * collective's context too.
 *
 * An endpoint with a group keeps for itself the contexts whose top 16 bits are 0xc011, and the message queues 4094 and
 * 4095. A post that would get in a group's way there is refused with SPINDRIFT_INVALID_ARGUMENT.
 * With `progress = worker`, opening an endpoint's first group counts as posting to it. */
#ifndef SPINDRIFT_COLLECTIVE_H
#define SPINDRIFT_COLLECTIVE_H

#include "spindrift/spindrift.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Groups ---- */

typedef struct spindrift_group spindrift_group;

enum { SPINDRIFT_MAX_RANKS = 1024, SPINDRIFT_GROUP_DEPTH = 256 /* collectives posted and not yet polled */ };

/* Every rank gives the same, but for `rank`. */
typedef struct spindrift_group_options {
    size_t size;                  /* sizeof(spindrift_group_options) */
    const char* const* addresses; /* of each rank's endpoint, in the order of ranks */
    uint32_t ranks;
    uint32_t rank;
    uint32_t id;                 /* tells groups apart: an endpoint can use each number once */
    uint32_t traffic_class;      /* of all that the group sends */
    const char* reducer;         /* the address of an in-network reducer, or null */
    uint64_t reducer_timeout_ns; /* how long it has to answer before the ranks do without; zero for one second */
} spindrift_group_options;

/* Returns at once. The ranks meet while they poll, and collectives wait for that. */
SPINDRIFT_API spindrift_status spindrift_group_open(spindrift_endpoint* endpoint,
                                                    const spindrift_group_options* options, spindrift_group** group);
/* Cancels the collectives under way; each still gets its completion. Those that other ranks post later get
 * SPINDRIFT_PEER_RESET. Closing the endpoint closes its groups in the same way, and frees them. */
SPINDRIFT_API void spindrift_group_close(spindrift_group* group);
/* One line: whether the network reduces and why not, or why the group has failed. Valid until the next such call. */
SPINDRIFT_API const char* spindrift_group_describe(spindrift_group* group);

/* ---- Collectives ---- */

/* The sizes of `input` and `output`, in elements. In place means that the smaller lies in the larger, at block `rank`.
 */
typedef enum spindrift_collective_kind {
    SPINDRIFT_ALL_REDUCE = 0,     /* count, count */
    SPINDRIFT_REDUCE_SCATTER = 1, /* ranks * count, count */
    SPINDRIFT_ALL_GATHER = 2,     /* count, ranks * count */
    SPINDRIFT_BROADCAST = 3,      /* count at the root only, count */
    SPINDRIFT_ALL_TO_ALL = 4,     /* ranks * count, ranks * count; never in place */
    SPINDRIFT_BARRIER = 5,        /* none */
    SPINDRIFT_REDUCE = 6,         /* count, count at the root only */
    SPINDRIFT_GATHER = 7,         /* count, ranks * count at the root only */
    SPINDRIFT_SCATTER = 8,        /* ranks * count at the root only, count */
    SPINDRIFT_ALL_TO_ALL_V = 9,   /* as `shares` says; never in place */
} spindrift_collective_kind;

/* A type: one byte, which is true unless it is zero. Its sum is "or", and its product "and". Collectives also take the
 * integers of 8 to 64 bits, SPINDRIFT_FLOAT, SPINDRIFT_DOUBLE, SPINDRIFT_BFLOAT16 and SPINDRIFT_FLOAT16. */
enum { SPINDRIFT_BOOL = 32 };
/* A reduction: the sum, divided by the number of ranks; not for bool. Collectives also take SPINDRIFT_ADD,
 * SPINDRIFT_MULTIPLY, SPINDRIFT_MIN and SPINDRIFT_MAX, and for integers and bool SPINDRIFT_AND, _OR and _XOR. */
enum { SPINDRIFT_AVERAGE = 32 };

/* Where one is not available, all ranks use SPINDRIFT_DIRECT. */
typedef enum spindrift_algorithm {
    SPINDRIFT_ANY_ALGORITHM = 0, /* the best of those that give the same bits as SPINDRIFT_DIRECT */
    SPINDRIFT_DIRECT = 1,        /* each rank serves one share of the vector; reduces in the order of ranks */
    SPINDRIFT_RING = 2,          /* bulk goes to one neighbour only; reduces in another order, rounding at each rank */
    SPINDRIFT_IN_NETWORK = 3,    /* gives the same bits as SPINDRIFT_DIRECT */
    SPINDRIFT_HOSTS_FIRST = 4,   /* ranks at one IP address send a large vector once; rounds at each host */
} spindrift_algorithm;

/* The verb of a collective's completion. Its `value` is the spindrift_algorithm that was used. */
enum { SPINDRIFT_COLLECTIVE = 11 };

/* Zero it, then set what the kind needs. The buffers are lent until the completion, and need no alignment. */
typedef struct spindrift_collective {
    uint8_t kind;      /* spindrift_collective_kind */
    uint8_t type;      /* a spindrift_type, or SPINDRIFT_BOOL */
    uint8_t reduction; /* a spindrift_atomic, or SPINDRIFT_AVERAGE */
    uint8_t algorithm; /* spindrift_algorithm */
    uint32_t root;
    const void* input;
    void* output;
    uint64_t count;
    uint64_t timeout_ns; /* the deadline, counted from the post; zero for none */
    uint64_t context;    /* returned in the completion */
    union {
        uint64_t reserved;
        /* For SPINDRIFT_ALL_TO_ALL_V, in place of `count`: how many elements go to each rank, and then how many come
         * from each. The shares lie end to end in the buffers. These 2 * ranks numbers are copied by the post. */
        const uint64_t* shares;
    };
} spindrift_collective;

/* All ranks post the same collectives in the same order, and they complete in that order.
 * One that fails, for any reason, fails the group: on every rank, those under way and all later ones get its status. */
SPINDRIFT_API spindrift_status spindrift_group_post(spindrift_group* group, const spindrift_collective* collective);

#ifdef __cplusplus
}
#endif

#endif
