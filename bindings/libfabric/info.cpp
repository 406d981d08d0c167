#include "info.hpp"

#include <strings.h>

#include <array>
#include <cstring>
#include <memory>

#include "later_api.hpp"
#include "limits.hpp"
#include "object.hpp"
#include "placement.hpp"

namespace spindrift::libfabric {
namespace {

constexpr std::uint32_t kProtocol = 1U << 31 | 0x554554;  // the bit of providers' own protocols, and "UET"
constexpr std::uint64_t kEveryTagBit = 0xaaaa'aaaa'aaaa'aaaa;
constexpr std::uint64_t kForLayering = 1ULL << 59;  // in the flags, when a utility provider asks
constexpr std::size_t kUnexpectedBytes = 16 << 20;  // the default of the setting unexpected-memory

// Hints, with zeros where a part is missing.
struct Hints : fi_info {
    explicit Hints(const fi_info* given) : fi_info{given != nullptr ? *given : fi_info{}} {}

    template <typename Part>
    static Part or_zeros(const Part* part) {
        return part != nullptr ? *part : Part{};
    }
    fi_tx_attr tx = or_zeros(tx_attr);
    fi_rx_attr rx = or_zeros(rx_attr);
    fi_ep_attr ep = or_zeros(ep_attr);
    fi_domain_attr domain = or_zeros(domain_attr);
    fi_fabric_attr fabric = or_zeros(fabric_attr);

