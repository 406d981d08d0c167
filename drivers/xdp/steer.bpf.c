// Runs in the kernel. It parts Spindrift's frames from the rest on a NIC that both use.
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>
#include <stdbool.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "rule.h"

enum {
    FRAGMENT_BITS = 0x3fff,
    VLAN_ID_BITS = 0x0fff,
    ROCE_PORT = 4791,
    CNP_OPCODE = 0x81,
    ETH_P_UFH = 0xe790,
    ETH_P_CSIG_COMPACT = 0x88b5,
    ETH_P_CSIG_WIDE = 0x88b6,
    UFH_SHORT = 0x40,
    UFH_SHORT_ADDRESS_BITS = 0x0fff,
};

const volatile struct steering_rule rule = {0};

// A socket for each receive queue.
struct {
    __uint(type, BPF_MAP_TYPE_XSKMAP);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} sockets SEC(".maps");

static __always_inline bool is_uet(__u8 protocol, const void* payload, const void* end) {
    if (protocol != IPPROTO_UDP) return protocol == rule.ip_protocol;
    const struct udphdr* udp = payload;
    const __u8* body = (const __u8*)(udp + 1);
    if ((const void*)(body + 1) > end) return false;
    if (udp->dest == bpf_htons(ROCE_PORT) && *body == CNP_OPCODE) return true;
    return (__u16)(bpf_ntohs(udp->dest) - rule.udp_port) < rule.udp_ports;
}

static __always_inline bool is_our_ipv4(const struct iphdr* ip, const void* end) {
    if ((const void*)(ip + 1) > end || ip->daddr != rule.address[0]) return false;
    if (rule.whole_address) return true;
    return ip->ihl == 5 && (ip->frag_off & bpf_htons(FRAGMENT_BITS)) == 0 && is_uet(ip->protocol, ip + 1, end);
}

static __always_inline bool is_our_ipv6(const struct ipv6hdr* ip, const void* end) {
    if ((const void*)(ip + 1) > end) return false;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        if (ip->daddr.in6_u.u6_addr32[i] != rule.address[i]) return false;
    }
    return rule.whole_address || is_uet(ip->nexthdr, ip + 1, end);
}

// The header is in the place of the MAC addresses. Its short form names a host by the low bits of its address.
static __always_inline bool is_our_ufh(const __be16* header) {
    const bool v4 = rule.ether_type == bpf_htons(ETH_P_IP);
    const __u32 own = bpf_ntohl(v4 ? rule.address[0] : rule.address[3]);
    const __u32 named = (__u32)bpf_ntohs(header[1]) << 16 | bpf_ntohs(header[2]);
    if ((*(const __u8*)header & UFH_SHORT) != 0) return ((named ^ own) & UFH_SHORT_ADDRESS_BITS) == 0;
    return v4 && named == own;
}

SEC("xdp")
int spindrift_steer(struct xdp_md* frame) {
    const void* end = (const void*)(long)frame->data_end;
    const __be16* start = (const __be16*)(long)frame->data;
    const __be16* type = start + ETH_ALEN;
    if ((const void*)(type + 3) > end) return XDP_PASS;
    if (*type == bpf_htons(ETH_P_8021Q)) {
        const __u16 vlan = bpf_ntohs(type[1]) & VLAN_ID_BITS;
        if (vlan != 0 && vlan != rule.vlan) return XDP_PASS;
        type += 2;
    }
    if (*type == bpf_htons(ETH_P_CSIG_COMPACT)) {
        type += 2;
    } else if (*type == bpf_htons(ETH_P_CSIG_WIDE)) {
        type += 4;
    }
    if ((const void*)(type + 1) > end) return XDP_PASS;
    const void* ip = type + 1;
    bool ours = false;
    if (*type == rule.ether_type) {
        ours = rule.ether_type == bpf_htons(ETH_P_IP) ? is_our_ipv4(ip, end) : is_our_ipv6(ip, end);
    } else if (rule.ufh && *type == bpf_htons(ETH_P_UFH)) {
        ours = is_our_ufh(start);
    }
    return ours ? (int)bpf_redirect_map(&sockets, frame->rx_queue_index, XDP_PASS) : XDP_PASS;
}
