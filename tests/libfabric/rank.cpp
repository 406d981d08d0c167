#include "tests/libfabric/rank.hpp"

#include <chrono>
#include <cstring>
#include <stdexcept>

namespace spindrift::testing {
namespace {

// The provider would choose a real interface.
[[maybe_unused]] const int pinned_to_loopback = setenv("SPINDRIFT_INTERFACE", "lo", 1);

template <typename Object>
void open(Owned<Object>& owner, const std::function<int(Object**)>& call) {
    Object* object = nullptr;
    must(call(&object));
    owner.reset(object);
}

}  // namespace

void must(ssize_t result) {
    if (result < 0) throw std::runtime_error{fi_strerror(static_cast<int>(-result))};
}

Info hints_for(std::uint64_t caps) {
    static const bool ready = setenv("FI_PROVIDER_PATH", PROVIDER_FOLDER, 1) == 0;
    if (!ready) throw std::bad_alloc{};
    Info hints{fi_allocinfo()};
    hints->caps = caps;
    hints->fabric_attr->prov_name = strdup("spindrift");
    hints->domain_attr->mr_mode = FI_MR_PROV_KEY | FI_MR_ALLOCATED | FI_MR_VIRT_ADDR;
    return hints;
}

Info ask(const Info& hints, const char* node, const char* service, std::uint64_t flags) {
    fi_info* answer = nullptr;
    const int result = fi_getinfo(kApi, node, service, flags, hints.get(), &answer);
    if (result != -FI_ENODATA) must(result);
    return Info{answer};
}

Rank::Rank(Info answer, const Options& options) : info{std::move(answer)} {
    if (!info) throw std::runtime_error{"the provider does not offer this"};
    fi_av_attr table{.type = FI_AV_TABLE};
    fi_cq_attr tagged{.size = 4, .format = FI_CQ_FORMAT_TAGGED, .wait_obj = options.wait};
    open<fid_fabric>(fabric, [&](auto out) { return fi_fabric(info->fabric_attr, out, nullptr); });
    open<fid_domain>(domain, [&](auto out) { return fi_domain(fabric.get(), info.get(), out, nullptr); });
    open<fid_av>(addresses, [&](auto out) { return fi_av_open(domain.get(), &table, out, nullptr); });
    open<fid_cq>(queue, [&](auto out) { return fi_cq_open(domain.get(), &tagged, out, &queue); });
    open<fid_ep>(endpoint, [&](auto out) { return fi_endpoint(domain.get(), info.get(), out, nullptr); });
    must(fi_ep_bind(endpoint.get(), &addresses->fid, 0));
    must(fi_ep_bind(endpoint.get(), &queue->fid, options.binding));
    if (options.before_enabling) options.before_enabling(*this);
    must(fi_enable(endpoint.get()));
}

std::string Rank::name() const {
    std::string bytes(FI_NAME_MAX, 0);
    std::size_t size = bytes.size();
    must(fi_getname(&endpoint->fid, bytes.data(), &size));
    return bytes.substr(0, size);
}

fi_addr_t Rank::add(const std::string& name) const {
    fi_addr_t address = FI_ADDR_NOTAVAIL;
    must(fi_av_insert(addresses.get(), name.data(), 1, &address, 0, nullptr));
    return address;
}

fi_cq_err_entry Rank::next(fi_addr_t* source) const {
    fi_cq_err_entry entry{};
    fi_addr_t ignored = 0;
    ssize_t result =
        fi_cq_sreadfrom(queue.get(), &entry, 1, source != nullptr ? source : &ignored, nullptr, kPatienceMs);
    if (result == -FI_EAVAIL) result = fi_cq_readerr(queue.get(), &entry, 0);
    must(result);
    return entry;
}

bool Rank::is_quiet() const {
    fi_cq_tagged_entry entry{};
    return fi_cq_sread(queue.get(), &entry, 1, nullptr, 10) == -FI_EAGAIN;
}

void Rank::bind_events() {
    fi_eq_attr attributes{.wait_obj = FI_WAIT_UNSPEC};
    open<fid_eq>(events, [&](auto out) { return fi_eq_open(fabric.get(), &attributes, out, nullptr); });
    must(fi_ep_bind(endpoint.get(), &events->fid, 0));
}

fid_cntr* Rank::open_counter(fi_wait_obj wait) {
    fi_cntr_attr attributes{.wait_obj = wait};
    open<fid_cntr>(counters.emplace_back(),
                   [&](auto out) { return fi_cntr_open(domain.get(), &attributes, out, &counters); });
    return counters.back().get();
}

Owned<fid_mr> Rank::expose(void* memory, std::size_t size, std::uint64_t access, std::uint64_t key) const {
    Owned<fid_mr> region;
    open<fid_mr>(region,
                 [&](auto out) { return fi_mr_reg(domain.get(), memory, size, access, 0, key, 0, out, nullptr); });
    return region;
}

ssize_t retry(const std::function<ssize_t()>& post) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds{kPatienceMs};
    ssize_t result = post();
    while (result == -FI_EAGAIN && std::chrono::steady_clock::now() < end) result = post();
    return result;
}

std::string pattern(std::size_t size, unsigned seed) {
    std::string bytes(size, 0);
    for (char* byte = bytes.data(); size-- != 0; ++byte)
        *byte = static_cast<char>((seed = seed * 1'103'515'245 + 12345) >> 16);
    return bytes;
}

}  // namespace spindrift::testing
