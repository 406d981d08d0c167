/* The hooks of congestion controllers and path policies.
 *
 * A program is loop-free, fixed-point C. The same source builds into Spindrift and into an eBPF object, and gets the
 * same inputs either way. Each hook takes one pointer, reads the event, updates its state and sets its controls.
 * Times are nanoseconds, sizes are wire bytes with headers, and rates are bytes per second. Every output is clamped.
 * A hook returns SPINDRIFT_CC_OK. Zero, which is also how eBPF ends a division by zero, is a fault: the program is
 * then replaced by the default.
 */
#ifndef SPINDRIFT_CC_H
#define SPINDRIFT_CC_H

#include <stdint.h>

#define SPINDRIFT_CC_VERSION 1
#define SPINDRIFT_CC_OK 1

#define SPINDRIFT_CC_PARAMETERS 16
#define SPINDRIFT_CC_EXPORTS 4
#define SPINDRIFT_CC_ENTROPIES 256 /* a path policy picks among these; each maps to one UDP source port */

enum spindrift_cc_event_kind {
    SPINDRIFT_CC_START = 0,   /* all hooks: the state is zero, and the controls need their first values */
    SPINDRIFT_CC_ACK = 1,     /* sender, path */
    SPINDRIFT_CC_NACK = 2,    /* sender, path: a switch trimmed one packet */
    SPINDRIFT_CC_LOSS = 3,    /* sender, path: one packet is missing although later ones arrived */
    SPINDRIFT_CC_TIMEOUT = 4, /* sender, path: one packet is missing and no later one arrived */
    SPINDRIFT_CC_CNP = 5,     /* sender */
    SPINDRIFT_CC_TIMER = 6,   /* sender */
    SPINDRIFT_CC_CREDIT = 7,  /* sender */
    SPINDRIFT_CC_SEND = 8,    /* path: pick an entropy. Sender, if it asked: one packet is leaving */
    SPINDRIFT_CC_DATA = 9,    /* receiver: a packet that asks for credit arrived, whole or trimmed */
    SPINDRIFT_CC_TURN = 10,   /* receiver: the credit pacer has reached this sender */
};

enum spindrift_cc_event_flag {
    SPINDRIFT_CC_MARKED = 1,   /* the packet carried an ECN mark */
    SPINDRIFT_CC_TRIMMED = 2,  /* the packet was trimmed */
    SPINDRIFT_CC_LAST_HOP = 4, /* by the switch next to the receiver, which no other path avoids */
    SPINDRIFT_CC_RESENT = 8,   /* the packet had been sent before */
};

/* What the endpoint is configured with. */
struct spindrift_cc_link {
    uint64_t rate;     /* of this host's port */
    uint64_t base_rtt; /* of the longest path, unloaded */
    uint64_t mtu;      /* wire bytes of a full packet */
    uint64_t payload;  /* payload bytes of a full packet */
    uint64_t trimming; /* 1 if switches trim, 0 if they drop */
};

struct spindrift_cc_event {
    uint32_t kind;
    uint32_t flags;
    uint64_t now;
    uint64_t bytes;   /* ACK: all that it newly reports as arrived. Otherwise the one packet's size */
    uint64_t rtt;     /* of the packet, less time that either host spent not polling; 0 if unknown */
    uint64_t entropy; /* the packet's; SPINDRIFT_CC_ENTROPIES if unknown */
    uint64_t credit;  /* CREDIT: all granted so far. DATA: all that the sender has asked for so far */
    uint64_t penalty; /* ACK: the receiver's request to slow down, 0 to 127 */
    uint64_t reserved[3];
};

enum spindrift_cc_want {
    SPINDRIFT_CC_WANT_SEND = 1,   /* call the sender hook for every packet that leaves */
    SPINDRIFT_CC_WANT_CREDIT = 2, /* put `credit_target` in requests, so that the receiver grants credit */
    SPINDRIFT_CC_WANT_HOLD = 4,   /* send nothing for now */
};

/* One per congestion context: all traffic to one peer in one class. */
struct spindrift_cc_sender {
    struct spindrift_cc_event event;

    /* Kept up to date by the endpoint. */
    uint64_t in_flight; /* after an ACK or a SEND, but with a trimmed or lost packet still counted */
    uint64_t backlog;   /* waiting to be sent or resent, roughly */
    uint64_t sent;      /* so far, resends included */
    uint64_t min_rtt;   /* the least round trip measured; 0 before the first */
    uint64_t sharing;   /* contexts that are waiting for the port, this one included */

    /* Controls. They keep their values between calls. */
    uint64_t window;        /* bytes in flight; at least one packet may always be */
    uint64_t rate;          /* pacing; 0 for none */
    uint64_t timer;         /* when to get a TIMER event; 0 for none. Zeroed when it fires */
    uint64_t ack_interval;  /* ask for an ACK after this many bytes; 0 leaves it to the receiver */
    uint64_t credit_target; /* all the credit wanted so far */
    uint64_t wants;
    uint64_t reserved[4];

    struct spindrift_cc_link link;
    uint64_t random; /* the state of the random helper */
    uint64_t state[32];
    int64_t parameters[SPINDRIFT_CC_PARAMETERS];
    int64_t exports[SPINDRIFT_CC_EXPORTS];
};

enum spindrift_cc_queue {
    SPINDRIFT_CC_NO_QUEUE = 0,
    SPINDRIFT_CC_ACTIVE_QUEUE = 1, /* served in turn */
    SPINDRIFT_CC_IDLE_QUEUE = 2,   /* served in turn while the active queue is empty */
};

/* One per endpoint. `granted`, `queue` and `state` belong to the sender that the event is about. */
struct spindrift_cc_receiver {
    struct spindrift_cc_event event;

    /* Controls. */
    uint64_t granted; /* all the credit given so far; a rise sends a credit packet */
    uint64_t queue;   /* where this sender waits for its next turn */
    uint64_t pause;   /* TURN: the time until the next turn of any sender */
    uint64_t reserved[4];

    struct spindrift_cc_link link;
    uint64_t random;
    uint64_t state[8];
    uint64_t shared[16]; /* the same for every sender */
    int64_t parameters[SPINDRIFT_CC_PARAMETERS];
};

/* One per congestion context. */
struct spindrift_cc_path {
    struct spindrift_cc_event event;

    uint64_t entropy; /* control, on SEND: below SPINDRIFT_CC_ENTROPIES */
    uint64_t min_rtt; /* as the sender's */
    uint64_t window;  /* the sender's */
    uint64_t reserved[4];

    struct spindrift_cc_link link;
    uint64_t random;
    uint64_t state[128];
    int64_t parameters[SPINDRIFT_CC_PARAMETERS];
    int64_t exports[SPINDRIFT_CC_EXPORTS];
};

#endif
