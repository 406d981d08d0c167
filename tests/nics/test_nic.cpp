#include "tests/nics/test_nic.hpp"

#include <bus_driver.h>
#include <ethdev_driver.h>
#include <linux/if_packet.h>
#include <pthread.h>
#include <rte_flow_driver.h>
#include <rte_malloc.h>
#include <rte_mbuf_dyn.h>
#include <rte_thash.h>
#include <rte_timer.h>
#include <sys/socket.h>

#include <deque>
#include <mutex>

#include "base/clock.hpp"
#include "drivers/dpdk/eal.hpp"
#include "drivers/interface.hpp"
#include "wire/ip.hpp"

namespace spindrift::testing {
namespace {

using Frame = std::vector<std::byte>;
using Key = std::array<std::uint8_t, 52>;

constexpr std::size_t kTableSize = 128;
constexpr std::size_t kRingFrames = 1024;

// One lock for all NICs and cables.
std::recursive_mutex hardware;

// Not in step with ours, and 2.5 ns a tick.
std::uint64_t device_ticks() { return 123456789 + nanoseconds_of(Clock{}.now()) * 2 / 5; }

struct Spread {
    std::uint16_t queue_of(Bytes frame) const {
        wire::IpView ip{};
        if (types == 0 || parse_ip(frame, ip) != wire::Reject::none) return table[0];
        const bool udp = ip.protocol == wire::kProtocolUdp;
        const bool ports = udp && (types & (ip.v6 ? RTE_ETH_RSS_NONFRAG_IPV6_UDP : RTE_ETH_RSS_NONFRAG_IPV4_UDP)) != 0;
        if (!ports && (types & (ip.v6 ? RTE_ETH_RSS_IPV6 : RTE_ETH_RSS_IPV4)) == 0) return table[0];
        std::vector<std::uint32_t> words;
        for (std::ptrdiff_t at = 0; at < (ip.v6 ? 32 : 8); at += 4)
            words.push_back(load_be<std::uint32_t>(ip.addresses() + at));
        if (ports) words.push_back(load_be<std::uint32_t>(ip.payload));
        return table[rte_softrss(words.data(), static_cast<std::uint32_t>(words.size()), key.data()) % table.size()];
    }

    std::uint64_t types = 0;
    alignas(4) Key key{0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2, 0x41, 0x67, 0x25, 0x3d, 0x43, 0xa3, 0x8f, 0xb0};
    std::vector<std::uint16_t> table{0};
};

// A pattern of whole headers, from the start of the frame.
struct Rule {
    bool takes(Bytes frame) const {
        if (frame.size() < mask.size()) return false;
        for (std::size_t at = 0; at < mask.size(); ++at) {
            if (((frame[at] ^ wanted[at]) & mask[at]) != std::byte{}) return false;
        }
        return true;
    }
    void add(const rte_flow_item& item, std::size_t size) {
        const auto append = [size](Frame& to, const void* from) {
            to.insert(to.end(), static_cast<const std::byte*>(from), static_cast<const std::byte*>(from) + size);
        };
        append(wanted, item.spec);
        append(mask, item.mask);
    }
    // A header implies the field before it that names it.
    void imply(std::size_t back, std::uint16_t value, std::size_t size) {
        for (std::size_t at = wanted.size() - back; size-- != 0; ++at) {
            wanted[at] = static_cast<std::byte>(value >> 8 * size);
            mask[at] = std::byte{0xff};
        }
    }

    Frame wanted;
    Frame mask;
    Spread spread;
};

struct Queue {
    TestNic::State* nic = nullptr;
    std::uint16_t number = 0;
    rte_mempool* pool = nullptr;
    std::deque<std::pair<Frame, std::uint64_t>> arrived;
    std::vector<rte_mbuf*> posted;
    std::deque<rte_mbuf*> unfreed;
};

}  // namespace

struct TestNic::State {
    explicit State(Traits given) : traits{std::move(given)} {}

