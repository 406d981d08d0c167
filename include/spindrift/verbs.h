/* Operations and completions: the plain data that crosses Spindrift's interface. Include spindrift.h. */
#ifndef SPINDRIFT_VERBS_H
#define SPINDRIFT_VERBS_H

#include <stddef.h>
#include <stdint.h>

typedef enum spindrift_status {
    SPINDRIFT_OK = 0, /* for an operation: applied in full at the target */

    /* From calls. */
    SPINDRIFT_TRY_AGAIN = 1,        /* a queue is full: poll, then repeat the call */
    SPINDRIFT_INVALID_ARGUMENT = 2, /* a field is out of range, or a setting is wrong */
    SPINDRIFT_LIMIT_REACHED = 3,    /* no room for another peer, region or endpoint */
    SPINDRIFT_NOT_FOUND = 4,        /* no such region, or no such operation under way */
    SPINDRIFT_SYSTEM_ERROR = 5,     /* the port or the operating system refused */

    /* The target refused. */
    SPINDRIFT_BAD_KEY = 16,     /* the key names no region, or the region was revoked meanwhile */
    SPINDRIFT_BAD_RANGE = 17,   /* outside the region */
    SPINDRIFT_NO_RIGHT = 18,    /* the region does not allow this verb */
    SPINDRIFT_MISALIGNED = 19,  /* an atomic's target is not aligned to its size */
    SPINDRIFT_BAD_JOB = 20,     /* the target belongs to another job */
    SPINDRIFT_NO_ENDPOINT = 21, /* the peer's address has no endpoint of that number */
    SPINDRIFT_NO_RECEIVE = 22,  /* a send found no receive before its deadline */
    SPINDRIFT_TOO_LONG = 23,    /* the message exceeds the receive that it met; both get this status */
    SPINDRIFT_UNSUPPORTED = 24, /* the target lacks this operation */
    SPINDRIFT_REMOTE_ERROR = 25,
    SPINDRIFT_RANKS_DISAGREE = 26, /* the ranks of a collective differ in operation, type, size or root */

    /* Stopped early. Part of it may have been applied, and the target has confirmed that nothing more will land. */
    SPINDRIFT_CANCELLED = 32,
    SPINDRIFT_TIMED_OUT = 33,

    /* None of it was applied: it stood behind a fence or an ordered operation, and something before that failed. */
    SPINDRIFT_DEPENDENCY_FAILED = 34,

    /* Stopped without the target's word: any part of it may have been applied, or may still be. */
    SPINDRIFT_CANCELLED_UNCONFIRMED = 48,
    SPINDRIFT_TIMED_OUT_UNCONFIRMED = 49,
    SPINDRIFT_PEER_TIMEOUT = 50,     /* the peer was silent for peer-timeout */
    SPINDRIFT_PEER_RESET = 51,       /* the peer restarted or gave up the connection; later operations start afresh */
    SPINDRIFT_MTU_MISMATCH = 52,     /* the path drops even small packets, or a pod differs in payload-mtu */
    SPINDRIFT_CLOSED = 53,           /* the endpoint was closed */
    SPINDRIFT_KEY_MISMATCH = 54,     /* the ends differ in key-file; or, with one, the peer has never answered */
    SPINDRIFT_DOMAIN_STOPPED = 55,   /* max-bad-tags frames had a wrong tag; loading keys starts it again */
    SPINDRIFT_PROFILE_MISMATCH = 56, /* one end has profile = local for the other, which has profile = ip */
    SPINDRIFT_PEER_BUSY = 57,        /* the peer answered, but for peer-timeout it or the path had no room */
    SPINDRIFT_CRC_MISMATCH = 58,     /* the ends differ in crc */
    SPINDRIFT_PEER_GONE = 59, /* the one endpoint that this peer means has closed or died, or the peer was removed */
} spindrift_status;