    bool is_datagram() const { return ep.type == FI_EP_DGRAM; }
};

template <typename Value>
std::string spelled(const Value& value, fi_type type) {
    std::array<char, 1024> text{};
    return fi_tostr_r(text.data(), text.size(), &value, type);
}

std::uint64_t within(std::string_view field, std::uint64_t wanted, std::uint64_t offered, fi_type type) {
    if (const std::uint64_t lacking = wanted & ~offered) {
        throw Failure{FI_ENODATA, "{} asks for {} ({:#x}), which is not supported", field, spelled(lacking, type),
                      lacking};
    }
    return wanted;
}

std::size_t at_most(std::string_view field, std::size_t wanted, std::size_t limit) {
    if (wanted > limit) throw Failure{FI_ENODATA, "{} asks for {}, and the most is {}", field, wanted, limit};
    return limit;
}

void require_our_name(std::string_view field, const char* wanted) {
    if (wanted == nullptr || strcasecmp(wanted, kProviderName) == 0) return;
    throw Failure{FI_ENODATA, "{} asks for '{}', and the only one is '{}'", field, wanted, kProviderName};
}

std::uint32_t class_label(std::uint32_t wanted) {
    if (wanted == FI_TC_UNSPEC || (wanted >= FI_TC_LABEL && wanted <= FI_TC_NETWORK_CTRL)) return wanted;
    throw Failure{FI_ENODATA, "tclass must be a label such as FI_TC_LOW_LATENCY; SPINDRIFT_CLASS_DSCP gives its DSCP"};
}

std::uint64_t caps_for(const Hints& hints) {
    const std::uint64_t offered = hints.is_datagram() ? kDatagramCaps : kCaps;
    std::uint64_t caps = within("caps", hints.caps, offered, FI_TYPE_CAPS) |
                         within("tx_attr->caps", hints.tx.caps, offered, FI_TYPE_CAPS) |
                         within("rx_attr->caps", hints.rx.caps, offered, FI_TYPE_CAPS);
    if (caps == 0) return offered;
    if ((caps & (kTransferCaps | FI_DIRECTED_RECV)) == 0) {
        caps |= (caps & (kMemoryDirections | FI_RMA_EVENT)) != 0 ? kMemoryCaps : kMessageCaps;
    }
    return with_directions(caps) | kDomainCaps | ((caps & FI_MSG) != 0 ? offered & FI_MULTI_RECV : 0);
}

std::uint64_t order_for(const Hints& hints) {
    if (hints.is_datagram()) return within("msg_order", hints.tx.msg_order | hints.rx.msg_order, 0, FI_TYPE_MSG_ORDER);
    const std::uint64_t wanted = within("msg_order", hints.tx.msg_order | hints.rx.msg_order,
                                        FI_ORDER_SAS | kWriteOrders | kAtomicOrders, FI_TYPE_MSG_ORDER);
    const std::uint64_t of_writes = kWriteOrders | FI_ORDER_ATOMIC_WAW;
    // MPIs ask for all orders of atomics, and their writes should stay sprayed.
    if ((wanted & kAtomicReadOrders) != 0)
        return FI_ORDER_SAS | kAtomicOrders | ((wanted & kWriteOrders) != 0 ? of_writes : 0);
    return FI_ORDER_SAS | ((wanted & of_writes) != 0 || hints.ep.max_order_waw_size != 0 ? of_writes : 0);
}

fi_tx_attr transmit_for(const Hints& hints, std::uint64_t caps) {
    const fi_tx_attr& tx = hints.tx;
    return {.caps = caps & kTransmitCaps,
            .op_flags = within("tx_attr->op_flags", tx.op_flags, hints.is_datagram() ? kDatagramFlags : kTransmitFlags,
                               FI_TYPE_OP_FLAGS),
            .msg_order = order_for(hints),
            .comp_order = within("tx_attr->comp_order", tx.comp_order, 0, FI_TYPE_MSG_ORDER),
            .inject_size = at_most("tx_attr->inject_size", tx.inject_size, SPINDRIFT_INJECT_LIMIT),
            .size = at_most("tx_attr->size", tx.size, kQueueDepth),
            .iov_limit = at_most("tx_attr->iov_limit", tx.iov_limit, kMostPieces),
            .rma_iov_limit = at_most("tx_attr->rma_iov_limit", tx.rma_iov_limit, kMostPieces),
            .tclass = class_label(tx.tclass)};
}

fi_rx_attr receive_for(const Hints& hints, std::uint64_t caps) {
    const fi_rx_attr& rx = hints.rx;
    return {.caps = caps & kReceiveCaps,
            .op_flags = within("rx_attr->op_flags", rx.op_flags, hints.is_datagram() ? FI_COMPLETION : kReceiveFlags,
                               FI_TYPE_OP_FLAGS),
            .msg_order = order_for(hints),
            .comp_order = within("rx_attr->comp_order", rx.comp_order, 0, FI_TYPE_MSG_ORDER),
            .total_buffered_recv = hints.is_datagram() ? 0 : kUnexpectedBytes,
            .size = at_most("rx_attr->size", rx.size, kQueueDepth),
            .iov_limit = at_most("rx_attr->iov_limit", rx.iov_limit, kMostPieces)};
}

fi_ep_attr endpoint_for(const Hints& hints) {
    const fi_ep_attr& ep = hints.ep;
    if (ep.type != FI_EP_UNSPEC && ep.type != FI_EP_RDM && ep.type != FI_EP_DGRAM) {
        throw Failure{FI_ENODATA, "ep_attr->type asks for {}, and there are only FI_EP_RDM and FI_EP_DGRAM",
                      spelled(ep.type, FI_TYPE_EP_TYPE)};
    }
    if (ep.protocol != FI_PROTO_UNSPEC && ep.protocol != kProtocol) {
        throw Failure{FI_ENODATA, "ep_attr->protocol asks for another provider's"};
    }
    if (ep.auth_key_size != 0 || hints.domain.auth_key_size != 0) {
        throw Failure{FI_ENODATA, "auth_key is not supported: set SPINDRIFT_KEY_FILE or SPINDRIFT_JOB"};
    }
    const auto ordered = [&](std::uint64_t order) { return (order_for(hints) & order) != 0 ? kLargestTransfer : 0; };
    return {
        .type = hints.is_datagram() ? FI_EP_DGRAM : FI_EP_RDM,
        .protocol = kProtocol,
        .protocol_version = static_cast<std::uint32_t>(at_most("ep_attr->protocol_version", ep.protocol_version, 1)),
        .max_msg_size = at_most("ep_attr->max_msg_size", ep.max_msg_size,
                                hints.is_datagram() ? kLargestDatagram : kLargestTransfer),
        .max_order_raw_size =
            at_most("ep_attr->max_order_raw_size", ep.max_order_raw_size, ordered(FI_ORDER_ATOMIC_RAW)),
        .max_order_war_size =
            at_most("ep_attr->max_order_war_size", ep.max_order_war_size, ordered(FI_ORDER_ATOMIC_WAR)),
        .max_order_waw_size =
            at_most("ep_attr->max_order_waw_size", ep.max_order_waw_size, ordered(FI_ORDER_ATOMIC_WAW)),
        .mem_tag_format = ep.mem_tag_format != 0 ? ep.mem_tag_format : kEveryTagBit,
        .tx_ctx_cnt = at_most("ep_attr->tx_ctx_cnt", ep.tx_ctx_cnt, 1),
        .rx_ctx_cnt = at_most("ep_attr->rx_ctx_cnt", ep.rx_ctx_cnt, 1)};
}

// Regions are addressed from zero. Keys are ours to draw if the program can live with that.
int registration_for(const Hints& hints, std::uint64_t caps, std::uint32_t version) {
    const int wanted = hints.domain.mr_mode;
    const bool has_regions = (caps & kMemoryCaps) != 0;
    if (wanted == kBasicRegistration) {
        if (!has_regions) return wanted;
        throw Failure{FI_ENODATA, "FI_MR_BASIC is not supported: regions are addressed from zero"};
    }
    if (wanted == kScalableRegistration || version < FI_VERSION(1, 5)) return kScalableRegistration;
    // Intel MPI, which asks like this, crashes in MPI_Put if it gets FI_MR_PROV_KEY without FI_MR_VIRT_ADDR.
    const bool is_intel_mpi = version == FI_VERSION(1, 5) && (order_for(hints) & kAtomicReadOrders) != 0;
    return has_regions && !is_intel_mpi ? wanted & FI_MR_PROV_KEY : 0;
}

fi_progress progress_for(const fi_progress& wanted) {
    // Not as the enum, whose range may end before this value.
    if (std::memcmp(&wanted, &later::kUnifiedProgress, sizeof wanted) == 0) return FI_PROGRESS_MANUAL;
    const bool has_thread = strcasecmp(variable("SPINDRIFT_PROGRESS").value_or("").c_str(), "inline") != 0;
    if (wanted == FI_PROGRESS_AUTO && !has_thread) {
        throw Failure{FI_ENODATA, "data_progress asks for FI_PROGRESS_AUTO: unset SPINDRIFT_PROGRESS=inline"};
    }
    return wanted != FI_PROGRESS_MANUAL && has_thread ? FI_PROGRESS_AUTO : FI_PROGRESS_MANUAL;
}

fi_domain_attr domain_for(const Hints& hints, std::uint64_t caps, std::uint32_t version) {
    const fi_domain_attr& domain = hints.domain;
    require_our_name("domain_attr->name", domain.name);
    const int registration = registration_for(hints, caps, version);
    const std::size_t key_bytes = (registration & FI_MR_PROV_KEY) != 0 ? sizeof(std::uint64_t) : kKeyBytes;
    return {.domain = domain.domain,
            .name = const_cast<char*>(kProviderName),
            .threading = domain.threading != FI_THREAD_UNSPEC ? domain.threading : FI_THREAD_SAFE,
            .control_progress = domain.control_progress == FI_PROGRESS_MANUAL ? FI_PROGRESS_MANUAL : FI_PROGRESS_AUTO,
            .data_progress = progress_for(domain.data_progress),
            .resource_mgmt = FI_RM_ENABLED,
            .av_type = domain.av_type,
            .mr_mode = registration,
            .mr_key_size = at_most("domain_attr->mr_key_size", domain.mr_key_size, key_bytes),
            .cq_data_size = at_most("domain_attr->cq_data_size", domain.cq_data_size, sizeof(std::uint64_t)),
            .cq_cnt = at_most("domain_attr->cq_cnt", domain.cq_cnt, 2 * kMostEndpoints),
            .ep_cnt = at_most("domain_attr->ep_cnt", domain.ep_cnt, kMostEndpoints),
            .tx_ctx_cnt = at_most("domain_attr->tx_ctx_cnt", domain.tx_ctx_cnt, kMostEndpoints),
            .rx_ctx_cnt = at_most("domain_attr->rx_ctx_cnt", domain.rx_ctx_cnt, kMostEndpoints),
            .max_ep_tx_ctx = at_most("domain_attr->max_ep_tx_ctx", domain.max_ep_tx_ctx, 1),
            .max_ep_rx_ctx = at_most("domain_attr->max_ep_rx_ctx", domain.max_ep_rx_ctx, 1),
            .max_ep_stx_ctx = at_most("domain_attr->max_ep_stx_ctx", domain.max_ep_stx_ctx, 0),
            .max_ep_srx_ctx = at_most("domain_attr->max_ep_srx_ctx", domain.max_ep_srx_ctx, 0),
            .cntr_cnt = at_most("domain_attr->cntr_cnt", domain.cntr_cnt, kMostCounters),
            .mr_iov_limit = at_most("domain_attr->mr_iov_limit", domain.mr_iov_limit, 1),
            .caps = kDomainCaps | within("domain_attr->caps", domain.caps, kDomainCaps, FI_TYPE_CAPS),
            .max_err_data = at_most("domain_attr->max_err_data", domain.max_err_data, 0),
            .mr_cnt = at_most("domain_attr->mr_cnt", domain.mr_cnt, kMostRegions),
            .tclass = class_label(domain.tclass)};
}

std::uint32_t format_for(const Hints& hints, int family) {
    const std::uint32_t ours = family == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
    for (const std::uint32_t fits :
         std::array<std::uint32_t, 4>{FI_FORMAT_UNSPEC, FI_SOCKADDR, later::kAnyIpAddress, ours}) {
        if (hints.addr_format == fits) return ours;
    }
    throw Failure{FI_ENODATA, "addr_format asks for {}, and names are {}, after the IP version of SPINDRIFT_ADDRESS",
                  spelled(hints.addr_format, FI_TYPE_ADDR_FORMAT), spelled(ours, FI_TYPE_ADDR_FORMAT)};
}

std::optional<Name> name_in(std::string_view field, const void* bytes, std::size_t size, int family) {
    if (bytes == nullptr) return std::nullopt;
    const std::optional<Name> name = Name::from_bytes(bytes, size);
    if (name && name->family() == family) return name;
    throw Failure{FI_ENODATA, "{} is not a {}", field, family == AF_INET ? "sockaddr_in" : "sockaddr_in6"};
}

// All of an answer that does not depend on a node and a service.
struct Offer {
    Offer(const Hints& hints, std::uint32_t version)
        : caps{caps_for(hints)},
          ep{endpoint_for(hints)},
          tx{transmit_for(hints, caps)},
          rx{receive_for(hints, caps)},
          domain{domain_for(hints, caps, version)} {
        require_our_name("fabric_attr->name", hints.fabric.name);
    }

