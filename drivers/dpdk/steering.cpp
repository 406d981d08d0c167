#include "drivers/dpdk/steering.hpp"

#include <rte_ethdev.h>
#include <rte_flow.h>

#include "wire/ip.hpp"

namespace spindrift::dpdk {
namespace {

constexpr std::uint64_t kPortTypes = RTE_ETH_RSS_NONFRAG_IPV4_UDP | RTE_ETH_RSS_NONFRAG_IPV6_UDP;
constexpr std::size_t kUsualKeyBytes = 40;

// Under this key, the Toeplitz hash ends in the endpoint that wire::SourcePorts names, with its bits reversed.
// The last bit of the hash takes each bit of the input for which the key has a one, 31 places on.
std::vector<std::uint8_t> rss_key(const Device& device, bool v4) {
    std::vector<std::uint8_t> key(std::max<std::size_t>(device.query().hash_key_size, kUsualKeyBytes));
    const std::size_t last_of_source_port = 8 * (v4 ? 8 : 32) + 15;
    for (const std::size_t highest : {6, 13}) {
        const std::size_t bit = last_of_source_port - highest + 31;
        key.at(bit / 8) |= static_cast<std::uint8_t>(0x80 >> bit % 8);
    }
    return key;
}

std::uint16_t queue_of(const Device& device, std::size_t hash) {
    unsigned endpoint = 0;
    for (unsigned bit = 1; bit < wire::SourcePorts::kEndpointsNamed; bit <<= 1)
        endpoint = endpoint << 1 | ((hash & bit) != 0 ? 1 : 0);
    return static_cast<std::uint16_t>(endpoint % device.queues());
}

bool set_redirection_table(const Device& device) {
    const std::uint16_t size = device.query().reta_size;
    std::vector<rte_eth_rss_reta_entry64> table(size / RTE_ETH_RETA_GROUP_SIZE + 1, {.mask = UINT64_MAX});
    for (std::size_t hash = 0; hash < size; ++hash)
        table[hash / RTE_ETH_RETA_GROUP_SIZE].reta[hash % RTE_ETH_RETA_GROUP_SIZE] = queue_of(device, hash);
    return size >= wire::SourcePorts::kEndpointsNamed &&
           rte_eth_dev_rss_reta_update(device.port(), table.data(), size) == 0;
}

void add_rule(const Device& device, std::vector<rte_flow_item> pattern, std::uint64_t types, bool v4) {
    const std::vector<std::uint8_t> key = rss_key(device, v4);
    std::array<std::uint16_t, wire::SourcePorts::kEndpointsNamed> queues{};
    for (std::size_t hash = 0; hash < queues.size(); ++hash) queues.at(hash) = queue_of(device, hash);
    const bool by_port = (types & kPortTypes) != 0;
    const rte_flow_action_rss spread{.types = types,
                                     .key_len = by_port ? static_cast<std::uint32_t>(key.size()) : 0,
                                     .queue_num = queues.size(),
                                     .key = by_port ? key.data() : nullptr,
                                     .queue = queues.data()};
    const rte_flow_action_queue first{0};
    const std::array<rte_flow_action, 2> actions{types != 0 ? rte_flow_action{RTE_FLOW_ACTION_TYPE_RSS, &spread}
                                                            : rte_flow_action{RTE_FLOW_ACTION_TYPE_QUEUE, &first}};
    pattern.push_back({RTE_FLOW_ITEM_TYPE_END});
    const rte_flow_attr incoming{.ingress = 1};
    rte_flow_error error{};
    if (rte_flow_create(device.port(), &incoming, pattern.data(), actions.data(), &error) == nullptr)
        device.check(-rte_errno, "add a flow rule to");
}

// Builds a pattern, and keeps what its items point to.
class Pattern {
public:
    template <typename Item>
    void add(rte_flow_item_type type, const Item& wanted, const Item& mask) {
        const auto pair = std::make_shared<std::pair<Item, Item>>(wanted, mask);
        items.push_back({type, &pair->first, nullptr, &pair->second});
        kept_.push_back(pair);
    }

