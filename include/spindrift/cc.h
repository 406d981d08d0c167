/* The hooks of congestion controllers and path policies.
 *
 * A program is loop-free, fixed-point C. The same source builds into Spindrift and into an eBPF object, and gets the
 * same inputs either way. Each hook takes one pointer, reads the event, updates its state and sets its controls.
 * Times are nanoseconds, sizes are wire bytes with headers, and rates are bytes per second. Every output is clamped.
 * A hook returns SPINDRIFT_CC_OK. Zero, which is also how eBPF ends a division by zero, is a fault: the program is
 * then replaced by the default.
 *
 * The verifier refuses loops, calls that are not inlined, writable globals and indexes that it cannot bound. It walks
 * every route through a hook, so each `if` in a row doubles its time; the helpers at the end of this file add no route.
 * The structs grow only into their reserved words, and an object built for an older version keeps working.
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
    SPINDRIFT_CC_MARKED = 1,    /* the packet carried an ECN mark */
    SPINDRIFT_CC_TRIMMED = 2,   /* the packet was trimmed */
    SPINDRIFT_CC_LAST_HOP = 4,  /* by the switch next to the receiver, which no other path avoids */
    SPINDRIFT_CC_RESENT = 8,    /* the packet had been sent before */
    SPINDRIFT_CC_CSIG = 16,     /* ACK, NACK: a switch wrote to the packet's CSIG tag, and the csig_ fields hold */
    SPINDRIFT_CC_NEW_LINK = 32, /* ACK: `link` has changed since the last event */
};

/* What a CSIG tag asks the switches for. It comes back with the worst value on the packet's path. */
enum spindrift_cc_csig_signal {
    SPINDRIFT_CC_CSIG_BANDWIDTH = 0,       /* the rate that a port leaves unused */
    SPINDRIFT_CC_CSIG_BANDWIDTH_SHARE = 1, /* the same, in percent of the port's speed */
    SPINDRIFT_CC_CSIG_DELAY = 2,           /* the time that the packet waited in one switch */
    SPINDRIFT_CC_CSIG_QUEUE = 3,           /* the time that the queue behind it needed to drain */
};

/* What the endpoint is configured with. Where `link-gbps` or `base-rtt` is not set and the port can only guess, the
 * sender and path hooks get what has been learnt of the way to their peer. */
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
    uint32_t csig_signal;
    uint32_t csig_locator; /* the number of the switch that had the worst value */
    uint64_t csig_value;   /* rounded down to the edge of its bucket */
    uint64_t reserved[1];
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

/* ---- Declaring a program ---- */

#define SPINDRIFT_CC_NAME_SIZE 32

/* A value that users set without recompiling: `--cc NAME:parameter=value`. */
struct spindrift_cc_parameter {
    char name[SPINDRIFT_CC_NAME_SIZE];
    int64_t value;    /* the default */
    int64_t min, max; /* what users may set; anything if both are 0 */
};

struct spindrift_cc_description {
    uint32_t version;
    uint32_t wants_cnps; /* an endpoint that runs the program answers ECN marks with CNPs */
    char summary[120];
    struct spindrift_cc_parameter parameters[SPINDRIFT_CC_PARAMETERS]; /* name the hooks' `parameters`, in order */
    char exports[SPINDRIFT_CC_EXPORTS][SPINDRIFT_CC_NAME_SIZE];        /* name their `exports`, for the statistics */
    uint64_t wants_csig; /* the fabric model tags packets for the program. On a real network the `csig` setting does */
};

/* A program is one file:
 *
 *     SPINDRIFT_CC_PROGRAM(.summary = "...", .parameters = {{"gain", 4, 1, 100}}, .exports = {"cuts"});
 *     SPINDRIFT_CC_SENDER(cc) { ...; return SPINDRIFT_CC_OK; }
 *
 * A controller has a SENDER hook and, if it works with credit, a RECEIVER hook. A path policy has a PATH hook.
 */
#define SPINDRIFT_CC_SENDER(cc) SPINDRIFT_CC_HOOK(sender, cc)
#define SPINDRIFT_CC_RECEIVER(cc) SPINDRIFT_CC_HOOK(receiver, cc)
#define SPINDRIFT_CC_PATH(cc) SPINDRIFT_CC_HOOK(path, cc)

/* Every function that a hook calls needs this. */
#define SPINDRIFT_CC_INLINE static inline __attribute__((always_inline))

/* A hook's `state`, or the receiver's `shared`, as a pointer to your own struct. Does not compile if that is too big.
 */