    std::uint64_t caps;
    fi_ep_attr ep;
    fi_tx_attr tx;
    fi_rx_attr rx;
    fi_domain_attr domain;
};

// Only for hints that came through fi_getinfo, which gives them the library's own layout.
void check_later_fields(const fi_domain_attr* wanted) {
    if (wanted == nullptr) return;
    later::DomainTail tail{};
    std::memcpy(&tail, reinterpret_cast<const std::byte*>(wanted) + later::kDomainTailAt, tail.size_in_library());
    at_most("domain_attr->max_ep_auth_key", tail.max_ep_auth_key, 0);
    at_most("domain_attr->max_group_id", tail.max_group_id, 0);
}

void fill_later_fields(fi_domain_attr& offered) {
    const later::DomainTail tail{
        .tclass = offered.tclass, .max_cntr_value = UINT64_MAX, .max_err_cntr_value = UINT64_MAX};
    std::memcpy(reinterpret_cast<std::byte*>(&offered) + later::kDomainTailAt, &tail, tail.size_in_library());
}

fi_info* answer(std::uint32_t version, const char* node, const char* service, std::uint64_t flags, const Hints& hints) {
    check_later_fields(hints.domain_attr);
    Offer offer{hints, version};
    const Name configured = configured_name();
    const int family = configured.family();
    const std::uint32_t format = format_for(hints, family);

    const bool named = node != nullptr || service != nullptr;
    const bool names_source = named && (flags & FI_SOURCE) != 0;
    const Name source = names_source
                            ? Name::resolve(node, service, family, flags)
                            : name_in("src_addr", hints.src_addr, hints.src_addrlen, family).value_or(configured);
    const std::optional<Name> destination = named && !names_source
                                                ? Name::resolve(node, service, family, flags)
                                                : name_in("dest_addr", hints.dest_addr, hints.dest_addrlen, family);

    // Libfabric adds the provider's name and versions itself.
    fi_fabric_attr fabric{.fabric = hints.fabric.fabric, .name = const_cast<char*>(kProviderName)};
    const fi_info info{.caps = offer.caps,
                       .addr_format = format,
                       .src_addrlen = source.size(),
                       .dest_addrlen = destination ? destination->size() : 0,
                       .src_addr = const_cast<sockaddr*>(source.bytes()),
                       .dest_addr = destination ? const_cast<sockaddr*>(destination->bytes()) : nullptr,
                       .tx_attr = &offer.tx,
                       .rx_attr = &offer.rx,
                       .ep_attr = &offer.ep,
                       .domain_attr = &offer.domain,
                       .fabric_attr = &fabric};
    fi_info* const copy = fi_dupinfo(&info);
    if (copy == nullptr) throw std::bad_alloc{};
    fill_later_fields(*copy->domain_attr);
    return copy;
}

// Null if the hints rule datagrams out.
fi_info* answer_for_datagrams(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
                              Hints hints) noexcept {
    hints.ep.type = FI_EP_DGRAM;
    try {
        return answer(version, node, service, flags, hints);
    } catch (const std::exception&) {
        return nullptr;
    }
}

// A program that wants another provider has no use for our warnings.
bool asks_for_us(const Hints& hints) {
    return hints.fabric.prov_name != nullptr || variable("FI_PROVIDER").value_or("").starts_with(kProviderName);
}

}  // namespace

int get_info(std::uint32_t version, const char* node, const char* service, std::uint64_t flags, const fi_info* hints,
             fi_info** info) noexcept {
    // ofi_rxd would build on our datagrams, and libfabric would list that before our own reliable endpoints.
    if ((flags & kForLayering) != 0) return -FI_ENODATA;
    const Hints wanted{hints};
    try {
        *info = answer(version, node, service, flags, wanted);
        if (wanted.ep.type == FI_EP_UNSPEC) (*info)->next = answer_for_datagrams(version, node, service, flags, wanted);
        return 0;
    } catch (const Failure& failure) {
        log(asks_for_us(wanted) ? FI_LOG_WARN : FI_LOG_INFO, failure.what());
        return -failure.code();
    } catch (...) {
        return report_exception();
    }
}

void require_offered(const fi_info& info, std::uint32_t version) {
    try {
        const Offer offer{Hints{&info}, version};
    } catch (const Failure& failure) {
        throw Failure{FI_EINVAL, "{}", failure.what()};
    }
}

}  // namespace spindrift::libfabric