    std::vector<rte_flow_item> items;

private:
    std::vector<std::shared_ptr<void>> kept_;
};

// Frames for our MAC address and VLAN. An ether type of zero stands for any.
Pattern on_our_link(const port::PortInfo& info, std::optional<std::uint16_t> vlan, std::uint16_t ether_type = 0) {
    const std::uint16_t type_mask = ether_type == 0 ? 0 : UINT16_MAX;
    rte_flow_item_eth ethernet{};
    rte_flow_item_eth ethernet_mask{};
    std::memcpy(&ethernet.hdr.dst_addr, info.mac.data(), info.mac.size());
    std::memset(&ethernet_mask.hdr.dst_addr, 0xff, info.mac.size());
    ethernet.hdr.ether_type = vlan ? 0 : big_endian(ether_type);
    ethernet_mask.hdr.ether_type = vlan ? 0 : type_mask;
    Pattern pattern;
    pattern.add(RTE_FLOW_ITEM_TYPE_ETH, ethernet, ethernet_mask);
    if (!vlan) return pattern;
    rte_flow_item_vlan tag{};
    rte_flow_item_vlan tag_mask{};
    tag.hdr = {big_endian(*vlan), big_endian(ether_type)};
    tag_mask.hdr = {big_endian<std::uint16_t>(0x0fff), type_mask};
    pattern.add(RTE_FLOW_ITEM_TYPE_VLAN, tag, tag_mask);
    return pattern;
}

// A protocol of zero stands for any.
void add_address(Pattern& pattern, const IpAddress& address, std::uint8_t protocol) {
    const auto add = [&](rte_flow_item_type type, auto wanted, auto protocol_field) {
        decltype(wanted) mask{};
        std::memcpy(&wanted.hdr.dst_addr, address.bytes().data(), sizeof wanted.hdr.dst_addr);
        std::memset(&mask.hdr.dst_addr, 0xff, sizeof mask.hdr.dst_addr);
        wanted.hdr.*protocol_field = protocol;
        mask.hdr.*protocol_field = protocol == 0 ? 0 : UINT8_MAX;
        pattern.add(type, wanted, mask);
    };
    address.is_v4() ? add(RTE_FLOW_ITEM_TYPE_IPV4, rte_flow_item_ipv4{}, &rte_ipv4_hdr::next_proto_id)
                    : add(RTE_FLOW_ITEM_TYPE_IPV6, rte_flow_item_ipv6{}, &rte_ipv6_hdr::proto);
}

}  // namespace

std::uint64_t rss_types(const rte_eth_dev_info& device, const wire::Format& format, bool v4) {
    const auto offered = [&](std::uint64_t for_v4, std::uint64_t for_v6) {
        return device.flow_type_rss_offloads & (v4 ? for_v4 : for_v6);
    };
    const std::uint64_t addresses = offered(RTE_ETH_RSS_IPV4, RTE_ETH_RSS_IPV6);
    if (format.form != wire::Form::udp)  // "other" is what is neither UDP nor TCP
        return addresses | offered(RTE_ETH_RSS_NONFRAG_IPV4_OTHER, RTE_ETH_RSS_NONFRAG_IPV6_OTHER);
    const std::uint64_t ports = offered(RTE_ETH_RSS_NONFRAG_IPV4_UDP, RTE_ETH_RSS_NONFRAG_IPV6_UDP);
    return ports != 0 ? ports : addresses;
}

std::string_view steer(const Device& device, std::uint64_t types, bool v4) {
    if (types == 0) return kInSoftware;
    if ((types & kPortTypes) == 0) return "RSS on addresses, steering in software";
    std::vector<std::uint8_t> key = rss_key(device, v4);
    rte_eth_rss_conf hash{.rss_key = key.data(), .rss_key_len = static_cast<std::uint8_t>(key.size()), .rss_hf = types};
    const bool right = set_redirection_table(device) && rte_eth_dev_rss_hash_update(device.port(), &hash) == 0;
    return right ? "steering by RSS" : "RSS on ports, steering in software";
}

void take_own_traffic(const Device& device, const settings::Settings& settings, const port::PortInfo& info,
                      std::uint64_t types) {
    const wire::Format& format = settings.engine.format;
    const IpAddress& address = info.address->address;
    const auto take = [&](const Pattern& pattern, std::uint64_t spread) {
        add_rule(device, pattern.items, spread, address.is_v4());
    };
    // A NIC cannot see past a CSIG tag, and the kernel has no use for such a frame.
    if (format.csig != wire::CsigForm::off) {
        for (const std::uint16_t type : {wire::kEtherTypeCsigCompact, wire::kEtherTypeCsigWide})
            take(on_our_link(info, settings.engine.vlan, type), 0);
    }
    Pattern ours = on_our_link(info, settings.engine.vlan);
    const bool over_udp = format.form == wire::Form::udp;
    add_address(ours, address, info.kernel_answers && !over_udp ? format.ip_protocol : 0);
    if (!info.kernel_answers || !over_udp) return take(ours, types);
    for (std::uint16_t slot = 0; slot < settings.slots; ++slot) {
        Pattern to_port = ours;
        to_port.add(RTE_FLOW_ITEM_TYPE_UDP,
                    rte_flow_item_udp{{.dst_port = big_endian(static_cast<std::uint16_t>(format.udp_port + slot))}},
                    rte_flow_item_udp{{.dst_port = UINT16_MAX}});
        take(to_port, types);
    }
}

}  // namespace spindrift::dpdk
