// A libfabric provider, through a reliable-datagram endpoint.
#include <fmt/core.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <bit>
#include <cstring>
#include <memory>

#include "apps/traffic/buffer.hpp"
#include "benchmarks/peers/driver.hpp"

namespace spindrift::bench {
namespace {

using apps::Operation;

void check(ssize_t result, const char* call) {
    if (result < 0) throw std::runtime_error{fmt::format("{}: {}", call, fi_strerror(static_cast<int>(-result)))};
}

struct Close {
    void operator()(fi_info* info) const { fi_freeinfo(info); }
    void operator()(auto* object) const { fi_close(&object->fid); }
};
template <typename Object>
using Owned = std::unique_ptr<Object, Close>;

// Calls one of libfabric's functions whose third argument receives a new object.
template <typename Object, typename Parent, typename Attributes>
Owned<Object> open(int (*call)(Parent*, Attributes*, Object**, void*), const Owned<Parent>& parent,
                   Attributes* attributes, const char* name) {
    Object* object = nullptr;
    check(call(parent.get(), attributes, &object, nullptr), name);
    return Owned<Object>{object};
}

// Asks for no more than the work needs: neither ordering nor locks, since providers have faster paths without them.
Owned<fi_info> find_provider(const Order& order) {
    const Owned<fi_info> hints{fi_allocinfo()};
    hints->caps = order.work.is_atomic() ? FI_ATOMIC : FI_RMA;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_LOCAL;
    hints->fabric_attr->prov_name = strdup(order.provider.c_str());
    fi_info* found = nullptr;
    check(fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, hints.get(), &found), "fi_getinfo");
    return Owned<fi_info>{found};
}

class Libfabric {
public:
    explicit Libfabric(const Order& order)
        : work_{order.work}, cycle_{work_}, memory_{work_.cycle_bytes()}, info_{find_provider(order)} {
        fid_fabric* fabric = nullptr;
        check(fi_fabric(info_->fabric_attr, &fabric, nullptr), "fi_fabric");
        fabric_.reset(fabric);
        domain_ = open(fi_domain, fabric_, info_.get(), "fi_domain");
        fi_av_attr table{.type = FI_AV_TABLE};
        addresses_ = open(fi_av_open, domain_, &table, "fi_av_open");
        fi_cq_attr polled{.size = 2 * apps::Work::kMaxDepth, .format = FI_CQ_FORMAT_CONTEXT};
        completions_ = open(fi_cq_open, domain_, &polled, "fi_cq_open");

        fid_mr* region = nullptr;
        check(fi_mr_reg(domain_.get(), memory().data(), memory().size(),
                        FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 1, 0, &region, nullptr),
              "fi_mr_reg");
        region_.reset(region);

        endpoint_ = open(fi_endpoint, domain_, info_.get(), "fi_endpoint");
        check(fi_ep_bind(endpoint_.get(), &addresses_->fid, 0), "fi_ep_bind");
        check(fi_ep_bind(endpoint_.get(), &completions_->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
        check(fi_enable(endpoint_.get()), "fi_enable");
    }

    MutableBytes memory() { return memory_.bytes(); }

    Card card() {
        Card card{std::vector<std::byte>(kLongestName)};
        std::size_t size = card.address.size();
        check(fi_getname(&endpoint_->fid, card.address.data(), &size), "fi_getname");
        const auto key = std::bit_cast<std::array<std::byte, sizeof key_>>(fi_mr_key(region_.get()));
        card.key.assign(key.begin(), key.end());
        if ((info_->domain_attr->mr_mode & FI_MR_VIRT_ADDR) != 0) {
            card.base = reinterpret_cast<std::uintptr_t>(memory().data());
        }
        return card;
    }

    void connect(const Card& other) {
        if (other.key.size() != sizeof key_ ||
            fi_av_insert(addresses_.get(), other.address.data(), 1, &peer_, 0, nullptr) != 1) {
            throw std::runtime_error{"the other end's card is not valid"};
        }
        std::memcpy(&key_, other.key.data(), sizeof key_);
        base_ = other.base;
    }

    std::size_t post(std::span<const Time> beginnings) {
        std::size_t accepted = 0;
        for (; accepted < beginnings.size(); ++accepted, cycle_.advance()) {
            // The context is the time it began, so nothing is looked up.
            const ssize_t result = start(std::bit_cast<void*>(beginnings[accepted]));
            if (result == -FI_EAGAIN) break;
            check(result, "posting");
        }
        return accepted;
    }

    bool poll() {
        const ssize_t result = fi_cq_read(completions_.get(), found_.data(), found_.size());
        if (result == -FI_EAVAIL) {
            fi_cq_err_entry error{};
            check(fi_cq_readerr(completions_.get(), &error, 0), "fi_cq_readerr");
            check(-std::abs(error.err), "an operation");
        }
        if (result != -FI_EAGAIN) check(result, "fi_cq_read");
        found_count_ = std::max<ssize_t>(result, 0);
        return found_count_ > 0;
    }

    std::size_t reap(Time now, apps::Tally& tally) {
        apps::Recorder recorder{tally.latency, now};
        for (std::size_t i = 0; i < found_count_; ++i) recorder.ended(std::bit_cast<Time>(found_[i].op_context));
        return found_count_;
    }

    static bool settled() { return true; }

private:
    static constexpr std::size_t kLongestName = 256;

    ssize_t start(void* context) {
        std::byte* const local = memory().data() + cycle_.offset();
        const std::uint64_t remote = base_ + cycle_.offset();
        void* const descriptor = fi_mr_desc(region_.get());
        fid_ep* const from = endpoint_.get();
        switch (work_.operation) {
            case Operation::write: return fi_write(from, local, work_.size, descriptor, peer_, remote, key_, context);
            case Operation::read: return fi_read(from, local, work_.size, descriptor, peer_, remote, key_, context);
            default:
                return fi_fetch_atomic(from, local, 1, descriptor, local, descriptor, peer_, remote, key_, FI_UINT64,
                                       FI_SUM, context);
        }
    }

    apps::Work work_;
    apps::Cycle cycle_;
    apps::Buffer memory_;
    Owned<fi_info> info_;
    Owned<fid_fabric> fabric_;
    Owned<fid_domain> domain_;
    Owned<fid_av> addresses_;
    Owned<fid_cq> completions_;
    Owned<fid_mr> region_;
    Owned<fid_ep> endpoint_;
    fi_addr_t peer_ = FI_ADDR_UNSPEC;
    std::uint64_t key_ = 0;
    std::uint64_t base_ = 0;
    std::array<fi_cq_entry, apps::kMeterBatch> found_{};
    std::size_t found_count_ = 0;
};

}  // namespace
}  // namespace spindrift::bench

int main(int count, char** arguments) {
    using namespace spindrift::bench;
    return driver_main({arguments + 1, arguments + count}, drive<Libfabric>);
}