typedef enum spindrift_verb {
    SPINDRIFT_WRITE = 0,
    SPINDRIFT_WRITE_NOTIFY = 1, /* once every byte is in place, the target gets a notification that holds `value` */
    SPINDRIFT_READ = 2,
    SPINDRIFT_SEND = 3,
    SPINDRIFT_RECEIVE = 4, /* takes one message from any peer; receives are used oldest first */
    SPINDRIFT_ATOMIC = 5,
    SPINDRIFT_FETCH_ATOMIC = 6,
    SPINDRIFT_FENCE = 7, /* later operations to this peer start once all earlier ones have ended, or fail with them */
    SPINDRIFT_NOTIFICATION = 8, /* in completions only: a peer's notifying write or read is complete */
    /* Moves nothing. It ends, with the cause as its status, within twice peer-timeout after `peer` dies or restarts. */
    SPINDRIFT_WATCH_PEER = 12,
} spindrift_verb;

/* Bitwise operations take integers only, and those that order values take no complex type. */
typedef enum spindrift_atomic {
    SPINDRIFT_ADD = 0,
    SPINDRIFT_MIN = 1,
    SPINDRIFT_MAX = 2,
    SPINDRIFT_AND = 3,
    SPINDRIFT_OR = 4,
    SPINDRIFT_XOR = 5,
    SPINDRIFT_SWAP = 6,
    SPINDRIFT_COMPARE_SWAP = 7,
    SPINDRIFT_SUBTRACT = 8,
    SPINDRIFT_MULTIPLY = 9,
    SPINDRIFT_LOGICAL_AND = 10, /* these three store 1 or 0 */
    SPINDRIFT_LOGICAL_OR = 11,
    SPINDRIFT_LOGICAL_XOR = 12,
    SPINDRIFT_LOAD = 13,       /* changes nothing */
    SPINDRIFT_INVALIDATE = 14, /* changes nothing, and has a NIC drop its cached copy */
    /* These store `value` if `compare`, on the left, stands in that relation to the target. */
    SPINDRIFT_SWAP_IF_NOT_EQUAL = 15,
    SPINDRIFT_SWAP_IF_LESS_OR_EQUAL = 16,
    SPINDRIFT_SWAP_IF_LESS = 17,
    SPINDRIFT_SWAP_IF_GREATER_OR_EQUAL = 18,
    SPINDRIFT_SWAP_IF_GREATER = 19,
    SPINDRIFT_MASKED_SWAP = 20, /* stores (target & compare) ^ value */
} spindrift_atomic;

typedef enum spindrift_type {
    SPINDRIFT_UINT64 = 0,
    SPINDRIFT_INT64 = 1,
    SPINDRIFT_UINT32 = 2,
    SPINDRIFT_INT32 = 3,
    SPINDRIFT_FLOAT = 4,
    SPINDRIFT_DOUBLE = 5,
    SPINDRIFT_INT8 = 6,
    SPINDRIFT_UINT8 = 7,
    SPINDRIFT_INT16 = 8,
    SPINDRIFT_UINT16 = 9,
    SPINDRIFT_INT128 = 10,
    SPINDRIFT_UINT128 = 11,
    SPINDRIFT_FLOAT_COMPLEX = 12,
    SPINDRIFT_DOUBLE_COMPLEX = 13,
    SPINDRIFT_LONG_DOUBLE = 14,
    SPINDRIFT_LONG_DOUBLE_COMPLEX = 15,
    SPINDRIFT_BFLOAT16 = 16,
    SPINDRIFT_FLOAT16 = 17,
} spindrift_type;

/* What peers may do to a region. Atomics need both rights, but for SPINDRIFT_LOAD. */
enum {
    SPINDRIFT_REMOTE_READ = 1,
    SPINDRIFT_REMOTE_WRITE = 2,
    SPINDRIFT_REMOTE_NOTIFY = 4,
    SPINDRIFT_REMOTE_IDEMPOTENT = 8, /* the owner accepts that a write may land twice, or late */
};

