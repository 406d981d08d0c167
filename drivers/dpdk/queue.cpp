#include "drivers/dpdk/queue.hpp"

#include <rte_ethdev.h>
#include <rte_mbuf.h>
#include <rte_mbuf_dyn.h>

#include <algorithm>

#include "base/error.hpp"

namespace spindrift::dpdk {
namespace {

using namespace std::chrono_literals;
using port::kBurst;
using port::RxPacket;
using port::TxRun;
using port::TxSlot;

constexpr std::uint32_t kCacheSize = 64;

// Where a frame starts in a buffer of our pools. Knowing it saves a miss on the mbuf before the miss on the frame.
std::byte* frame_of(rte_mbuf* buffer) { return reinterpret_cast<std::byte*>(buffer + 1) + RTE_PKTMBUF_HEADROOM; }

class Queue : public port::Port {
public:
    Queue(std::shared_ptr<Device> device, std::uint16_t rx, std::uint16_t tx)
        : port_{device->port()},
          rx_{rx},
          tx_{tx},
          max_frame_{device->mtu() + port::kLinkHeaderBytes},
          pool_{device->pool(rx)},
          cache_{rte_mempool_cache_create(kCacheSize, pool_->socket_id)},
          device_{std::move(device)} {
        if (cache_ == nullptr) throw InputError{"EAL has no memory left for a queue: give it more with -m"};
    }

    ~Queue() override {
        Queue::release();
        rte_pktmbuf_free_bulk(kept_.data(), kept_count_);
        rte_pktmbuf_free_bulk(ready_.data() + first_ready_, end_ready_ - first_ready_);
        rte_mempool_cache_flush(cache_, pool_);
        rte_mempool_cache_free(cache_);
    }

    std::span<const RxPacket> receive(Time now) override {
        if (kept_count_ != 0) [[unlikely]]
            send(kept_.data(), std::exchange(kept_count_, 0));
        received_count_ = rte_eth_rx_burst(port_, rx_, received_.data(), kBurst);
        const Time arrived = arrival_.after_poll(now, received_count_ < kBurst);
        if (received_count_ == 0) return {};
        for (rte_mbuf* buffer : received()) {
            __builtin_prefetch(buffer);
            __builtin_prefetch(frame_of(buffer));
            __builtin_prefetch(frame_of(buffer) + kCacheLine);
        }
        RxPacket* packet = packets_.data();
        for (rte_mbuf* buffer : received()) {
            // Some NICs use only part of a buffer, and chain the rest of a frame. What still does not fit is oversized,
            // and the engine drops it as cut short.
            if (buffer->nb_segs != 1) [[unlikely]]
                rte_pktmbuf_linearize(buffer);
            *packet++ = {{rte_pktmbuf_mtod(buffer, std::byte*), buffer->data_len}, arrived};
        }
        return {packets_.data(), packet};
    }

    void release() override {
        const bool plain = std::ranges::all_of(received(), [this](const rte_mbuf* buffer) {
            return buffer->pool == pool_ && buffer->nb_segs == 1 && buffer->refcnt == 1 && RTE_MBUF_DIRECT(buffer);
        });
        if (plain) [[likely]] {
            rte_mempool_generic_put(pool_, reinterpret_cast<void**>(received_.data()), received_count_, cache_);
        } else {
            rte_pktmbuf_free_bulk(received_.data(), received_count_);
        }
        received_count_ = 0;
    }

    std::span<TxSlot> lend() override {
        if (kept_count_ != 0) [[unlikely]]
            return {};
        if (end_ready_ - first_ready_ < kBurst) [[unlikely]]
            refill();
        return {slots_.data() + first_ready_, std::min<std::size_t>(end_ready_ - first_ready_, kBurst)};
    }

