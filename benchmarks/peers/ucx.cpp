// UCX through UCP, its interface for applications. UCX_TLS chooses the transport.
#include <fmt/core.h>
#include <ucp/api/ucp.h>

#include <deque>
#include <memory>

#include "benchmarks/peers/driver.hpp"

namespace spindrift::bench {
namespace {

using apps::Operation;

void check(ucs_status_t status, const char* call) {
    if (status != UCS_OK) throw std::runtime_error{fmt::format("{}: {}", call, ucs_status_string(status))};
}

std::vector<std::byte> copy_of(const void* data, std::size_t size) {
    const auto* bytes = static_cast<const std::byte*>(data);
    return {bytes, bytes + size};
}

class Ucx {
public:
    explicit Ucx(const Order& order) : work_{order.work}, cycle_{work_}, serves_{order.serves} {
        const ucp_params_t features{
            .field_mask = UCP_PARAM_FIELD_FEATURES,
            .features = work_.is_atomic() ? UCP_FEATURE_RMA | UCP_FEATURE_AMO64 : std::uint64_t{UCP_FEATURE_RMA}};
        check(ucp_init(&features, nullptr, &context_), "ucp_init");
        const ucp_worker_params_t one_thread{.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                             .thread_mode = UCS_THREAD_MODE_SINGLE};
        check(ucp_worker_create(context_, &one_thread, &worker_), "ucp_worker_create");

        // Only memory that UCX allocates can be mapped by the other process, which is its fastest path.
        const ucp_mem_map_params_t allocate{
            .field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
            .length = work_.cycle_bytes(),
            .flags = UCP_MEM_MAP_ALLOCATE};
        check(ucp_mem_map(context_, &allocate, &region_), "ucp_mem_map");
        ucp_mem_attr_t allocated{.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
        check(ucp_mem_query(region_, &allocated), "ucp_mem_query");
        memory_ = {static_cast<std::byte*>(allocated.address), work_.cycle_bytes()};
    }
    Ucx(const Ucx&) = delete;
    Ucx& operator=(const Ucx&) = delete;
    ~Ucx() {
        if (key_ != nullptr) ucp_rkey_destroy(key_);
        ucp_worker_destroy(worker_);
        ucp_mem_unmap(context_, region_);
        ucp_cleanup(context_);
    }

    MutableBytes memory() const { return memory_; }

    Card card() const {
        ucp_address_t* address = nullptr;
        void* key = nullptr;
        std::size_t address_size = 0;
        std::size_t key_size = 0;
        check(ucp_worker_get_address(worker_, &address, &address_size), "ucp_worker_get_address");
        check(ucp_rkey_pack(context_, region_, &key, &key_size), "ucp_rkey_pack");
        Card card{copy_of(address, address_size), copy_of(key, key_size),
                  reinterpret_cast<std::uintptr_t>(memory_.data())};
        ucp_worker_release_address(worker_, address);
        ucp_rkey_buffer_release(key);
        return card;
    }

    void connect(const Card& other) {
        if (serves_) return;
        const ucp_ep_params_t to{.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                 .address = reinterpret_cast<const ucp_address_t*>(other.address.data())};
        check(ucp_ep_create(worker_, &to, &endpoint_), "ucp_ep_create");
        check(ucp_ep_rkey_unpack(endpoint_, other.key.data(), &key_), "ucp_ep_rkey_unpack");
        base_ = other.base;
    }

    // A put's own completion only frees its buffer. One flush for each batch tells when the target has the data.
    std::size_t post(std::span<const Time> beginnings) {
        for (const Time began : beginnings) {
            ucs_status_ptr_t request = start();
            cycle_.advance();
            if (work_.operation != Operation::write) {
                await(request, began, 1);
            } else if (is_pending(request)) {
                ucp_request_free(request);
            }
        }
        if (work_.operation == Operation::write) {
            await(ucp_ep_flush_nbx(endpoint_, &kPlain), beginnings.front(), beginnings.size());
        }
        return beginnings.size();
    }

    bool poll() {
        if (oldest_has_ended()) return true;
        ucp_worker_progress(worker_);
        return oldest_has_ended();
    }

    std::size_t reap(Time now, apps::Tally& tally) {
        std::size_t ended = 0;
        for (; oldest_has_ended(); awaited_.pop_front()) {
            const Awaited& oldest = awaited_.front();
            if (oldest.request != nullptr) {
                check(ucp_request_check_status(oldest.request), "an operation");
                ucp_request_free(oldest.request);
            }
            tally.latency.record((now - oldest.began).count(), oldest.operations);
            ended += oldest.operations;
        }
        return ended;
    }

    static bool settled() { return true; }

private:
    static constexpr ucp_request_param_t kPlain{};
    static constexpr std::uint64_t kOne = 1;

    struct Awaited {
        void* request;  // null if it ended within its call
        Time began;
        std::size_t operations;
    };

    static bool is_pending(ucs_status_ptr_t request) {
        if (UCS_PTR_IS_ERR(request)) check(UCS_PTR_STATUS(request), "posting");
        return request != nullptr;
    }

    ucs_status_ptr_t start() {
        std::byte* const local = memory_.data() + cycle_.offset();
        const std::uint64_t remote = base_ + cycle_.offset();
        if (work_.operation == Operation::write)
            return ucp_put_nbx(endpoint_, local, work_.size, remote, key_, &kPlain);
        if (work_.operation == Operation::read) return ucp_get_nbx(endpoint_, local, work_.size, remote, key_, &kPlain);
        const ucp_request_param_t fetch{.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER,
                                        .datatype = ucp_dt_make_contig(sizeof kOne),
                                        .reply_buffer = local};
        return ucp_atomic_op_nbx(endpoint_, UCP_ATOMIC_OP_ADD, &kOne, 1, remote, key_, &fetch);
    }

    void await(ucs_status_ptr_t request, Time began, std::size_t operations) {
        // Operations that ended within their calls share an entry, so that the fastest path pays for no bookkeeping.
        if (!is_pending(request) && !awaited_.empty() && awaited_.back().request == nullptr &&
            awaited_.back().began == began) {
            awaited_.back().operations += operations;
        } else {
            awaited_.push_back({request, began, operations});
        }
    }

    bool oldest_has_ended() const {
        if (awaited_.empty()) return false;
        void* const request = awaited_.front().request;
        return request == nullptr || ucp_request_check_status(request) != UCS_INPROGRESS;
    }

    apps::Work work_;
    apps::Cycle cycle_;
    bool serves_;
    ucp_context_h context_ = nullptr;
    ucp_worker_h worker_ = nullptr;
    ucp_mem_h region_ = nullptr;
    ucp_ep_h endpoint_ = nullptr;
    ucp_rkey_h key_ = nullptr;
    MutableBytes memory_;
    std::uint64_t base_ = 0;
    std::deque<Awaited> awaited_;
};

}  // namespace
}  // namespace spindrift::bench

int main(int count, char** arguments) {
    using namespace spindrift::bench;
    return driver_main({arguments + 1, arguments + count}, drive<Ucx>);
}
