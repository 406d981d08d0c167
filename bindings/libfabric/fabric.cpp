// The way in: what libfabric finds when it loads the provider.
#include "fabric.hpp"

#include <cstdio>
#include <span>

#include "domain.hpp"
#include "event_queue.hpp"
#include "info.hpp"
#include "later_api.hpp"

namespace spindrift::libfabric {
namespace {

int open_domain(Fabric& fabric, fi_info* info, fid_domain** domain, void* context) {
    require_offered(required(info), fabric.api_version);
    fid_domain*& opened = required(domain);
    opened = new Domain{fabric, *info, context};
    return 0;
}

int open_event_queue(Fabric& fabric, fi_eq_attr* attributes, fid_eq** queue, void* context) {
    fid_eq*& opened = required(queue);
    opened = new EventQueue{fabric, required(attributes), context};
    return 0;
}

int open_wait_set(Fabric& fabric, fi_wait_attr* attributes, fid_wait** set) {
    fid_wait*& opened = required(set);
    opened = new WaitSet{fabric, required(attributes)};
    return 0;
}

int try_wait(Fabric& /*fabric*/, fid** handles, int count) {
    for (fid* const handle : std::span{handles, static_cast<std::size_t>(std::max(count, 0))}) {
        if (!required(Waitable::behind(handle)).prepare_to_sleep()) return -FI_EAGAIN;
    }
    return 0;
}

fi_ops_fabric calls{.size = sizeof calls,
                    .domain = entry<open_domain>,
                    .passive_ep = absent,
                    .eq_open = entry<open_event_queue>,
                    .wait_open = entry<open_wait_set>,
                    .trywait = entry<try_wait>,
                    .domain2 = absent};

int open_fabric(fi_fabric_attr* /*attributes*/, fid_fabric** fabric, void* context) noexcept {
    *fabric = new (std::nothrow) Fabric{context};
    return *fabric != nullptr ? 0 : -FI_ENOMEM;
}

}  // namespace

fi_ops Fabric::fid_calls = fid_calls_of<Fabric>();

Fabric::Fabric(void* context) : fid_fabric{{FI_CLASS_FABRIC, context, &fid_calls}, &calls, 0} {}

const char* hand_over(const char* text, char* buffer, std::size_t size) {
    if (buffer == nullptr || size == 0) return text;
    std::snprintf(buffer, size, "%s", text);
    return buffer;
}

fi_provider provider{.version = FI_VERSION(SPINDRIFT_MAJOR, SPINDRIFT_MINOR),
                     .fi_version = later::kNewestApi,
                     .name = kProviderName,
                     .getinfo = get_info,
                     .fabric = open_fabric,
                     .cleanup = SharedEndpoint::close_at_exit};

}  // namespace spindrift::libfabric

extern "C" [[gnu::visibility("default")]] fi_provider* fi_prov_ini() { return &spindrift::libfabric::provider; }