    void transmit(std::span<const TxRun> runs, Time /*now*/) override {
        rte_mbuf** const buffers = ready_.data() + first_ready_;
        TxSlot* const slots = slots_.data() + first_ready_;
        std::size_t count = 0;
        for (const TxRun& run : runs) {
            for (TxSlot& slot : run.frames) {
                const std::uint32_t length = slot.length;
                // Empty, or so long that TAP would stall on it.
                if (length - 1 >= max_frame_) [[unlikely]] {
                    oversized_ += length != 0 ? 1 : 0;
                    continue;
                }
                if (&slot != slots + count) [[unlikely]] {  // buffers that were skipped move back, to be lent again
                    std::swap(buffers[count], buffers[&slot - slots]);
                    std::swap(slots[count].data, slot.data);
                }
                rte_mbuf* const buffer = buffers[count++];
                buffer->data_off = RTE_PKTMBUF_HEADROOM;
                buffer->ol_flags = 0;
                buffer->pkt_len = length;
                buffer->data_len = static_cast<std::uint16_t>(length);
            }
        }
        if (count == 0) return;
        first_ready_ += static_cast<std::uint32_t>(count);
        send(buffers, static_cast<std::uint16_t>(count));
        prepare(count);
    }

    bool drained() const override { return kept_count_ == 0; }

    void add_counters(port::PortCounters& totals) const override {
        totals.tx_deferred += deferred_;
        totals.drop_oversize += oversized_;
    }

protected:
    std::span<rte_mbuf*> received() { return {received_.data(), received_count_}; }
    std::span<RxPacket> packets() { return packets_; }
    const Device& device() const { return *device_; }

private:
    void send(rte_mbuf** buffers, std::uint16_t count) {
        const std::uint16_t sent = rte_eth_tx_burst(port_, tx_, buffers, count);
        if (sent == count) [[likely]]
            return;
        if (buffers != kept_.data()) ++deferred_;
        kept_count_ = static_cast<std::uint16_t>(count - sent);
        std::memmove(kept_.data(), buffers + sent, kept_count_ * sizeof(rte_mbuf*));
    }

    // Readies buffers for the next burst while this one travels: another core may hold their lines.
    void prepare(std::size_t count) {
        if (end_ready_ - first_ready_ < kBurst) refill();
        const std::size_t end = std::min<std::size_t>(first_ready_ + count, end_ready_);
        for (std::size_t i = first_ready_; i < end; ++i) {
            claim_lines(ready_[i], kCacheLine);
            claim_lines(slots_[i].data, 2 * kCacheLine);
        }
    }

    void refill() {
        const std::uint32_t left = end_ready_ - first_ready_;
        std::memmove(ready_.data(), ready_.data() + first_ready_, left * sizeof(rte_mbuf*));
        const bool got = rte_mempool_generic_get(pool_, reinterpret_cast<void**>(&ready_[left]), kBurst, cache_) == 0;
        first_ready_ = 0;
        end_ready_ = got ? left + std::uint32_t{kBurst} : left;
        for (std::uint32_t i = 0; i < end_ready_; ++i) slots_[i].data = frame_of(ready_[i]);
    }

    const std::uint16_t port_;
    const std::uint16_t rx_;
    const std::uint16_t tx_;
    std::uint16_t received_count_ = 0;
    std::uint16_t kept_count_ = 0;
    const std::uint32_t max_frame_;
    std::uint32_t first_ready_ = 0;
    std::uint32_t end_ready_ = 0;
    port::ArrivalBound arrival_;
    rte_mempool* const pool_;
    rte_mempool_cache* const cache_;

    std::array<rte_mbuf*, kBurst> received_{};
    std::array<RxPacket, kBurst> packets_{};
    std::array<rte_mbuf*, 2 * kBurst> ready_{};
    std::array<TxSlot, 2 * kBurst> slots_{};
    std::array<rte_mbuf*, kBurst> kept_{};
    std::uint64_t deferred_ = 0;
    std::uint64_t oversized_ = 0;
    std::shared_ptr<Device> device_;
};

// Over a kernel interface. While that is down, frames are dropped, or they would hold up the port.
class KernelQueue final : public Queue {
public:
    using Queue::Queue;

    void transmit(std::span<const TxRun> runs, Time now) override {
        if (now >= next_check_) {
            up_ = link_up();
            next_check_ = now + 1ms;
        }
        if (up_) return Queue::transmit(runs, now);
        port::for_each_frame(runs, [this](const auto&... /*frame*/) { ++dropped_; });
    }

