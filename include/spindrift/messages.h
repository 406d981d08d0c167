/* Ordered and tagged messages, counters and injection: what MPI and libfabric need beyond spindrift.h.
 * They are posted and polled like any other operation. docs/messages.md is the guide. */
#ifndef SPINDRIFT_MESSAGES_H
#define SPINDRIFT_MESSAGES_H

#include "spindrift/spindrift.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Messages ----
 *
 * A message goes from our `queue` to `peer_queue` at `peer`, which may be this endpoint itself. Queues need no opening.
 * It is matched with the oldest receive on that queue that fits it, or else waits there for one. Messages from one
 * endpoint to another in one traffic class are matched in the order of their posts; they may complete in any order.
 *
 * A send of up to SPINDRIFT_EAGER_LIMIT bytes completes once the peer has it, matched or not. A larger one, or one
 * for which the peer has no room, stays in the sender's buffer until a receive takes it.
 * `value` travels with the flag SPINDRIFT_HAS_VALUE.
 *
 * A receive's completion has the message's `length`, `tag` and `value`, and its sender in `peer` and `peer_queue`.
 * A receive that is too short is filled, and gets SPINDRIFT_TOO_LONG and the full length; its sender succeeds.
 * A cancel or a deadline takes back a receive only until it is matched, so that neither loses a message. */
enum { SPINDRIFT_MESSAGE_SEND = 9, SPINDRIFT_MESSAGE_RECEIVE = 10 }; /* verbs; neither takes pieces */

/* An untagged message of one packet that is sent once, by UUD, and succeeds as it leaves. It may be lost, repeated or
 * overtaken, and is dropped unless a receive is waiting. It takes SPINDRIFT_INJECT and SPINDRIFT_HAS_VALUE. */
enum { SPINDRIFT_DATAGRAM_SEND = 13 };

enum { SPINDRIFT_QUEUES = 4096, SPINDRIFT_EAGER_LIMIT = 16384, SPINDRIFT_INJECT_LIMIT = 256 };

/* Flags of an operation. */
enum {
    /* For any verb. */
    SPINDRIFT_QUIET = 1 << 1, /* a success gives no completion; a failure still does */

    /* For writes, atomics and message sends, without pieces. A read may be ordered, and then sees earlier writes. */
    SPINDRIFT_INJECT = 1 << 2,  /* up to SPINDRIFT_INJECT_LIMIT bytes are copied: the buffer is free after the post */
    SPINDRIFT_ORDERED = 1 << 3, /* in order with this class's ordered operations and messages; fails those after it */

    /* For message sends and receives. */
    SPINDRIFT_TAGGED = 1 << 4, /* meets only other tagged ones, whose `tag` is equal outside the receive's `ignore` */

    /* For message sends. */
    SPINDRIFT_HAS_VALUE = 1 << 5,  /* also in the flags of the receive's completion */
    SPINDRIFT_MATCHED = 1 << 6,    /* completes only once it is in a receive's buffer */
    SPINDRIFT_DEFERRABLE = 1 << 7, /* travels as UET's deferrable send, which in-network collectives use */
    SPINDRIFT_UNORDERED =
        1 << 12, /* is sprayed, and matched as it arrives; one of several packets waits at its sender */

    /* For message receives. */
    SPINDRIFT_FROM_PEER = 1 << 8, /* takes only messages from `peer_queue` at `peer` */
    SPINDRIFT_WATCH = 1 << 9,     /* with FROM_PEER: fails within twice peer-timeout if that peer dies or restarts */
    SPINDRIFT_PEEK = 1 << 10,     /* describes a waiting message and leaves it; SPINDRIFT_NOT_FOUND if none fits */
    SPINDRIFT_CLAIM = 1 << 11,    /* with PEEK, reserves it under `context`; alone, receives what `context` reserved */
    SPINDRIFT_DISCARD = 1 << 12,  /* with PEEK or with CLAIM, drops the message */
    /* Not for tagged receives. Takes one message after another, each with a completion whose `offset` is its place
     * in the buffer, until fewer than the operation's `offset` bytes are left, or none. */
    SPINDRIFT_MULTI = 1 << 13,
};

/* In the flags of a completion, beside SPINDRIFT_TAGGED and SPINDRIFT_HAS_VALUE: more are to come from this
 * multi-receive. The first without it, which has no message if it follows a cancel, gives the buffer back. */
enum { SPINDRIFT_MORE = 1 };

/* A write with notification carries `queue` and `peer_queue` too, and its notification shows them as a receive would.
 */

/* ---- Chosen keys ---- */

/* As spindrift_region_expose, under a key from 1 to 2^48 - 1 that peers can know, or guess, without being told.
 * SPINDRIFT_TRY_AGAIN if a region has that key. After a revoke it may be used again, and then opens the new region.
 * An operation that had begun on the old one fails. */
SPINDRIFT_API spindrift_status spindrift_region_expose_as(spindrift_endpoint* endpoint, uint64_t key, void* memory,
                                                          size_t length, unsigned rights);

/* ---- Counters ----
 *
 * An operation whose `counter` is not zero adds one to that counter as it ends, before its completion can be polled.
 * A multi-receive counts each message. Counters move only while the endpoint makes progress. */
typedef uint16_t spindrift_op_counter;

typedef struct spindrift_counts {
    uint64_t successes;
    uint64_t failures;
} spindrift_counts;

/* An endpoint has up to 4,095 counters, which start at zero. Close one only when nothing counts on it any more. */
SPINDRIFT_API spindrift_status spindrift_op_counter_open(spindrift_endpoint* endpoint, spindrift_op_counter* counter);
SPINDRIFT_API spindrift_status spindrift_op_counter_close(spindrift_endpoint* endpoint, spindrift_op_counter counter);
SPINDRIFT_API spindrift_status spindrift_op_counter_read(spindrift_endpoint* endpoint, spindrift_op_counter counter,
                                                         spindrift_counts* counts);
/* Counts what peers do to a region: with SPINDRIFT_REMOTE_WRITE in `accesses`, each write or atomic once it has been
 * applied in full; with SPINDRIFT_REMOTE_READ, each read once it has been accepted. Counter zero stops that. */
SPINDRIFT_API spindrift_status spindrift_region_count(spindrift_endpoint* endpoint, uint64_t key, unsigned accesses,
                                                      spindrift_op_counter counter);

#ifdef __cplusplus
}
#endif

#endif