    void arrive(Bytes frame);
    std::optional<std::uint16_t> queue_of(Bytes frame) const;
    void send(Bytes frame) const {
        if (other != nullptr && link && frame.size() <= seen.mtu + 18U) other->arrive(frame);
    }
    void note_caller() {
        std::array<char, 16> caller{};
        pthread_getname_np(pthread_self(), caller.data(), caller.size());
        seen.callers.insert(caller.data());
    }

    Traits traits;
    std::string name = dpdk::unique_name("nic");
    rte_device device{};
    rte_eth_dev* port = nullptr;
    State* other = nullptr;
    MacAddress mac{};
    Descriptor kernel;
    std::array<Queue, 8> queues;
    bool link = true;
    bool started = false;
    bool lost = false;
    bool isolated = false;
    unsigned failing_resets = 0;
    std::uint64_t missed = 0;
    Spread spread;
    std::deque<Rule> rules;
    std::set<std::uint16_t> vlans;
    int stamp_at = 0;
    std::uint64_t stamped = 0;
    rte_timer watchdog{};
    Seen seen;
};

std::optional<std::uint16_t> TestNic::State::queue_of(Bytes frame) const {
    if (!started || lost) return std::nullopt;
    if (isolated) {
        const auto rule = std::ranges::find_if(rules, [&](const Rule& each) { return each.takes(frame); });
        return rule == rules.end() ? std::nullopt : std::optional{rule->spread.queue_of(frame)};
    }
    const bool for_us = (frame[0] & std::byte{1}) != std::byte{} || std::ranges::equal(frame.first(mac.size()), mac);
    const std::optional<std::uint16_t> vlan = wire::vlan_of(frame);
    if (!(for_us || seen.promiscuous) || (vlan && !vlans.contains(*vlan))) return std::nullopt;
    return spread.queue_of(frame);
}

void TestNic::State::arrive(Bytes frame) {
    if (!link || frame.size() > seen.mtu + 18U) return;
    const std::optional<std::uint16_t> number = queue_of(frame);
    if (!number) {
        if (!kernel || load_be<std::uint16_t>(&frame[12]) == 0x9000) return;
        seen.for_kernel.emplace_back(frame.begin(), frame.end());
        ::send(kernel.get(), frame.data(), frame.size(), 0);
    } else if (queues.at(*number).arrived.size() == kRingFrames) {
        ++missed;
    } else {
        seen.bytes_by_queue.at(*number) += frame.size();
        queues.at(*number).arrived.emplace_back(Frame{frame.begin(), frame.end()}, device_ticks());
    }
}

namespace {

// The NIC behind a call, while the lock is held.
class Locked {
public:
    explicit Locked(const rte_eth_dev* port) : nic_{static_cast<TestNic::State*>(port->process_private)} {}
    TestNic::State* operator->() const { return nic_; }

private:
    std::scoped_lock<std::recursive_mutex> lock_{hardware};
    TestNic::State* nic_;
};

rte_mbuf* to_buffers(Bytes frame, rte_mempool* pool, bool chains) {
    const std::size_t room = rte_pktmbuf_data_room_size(pool) - RTE_PKTMBUF_HEADROOM;
    rte_mbuf* head = nullptr;
    while (!frame.empty()) {
        rte_mbuf* const buffer = rte_pktmbuf_alloc(pool);
        const std::size_t size = std::min(frame.size(), chains ? std::bit_floor(room) : room);
        std::memcpy(rte_pktmbuf_append(buffer, static_cast<std::uint16_t>(size)), frame.data(), size);
        frame = frame.subspan(size);
        head == nullptr ? void(head = buffer) : void(rte_pktmbuf_chain(head, buffer));
    }
    return head;
}

std::uint16_t receive(void* opaque, rte_mbuf** buffers, std::uint16_t most) {
    const std::scoped_lock lock{hardware};
    Queue& queue = *static_cast<Queue*>(opaque);
    TestNic::State& nic = *queue.nic;
    if (!nic.started) ++nic.seen.bursts_while_stopped;
    std::array<std::byte, 2048> from_kernel;
    if (const ssize_t size = nic.kernel ? recv(nic.kernel.get(), from_kernel.data(), from_kernel.size(), 0) : 0;
        size > 0)
        nic.send(Bytes{from_kernel}.first(size));
    std::uint16_t count = 0;
    for (; count < most && !queue.arrived.empty(); queue.arrived.pop_front()) {
        rte_mbuf* const buffer = buffers[count++] =
            to_buffers(queue.arrived.front().first, queue.pool, nic.traits.chains);
        buffer->ol_flags = nic.stamped;
        if (nic.stamped != 0)
            *RTE_MBUF_DYNFIELD(buffer, nic.stamp_at, rte_mbuf_timestamp_t*) = queue.arrived.front().second;
    }
    return count;
}

std::uint16_t transmit(void* opaque, rte_mbuf** buffers, std::uint16_t count) {
    const std::scoped_lock lock{hardware};
    Queue& queue = *static_cast<Queue*>(opaque);
    if (!queue.nic->started) ++queue.nic->seen.bursts_while_stopped;
    const bool sends = queue.number < queue.nic->traits.sending_queues && !queue.nic->lost;
    for (std::uint16_t taken = 0; taken < count; ++taken) {
        if (!sends && queue.unfreed.size() == kRingFrames) return taken;
        if (sends) queue.nic->send({rte_pktmbuf_mtod(buffers[taken], std::byte*), buffers[taken]->data_len});
        queue.unfreed.push_back(buffers[taken]);
        if (sends && queue.unfreed.size() > (queue.nic->traits.hoards ? kRingFrames : 0)) {
            rte_pktmbuf_free(queue.unfreed.front());
            queue.unfreed.pop_front();
        }
    }
    return count;
}

int describe(rte_eth_dev* port, rte_eth_dev_info* info) {
    const Locked nic{port};
    info->max_rx_queues = info->max_tx_queues = nic->traits.queues;
    info->max_mac_addrs = 1;
    info->max_mtu = 9000;
    info->max_rx_pktlen = 9026;
    info->if_index = if_nametoindex(nic->traits.interface.c_str());
    info->hash_key_size = sizeof(Key);
    info->reta_size = kTableSize;
    // As on i40e, nothing hashes UDP by its addresses alone.
    info->flow_type_rss_offloads = RTE_ETH_RSS_NONFRAG_IPV4_OTHER | RTE_ETH_RSS_NONFRAG_IPV6_OTHER;
    if (nic->traits.hashes_udp)
        info->flow_type_rss_offloads |= RTE_ETH_RSS_NONFRAG_IPV4_UDP | RTE_ETH_RSS_NONFRAG_IPV6_UDP;
    info->rx_offload_capa = RTE_ETH_RX_OFFLOAD_CHECKSUM | RTE_ETH_RX_OFFLOAD_VLAN_FILTER;
    if (nic->traits.offers_timestamps) info->rx_offload_capa |= RTE_ETH_RX_OFFLOAD_TIMESTAMP;
    return 0;
}

int configure(rte_eth_dev* port) {
    const Locked nic{port};
    const rte_eth_conf& modes = port->data->dev_conf;
    if (nic->traits.wants_power_of_two && !std::has_single_bit(port->data->nb_rx_queues)) return -EINVAL;
    if (nic->kernel) nic->seen.mtu = static_cast<std::uint16_t>(modes.rxmode.mtu);
    nic->seen.rx_offloads = modes.rxmode.offloads;
    nic->seen.rss_types = modes.rx_adv_conf.rss_conf.rss_hf;
    nic->spread = {.types = nic->seen.rss_types, .table = {}};
    for (std::size_t hash = 0; hash < kTableSize; ++hash)
        nic->spread.table.push_back(static_cast<std::uint16_t>(hash % port->data->nb_rx_queues));
    if ((modes.rxmode.offloads & RTE_ETH_RX_OFFLOAD_TIMESTAMP) == 0) return 0;
    return rte_mbuf_dyn_rx_timestamp_register(&nic->stamp_at, &nic->stamped);
}

void watch(rte_timer* /*timer*/, void* opaque) {
    auto* const port = static_cast<rte_eth_dev*>(opaque);
    if (const Locked nic{port}; nic->lost) rte_eth_dev_callback_process(port, RTE_ETH_EVENT_INTR_RESET, nullptr);
}

int start(rte_eth_dev* port) {
    const Locked nic{port};
    nic->started = true;
    for (Queue& queue : std::span{nic->queues}.first(port->data->nb_rx_queues)) {
        while (nic->traits.hoards && queue.posted.size() < 2 * kRingFrames)
            queue.posted.push_back(rte_pktmbuf_alloc(queue.pool));
    }
    if (!nic->traits.reports_from_timer) return 0;
    rte_timer_subsystem_init();
    return rte_timer_reset(&nic->watchdog, rte_get_timer_hz() / 100, PERIODICAL, rte_lcore_id(), watch, port);
}

int stop(rte_eth_dev* port) {
    const Locked nic{port};
    if (nic->traits.reports_from_timer && nic->started) rte_timer_stop_sync(&nic->watchdog);
    nic->started = false;
    nic->rules.clear();
    for (Queue& queue : nic->queues) {
        for (rte_mbuf* buffer : std::exchange(queue.posted, {})) rte_pktmbuf_free(buffer);
        for (rte_mbuf* buffer : std::exchange(queue.unfreed, {})) rte_pktmbuf_free(buffer);
        queue.arrived.clear();
    }
    return 0;
}

int reset(rte_eth_dev* port) {
    const Locked nic{port};
    if (++nic->seen.resets_tried <= nic->failing_resets) return -EAGAIN;
    nic->lost = nic->isolated = nic->seen.promiscuous = false;
    port->data->promiscuous = 0;
    nic->seen.mtu = 1500;
    nic->vlans.clear();
    nic->missed = 0;
    return 0;
}

rte_flow* create_rule(rte_eth_dev* port, const rte_flow_attr* /*direction*/, const rte_flow_item* item,
                      const rte_flow_action* action, rte_flow_error* error) {
    Rule rule;
    for (std::size_t protocol_back = 0; item->type != RTE_FLOW_ITEM_TYPE_END; ++item) {
        switch (item->type) {
            case RTE_FLOW_ITEM_TYPE_ETH: rule.add(*item, wire::kEthernetSize); break;
            case RTE_FLOW_ITEM_TYPE_VLAN:
                rule.imply(2, wire::kEtherTypeVlan, 2);
                rule.add(*item, wire::kVlanTagSize);
                break;
            case RTE_FLOW_ITEM_TYPE_IPV4:
            case RTE_FLOW_ITEM_TYPE_IPV6: {
                const bool v4 = item->type == RTE_FLOW_ITEM_TYPE_IPV4;
                rule.imply(2, v4 ? wire::kEtherTypeIpv4 : wire::kEtherTypeIpv6, 2);
                rule.add(*item, v4 ? wire::kIpv4Size : wire::kIpv6Size);
                protocol_back = v4 ? 11 : 34;
                break;
            }
            case RTE_FLOW_ITEM_TYPE_UDP:
                rule.imply(protocol_back, wire::kProtocolUdp, 1);
                rule.add(*item, wire::kUdpSize);
                break;
            default: rte_flow_error_set(error, ENOTSUP, RTE_FLOW_ERROR_TYPE_ITEM, item, "no such item"); return nullptr;
        }
    }
    if (action->type == RTE_FLOW_ACTION_TYPE_QUEUE) {
        rule.spread.table = {static_cast<const rte_flow_action_queue*>(action->conf)->index};
    } else {
        const auto& rss = *static_cast<const rte_flow_action_rss*>(action->conf);
        rule.spread = {.types = rss.types, .table = {rss.queue, rss.queue + rss.queue_num}};
        std::copy_n(rss.key, rss.key_len, rule.spread.key.begin());
    }
    return reinterpret_cast<rte_flow*>(&Locked { port } -> rules.emplace_back(rule));
}

int isolate(rte_eth_dev* port, int on, rte_flow_error* error) {
    const Locked nic{port};
    if (!nic->traits.isolates || nic->started)
        return rte_flow_error_set(error, ENOTSUP, RTE_FLOW_ERROR_TYPE_UNSPECIFIED, nullptr, "cannot isolate");
    nic->isolated = on != 0;
    return 0;
}

void add_set_up(eth_dev_ops& calls) {
    calls.dev_infos_get = describe;
    calls.dev_configure = configure;
    calls.dev_start = start;
    calls.dev_stop = calls.dev_close = stop;
    calls.dev_reset = reset;
    calls.mtu_set = [](rte_eth_dev* port, std::uint16_t mtu) {
        return Locked { port } -> seen.mtu = mtu, 0;
    };
    calls.rx_queue_setup = [](rte_eth_dev* port, std::uint16_t number, auto, auto, auto, rte_mempool* pool) {
        Queue& queue = Locked { port } -> queues.at(number);
        queue.pool = pool;
        port->data->rx_queues[number] = &queue;
        return 0;
    };
    calls.tx_queue_setup = [](rte_eth_dev* port, std::uint16_t number, auto, auto, auto) {
        port->data->tx_queues[number] = &Locked { port } -> queues.at(number);
        return 0;
    };
}

void add_filters(eth_dev_ops& calls) {
    calls.promiscuous_enable = [](rte_eth_dev* port) {
        const Locked nic{port};
        nic->seen.promiscuous = !nic->traits.refuses_promiscuous;
        return nic->seen.promiscuous ? 0 : -EPERM;
    };
    calls.allmulticast_enable = [](rte_eth_dev* /*port*/) { return 0; };
    calls.vlan_filter_set = [](rte_eth_dev* port, std::uint16_t vlan, int /*on*/) {
        return Locked { port } -> vlans.insert(vlan), 0;
    };
    calls.rss_hash_update = [](rte_eth_dev* port, rte_eth_rss_conf* hash) {
        const Locked nic{port};
        if (!nic->traits.takes_rss_key || hash->rss_key_len != sizeof(Key)) return -ENOTSUP;
        std::copy_n(hash->rss_key, sizeof(Key), nic->spread.key.begin());
        return 0;
    };
    calls.reta_update = [](rte_eth_dev* port, rte_eth_rss_reta_entry64* groups, std::uint16_t size) {
        for (std::size_t hash = 0; hash < size; ++hash) Locked {
                port
                } -> spread.table.at(hash) = groups[hash / 64].reta[hash % 64];
        return 0;
    };
    calls.flow_ops_get = [](rte_eth_dev* /*port*/, const rte_flow_ops** out) {
        static const rte_flow_ops flow_calls{.create = create_rule, .isolate = isolate};
        *out = &flow_calls;
        return 0;
    };
}

void add_readings(eth_dev_ops& calls) {
    calls.link_update = [](rte_eth_dev* port, int /*wait*/) {
        const Locked nic{port};
        nic->note_caller();
        port->data->dev_link.link_status = nic->link && nic->started;
        return 0;
    };
    calls.stats_get = [](rte_eth_dev* port, rte_eth_stats* counts) {
        const Locked nic{port};
        nic->note_caller();
        counts->imissed = nic->missed;
        return 0;
    };
    calls.read_clock = [](rte_eth_dev* port, std::uint64_t* ticks) {
        const Locked nic{port};
        if (!nic->traits.has_clock) return -ENOTSUP;
        *ticks = device_ticks();
        nic->note_caller();
        ++nic->seen.clock_readings;
        return 0;
    };
}

Descriptor packet_socket(const std::string& interface) {
    Descriptor opened{socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    const sockaddr_ll link{.sll_family = AF_PACKET,
                           .sll_protocol = big_endian<std::uint16_t>(3),  // all
                           .sll_ifindex = static_cast<int>(if_nametoindex(interface.c_str()))};
    if (bind(opened.get(), reinterpret_cast<const sockaddr*>(&link), sizeof link) != 0)
        throw std::system_error{errno, std::generic_category()};
    return opened;
}

}  // namespace

TestNic::TestNic(Traits traits) : state_{std::make_unique<State>(std::move(traits))} {
    static rte_bus bus{.name = "test", .unplug = [](rte_device* /*device*/) { return 0; }};
    static const rte_driver plain{.name = "net_test"};
    static const rte_driver ena{.name = "net_ena"};
    static const eth_dev_ops calls = [] {
        eth_dev_ops all{};
        for (const auto add : {add_set_up, add_filters, add_readings}) add(all);
        return all;
    }();
    dpdk::start_eal(dpdk::EalArguments{std::vector<std::string>{"-m", "256"}});
    const auto lock = dpdk::lock_control();
    State& nic = *state_;
    nic.device = {.name = nic.name.c_str(), .driver = nic.traits.reports_from_timer ? &ena : &plain, .bus = &bus};
    nic.port = rte_eth_dev_allocate(nic.name.c_str());
    nic.mac = {std::byte{2}, {}, {}, {}, {}, static_cast<std::byte>(nic.port->data->port_id + 1)};
    if (!nic.traits.interface.empty()) {
        const drivers::Interface interface { nic.traits.interface };
        nic.mac = interface.mac();
        nic.seen.mtu = static_cast<std::uint16_t>(interface.mtu());
        nic.kernel = packet_socket(nic.traits.interface_peer);
    }
    for (std::size_t number = 0; number < nic.queues.size(); ++number)
        nic.queues.at(number) = {&nic, static_cast<std::uint16_t>(number)};
    nic.port->data->mac_addrs = static_cast<rte_ether_addr*>(rte_malloc(nullptr, sizeof(rte_ether_addr), 0));
    std::memcpy(nic.port->data->mac_addrs, nic.mac.data(), nic.mac.size());
    nic.port->data->dev_flags = RTE_ETH_DEV_NOLIVE_MAC_ADDR;
    nic.port->process_private = &nic;
    nic.port->device = &nic.device;
    nic.port->dev_ops = &calls;
    nic.port->rx_pkt_burst = receive;
    nic.port->tx_pkt_burst = transmit;
    rte_eth_dev_probing_finish(nic.port);
}

TestNic::~TestNic() {
    const auto control = dpdk::lock_control();
    if (rte_eth_dev* const unopened = rte_eth_dev_allocated(state_->name.c_str())) rte_eth_dev_release_port(unopened);
    const std::scoped_lock lock{hardware};
    if (state_->other != nullptr) state_->other->other = nullptr;
}

std::string TestNic::port() const { return "dpdk:" + state_->name; }

void TestNic::cable(TestNic& other) {
    state_->other = other.state_.get();
    other.state_->other = state_.get();
}

void TestNic::arrive(Bytes frame) {
    const std::scoped_lock lock{hardware};
    state_->arrive(frame);
}

void TestNic::set_link(bool up) {
    const std::scoped_lock lock{hardware};
    state_->link = up;
}

void TestNic::set_queues(std::uint16_t advertised) {
    const std::scoped_lock lock{hardware};
    state_->traits.queues = advertised;
}

void TestNic::lose_state(unsigned failing_resets) {
    {
        const std::scoped_lock lock{hardware};
        state_->lost = true;
        state_->failing_resets = state_->seen.resets_tried + failing_resets;
    }
    if (!state_->traits.reports_from_timer)
        rte_eth_dev_callback_process(state_->port, RTE_ETH_EVENT_INTR_RESET, nullptr);
}

TestNic::Seen TestNic::seen() const {
    const std::scoped_lock lock{hardware};
    return state_->seen;
}

void TestNic::forget_callers() {
    const std::scoped_lock lock{hardware};
    state_->seen.callers.clear();
}

}  // namespace spindrift::testing