    bool link_up() override { return device().link_up(); }

    void add_counters(port::PortCounters& totals) const override {
        Queue::add_counters(totals);
        totals.drop_port += dropped_;
    }

private:
    Time next_check_{};
    bool up_ = true;
    std::uint64_t dropped_ = 0;
};

// Over a NIC, which its monitor may take away for a reset. Frames are dropped meanwhile.
class NicQueue final : public Queue {
public:
    NicQueue(std::shared_ptr<Device> device, std::shared_ptr<NicState> state, std::uint16_t queue)
        : Queue{std::move(device), queue, queue},
          state_{std::move(state)},
          gate_{state_->gates.at(queue)},
          first_{queue == 0} {
        if (state_->timestamps) rte_mbuf_dyn_rx_timestamp_register(&stamp_at_, &stamped_);
    }

    std::span<const RxPacket> receive(Time now) override {
        const std::unique_lock gate{gate_, std::try_to_lock};
        if (!gate) [[unlikely]]
            return {};
        const std::span<const RxPacket> burst = Queue::receive(now);
        if (stamped_ != 0 && !burst.empty()) apply_timestamps(now);
        return burst;
    }

    void transmit(std::span<const TxRun> runs, Time now) override {
        if (const std::unique_lock gate{gate_, std::try_to_lock}) return Queue::transmit(runs, now);
        port::for_each_frame(runs, [this](const auto&... /*frame*/) { ++dropped_; });
    }

    bool link_up() override { return state_->link_up.load(std::memory_order_relaxed); }

    void add_counters(port::PortCounters& totals) const override {
        Queue::add_counters(totals);
        totals.drop_port += dropped_;
        if (!first_) return;
        totals.drop_port += state_->dropped;
        totals.port_resets += state_->resets;
    }

private:
    void apply_timestamps(Time now) {
        if (state_->clock_version.load(std::memory_order_relaxed) != clock_version_) [[unlikely]] {
            if (const std::unique_lock lock{state_->clock_lock, std::try_to_lock}) {
                clock_ = state_->clock;
                clock_version_ = state_->clock_version;
            }
        }
        if (clock_.tick_ns == 0) return;
        for (std::size_t i = 0; i < received().size(); ++i) {
            if ((received()[i]->ol_flags & stamped_) == 0) continue;
            const Time stamp =
                clock_.time_of(*RTE_MBUF_DYNFIELD(received()[i], stamp_at_, const rte_mbuf_timestamp_t*));
            packets()[i].arrived = std::clamp(stamp, packets()[i].arrived, now);
        }
    }

    const std::shared_ptr<NicState> state_;
    SpinLock& gate_;
    const bool first_;  // reports what concerns the whole NIC
    int stamp_at_ = 0;
    std::uint64_t stamped_ = 0;  // the flag of a frame that has a stamp
    std::uint32_t clock_version_ = 0;
    NicState::ClockMap clock_;
    std::uint64_t dropped_ = 0;
};

}  // namespace

std::unique_ptr<port::Port> make_queue(std::shared_ptr<Device> device, std::uint16_t rx, std::uint16_t tx) {
    if (device->interface()) return std::make_unique<KernelQueue>(std::move(device), rx, tx);
    return std::make_unique<Queue>(std::move(device), rx, tx);
}

std::unique_ptr<port::Port> make_nic_queue(std::shared_ptr<Device> device, std::shared_ptr<NicState> state,
                                           std::uint16_t queue) {
    return std::make_unique<NicQueue>(std::move(device), std::move(state), queue);
}

void discard_waiting_frames(std::uint16_t port, std::uint16_t queues) {
    std::array<rte_mbuf*, kBurst> buffers{};
    for (std::uint16_t queue = 0; queue < queues; ++queue) {
        while (const std::uint16_t count = rte_eth_rx_burst(port, queue, buffers.data(), kBurst)) {
            rte_pktmbuf_free_bulk(buffers.data(), count);
        }
    }
}

}  // namespace spindrift::dpdk
