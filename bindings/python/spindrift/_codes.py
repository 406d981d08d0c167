"""The numbers of the C headers, under the same names. They are plain integers, since enums are slow to look up."""

WRITE = 0
WRITE_NOTIFY = 1
READ = 2
SEND = 3
RECEIVE = 4
ATOMIC = 5
FETCH_ATOMIC = 6
FENCE = 7
MESSAGE_SEND = 9
MESSAGE_RECEIVE = 10
WATCH_PEER = 12

PIECES = 1
ORDERED = 1 << 3
TAGGED = 1 << 4
HAS_VALUE = 1 << 5
NOTIFY = 1 << 5
MATCHED = 1 << 6
FROM_PEER = 1 << 8
WATCH = 1 << 9
PEEK = 1 << 10
DISCARD = 1 << 12

ALL_REDUCE = 0
REDUCE_SCATTER = 1
ALL_GATHER = 2
BROADCAST = 3
ALL_TO_ALL = 4
BARRIER = 5
REDUCE = 6
GATHER = 7
SCATTER = 8
ALL_TO_ALL_V = 9
