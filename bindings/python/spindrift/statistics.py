"""The rows of an endpoint's tables. statistics.h explains the fields."""

from typing import NamedTuple


class Flow(NamedTuple):
    """The congestion state towards one peer in one traffic class."""

    peer: str
    controller: str
    paths: str
    traffic_class: int
    window: int
    in_flight: int
    min_rtt_ns: int
    smoothed_rtt_ns: int
    queue: int
    packets: int
    bytes: int
    retransmits: int
    marks: int
    trims: int
    losses: int
    cnps: int
    exports: str
    profile: str
    link_bits_per_second: int
    base_rtt_ns: int


class Path(NamedTuple):
    """What a flow has heard of one path."""

    peer: str
    traffic_class: int
    source_port: int
    rtt_ns: int
    acks: int
    marks: int
    trims: int
    losses: int


class Anomaly(NamedTuple):
    """Something that a healthy fabric does not do."""

    kind: str
    peer: str
    evidence: str
    times: int
    age_ns: int
