/* What all shipped programs share: short names for the helpers of cc.h, and tests that are masks and not branches. */
#pragma once

#include <spindrift/cc.h>

#define INLINE SPINDRIFT_CC_INLINE
#define below spindrift_cc_below
#define pick spindrift_cc_select
#define min spindrift_cc_min
#define max spindrift_cc_max
#define clamp spindrift_cc_clamp
#define bytes_in spindrift_cc_bytes_in

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)
#define ONE UINT64_C(65536) /* of a fixed-point fraction */
#define BYTES_PER_MEGABIT 125000

/* All ones or zero. */
typedef uint64_t mask_t;
#define ALWAYS (~(mask_t)0)

INLINE mask_t nonzero(uint64_t value) { return below(0, value); }
INLINE mask_t has_flag(const struct spindrift_cc_event* event, uint32_t flag) { return nonzero(event->flags & flag); }
INLINE uint64_t value_or(uint64_t value, uint64_t fallback) { return pick(nonzero(value), value, fallback); }