/* Another implementation knows such a region by this bit, so add it to the key that you hand to one. */
#define SPINDRIFT_KEY_IDEMPOTENT (UINT64_C(1) << 63)

/* Flags of an operation. */
#define SPINDRIFT_PIECES 1 /* `buffer` is an array of `length` pieces */

/* For a write or a read, with SPINDRIFT_PIECES: the pieces are spindrift_keyed_piece, each in a region of its own. */
#define SPINDRIFT_KEYED (1 << 14)
/* For a read, with SPINDRIFT_PIECES: once every byte has come, the target gets a notification that holds `value`, and
 * this flag. The region of `key` must have SPINDRIFT_REMOTE_NOTIFY. */
#define SPINDRIFT_NOTIFY (1 << 5)
/* For an atomic: `buffer` has `length` bytes of operands, and then as many compare values if the operation has those.
 * A fetch overwrites the operands with the old values. Types of more than 8 bytes need this flag.
 * Only a vector that neither fetches nor compares can be injected. */
#define SPINDRIFT_VECTOR (1 << 6)
/* For a write or a read, without pieces, on a region with SPINDRIFT_REMOTE_IDEMPOTENT. It goes by RUDI, for which the
 * target keeps no state. A copy of a write may land after its completion. */
#define SPINDRIFT_IDEMPOTENT (1 << 13)

/* Class 0 is the default, and a higher class is sent before a lower one. */
enum { SPINDRIFT_TRAFFIC_CLASSES = 4 };

/* A peer, as one endpoint knows it. */
typedef uint32_t spindrift_peer;

/* One part of a scattered operation. Sends and receives join their pieces in order and ignore `offset`. */
typedef struct spindrift_piece {
    void* buffer;
    uint64_t length;
    uint64_t offset; /* in the region, counted from the operation's offset */
} spindrift_piece;

typedef struct spindrift_keyed_piece {
    void* buffer;
    uint64_t length;
    uint64_t offset; /* in its region */
    uint64_t key;
} spindrift_keyed_piece;

/* Zero it, then set what the verb needs. Buffers and piece lists are lent until the completion. */
typedef struct spindrift_op {
    uint8_t verb;   /* spindrift_verb */
    uint8_t atomic; /* spindrift_atomic */
    uint8_t type;   /* spindrift_type */
    uint8_t traffic_class;
    uint16_t flags;
    uint16_t counter; /* this, the queues, `tag` and `ignore` belong to messages.h */
    spindrift_peer peer;
    uint16_t queue;
    uint16_t peer_queue;
    void* buffer;
    uint64_t length; /* bytes, at most 2^32 - 1 in all */
    union {
        uint64_t key; /* of the target's region */
        uint64_t tag;
    };
    uint64_t offset; /* in that region */
    uint64_t value;  /* an atomic's operand as a bit pattern in the low bits, or a notification's value */
    union {
        uint64_t compare; /* compare-and-swap stores `value` if the target equals this */
        uint64_t ignore;
    };
    uint64_t timeout_ns; /* the deadline, counted from the post; zero for none */
    uint64_t context;    /* returned in the completion; also names the operation to cancel */
} spindrift_op;

typedef struct spindrift_completion {
    uint64_t context; /* a notification holds the region's key here */
    uint64_t value;   /* a fetching atomic's old value, or a notification's value */
    union {
        uint64_t offset; /* where a notified write began */
        uint64_t tag;
    };
    uint32_t length; /* bytes moved; for a receive that was too short, the bytes needed */
    spindrift_peer peer;
    uint16_t status; /* spindrift_status */
    uint8_t verb;    /* spindrift_verb */
    uint8_t flags;   /* this, the queues and `tag` belong to messages.h */
    uint16_t queue;
    uint16_t peer_queue;
} spindrift_completion;

#endif