#define SPINDRIFT_CC_VIEW(type, words)                                                           \
    ((type*)((void)sizeof(struct {                                                               \
                 _Static_assert(sizeof(type) <= sizeof(words), #type " is larger than " #words); \
                 int fits;                                                                       \
             }),                                                                                 \
             (words)))

/* How Spindrift's own build finds the programs that it compiles natively. */
struct spindrift_cc_builtin {
    struct spindrift_cc_description description;
    uint64_t (**sender)(struct spindrift_cc_sender*);
    uint64_t (**receiver)(struct spindrift_cc_receiver*);
    uint64_t (**path)(struct spindrift_cc_path*);
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names in declarations */
#ifdef __bpf__
/* libbpf refuses an object whose only constants clang has put into .rodata.cst32 or the like, hence the anchor. */
#define SPINDRIFT_CC_PROGRAM(...)                                                        \
    __attribute__((section(".rodata"), used)) static const char spindrift_cc_anchor = 0; \
    __attribute__((section(".spindrift"), used))                                         \
    const struct spindrift_cc_description spindrift_cc_program = {.version = SPINDRIFT_CC_VERSION, __VA_ARGS__}
#define SPINDRIFT_CC_HOOK(hook, cc) \
    __attribute__((section("spindrift/" #hook), used)) uint64_t spindrift_cc_on_##hook(struct spindrift_cc_##hook* cc)
#else
/* The three pointers are tentative definitions: each stays null unless its hook is defined. */
#define SPINDRIFT_CC_PROGRAM(...)                                                                            \
    static uint64_t (*spindrift_cc_sender_hook)(struct spindrift_cc_sender*);                                \
    static uint64_t (*spindrift_cc_receiver_hook)(struct spindrift_cc_receiver*);                            \
    static uint64_t (*spindrift_cc_path_hook)(struct spindrift_cc_path*);                                    \
    const struct spindrift_cc_builtin SPINDRIFT_CC_SYMBOL = {{.version = SPINDRIFT_CC_VERSION, __VA_ARGS__}, \
                                                             &spindrift_cc_sender_hook,                      \
                                                             &spindrift_cc_receiver_hook,                    \
                                                             &spindrift_cc_path_hook}
#define SPINDRIFT_CC_HOOK(hook, cc)                                                                      \
    static uint64_t spindrift_cc_on_##hook(struct spindrift_cc_##hook*);                                 \
    static uint64_t (*spindrift_cc_##hook##_hook)(struct spindrift_cc_##hook*) = spindrift_cc_on_##hook; \
    static uint64_t spindrift_cc_on_##hook(struct spindrift_cc_##hook* cc)
#endif
/* NOLINTEND(bugprone-macro-parentheses) */

/* ---- Helpers. Each gives the same result built in and loaded. ---- */

enum spindrift_cc_helper { SPINDRIFT_CC_HELPER_SQRT = 1, SPINDRIFT_CC_HELPER_DIVIDE = 2 };

/* The square root, rounded down; and signed division, which eBPF lacks, rounded towards zero and 0 for a divisor of 0.
 */
#ifdef __bpf__
static uint64_t (*const spindrift_cc_sqrt)(uint64_t value) = (void*)SPINDRIFT_CC_HELPER_SQRT;
static int64_t (*const spindrift_cc_divide)(int64_t dividend, int64_t divisor) = (void*)SPINDRIFT_CC_HELPER_DIVIDE;
#else
#ifdef __cplusplus
extern "C" {
#endif
uint64_t spindrift_cc_sqrt(uint64_t value);
int64_t spindrift_cc_divide(int64_t dividend, int64_t divisor);
#ifdef __cplusplus
}
#endif
#endif

/* Hides what is known about a value from clang, which would otherwise turn masks back into branches or drop them. */
SPINDRIFT_CC_INLINE uint64_t spindrift_cc_opaque(uint64_t value) {
#ifdef __bpf__
    __asm__("" : "+r"(value));
#endif
    return value;
}

/* All ones if a < b, else zero. Like all that build on it, it takes signed or unsigned values of less than 2^62. */
SPINDRIFT_CC_INLINE uint64_t spindrift_cc_below(int64_t a, int64_t b) {
    return spindrift_cc_opaque((uint64_t)((int64_t)spindrift_cc_opaque((uint64_t)a - (uint64_t)b) >> 63));
}

/* `mask ? yes : no`, for a mask of all ones or zero. */
SPINDRIFT_CC_INLINE int64_t spindrift_cc_select(uint64_t mask, int64_t yes, int64_t no) {
    return no ^ ((yes ^ no) & (int64_t)mask);
}

SPINDRIFT_CC_INLINE int64_t spindrift_cc_min(int64_t a, int64_t b) {
    return spindrift_cc_select(spindrift_cc_below(a, b), a, b);
}

SPINDRIFT_CC_INLINE int64_t spindrift_cc_max(int64_t a, int64_t b) {
    return spindrift_cc_select(spindrift_cc_below(a, b), b, a);
}

SPINDRIFT_CC_INLINE int64_t spindrift_cc_clamp(int64_t value, int64_t least, int64_t most) {
    return spindrift_cc_max(spindrift_cc_min(value, most), least);
}

/* An index that the verifier accepts, into an array whose length is a power of two. It wraps. */
SPINDRIFT_CC_INLINE uint64_t spindrift_cc_index(uint64_t index, uint64_t length) {
    return spindrift_cc_opaque(spindrift_cc_opaque(index) & (length - 1));
}

/* 64 random bits: `spindrift_cc_random(&cc->random)`. It is SplitMix64, so one seed gives one run. */
SPINDRIFT_CC_INLINE uint64_t spindrift_cc_random(uint64_t* state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

/* The bytes that a rate carries in a time. Does not overflow up to 1600 Gb/s for a minute. */
SPINDRIFT_CC_INLINE uint64_t spindrift_cc_bytes_in(uint64_t rate, uint64_t time) {
    return rate / 1000 * time / 1000000;
}

#endif
