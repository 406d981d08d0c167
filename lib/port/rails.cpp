#include "port/rails.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "port/frames.hpp"

namespace spindrift::port {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLinkCheckInterval = 1ms;
constexpr Duration kLongestBackUp = 10ms;  // a rail that takes nothing for this long no longer holds up the others

struct Rail {
    std::unique_ptr<Port> port;
    bool up = true;
    Time backed_up_since = kNever;
    bool has_lent = false;
    BurstWriter writer{};
};

// The entropy is known only once a frame is built, so frames are built aside and copied to their rail.
class Rails final : public Port {
public:
    Rails(std::vector<Rail> rails, std::uint32_t frame_bytes) : rails_{std::move(rails)}, scratch_{frame_bytes} {}

    std::span<const RxPacket> receive(Time now) override {
        now_ = now;
        if (now >= next_check_) [[unlikely]]
            check_links(now);
        for (std::size_t tried = 0; tried < rails_.size(); ++tried) {
            receiving_ = receiving_ + 1 == rails_.size() ? 0 : receiving_ + 1;
            if (const auto burst = rails_[receiving_].port->receive(now); !burst.empty()) return burst;
        }
        return {};
    }

    void release() override { rails_[receiving_].port->release(); }

    std::span<TxSlot> lend() override {
        std::size_t room = kBurst;
        for (Rail& rail : rails_) {
            rail.has_lent = rail.up && rail.writer.borrow(*rail.port);
            rail.backed_up_since = rail.has_lent ? kNever : std::min(rail.backed_up_since, now_);
            const bool stuck = !rail.has_lent && now_ - rail.backed_up_since > kLongestBackUp;
            if (rail.up && !stuck) room = std::min(room, rail.writer.room());
        }
        if (room == 0) transmit({}, now_);
        return scratch_.first(room);
    }

    void transmit(std::span<const TxRun> runs, Time now) override {
        for_each_frame(runs, [&](const TxSlot& slot, const Destination& to) {
            const OutgoingFrame frame{frame_in(slot), to, slot.entropy};
            if (to.address == kWholeLink.address) {  // a neighbour may be on any rail
                for (Rail& rail : rails_) {
                    if (rail.has_lent) rail.writer.add(frame);
                }
            } else if (Rail* rail = choose(slot.entropy)) {
                rail->writer.add(frame);
            } else {
                ++dropped_;
            }
        });
        for (Rail& rail : rails_) {
            if (std::exchange(rail.has_lent, false)) rail.writer.transmit(*rail.port, now);
        }
    }

    bool drained() const override {
        return std::ranges::all_of(rails_, [](const Rail& rail) { return !rail.up || rail.port->drained(); });
    }
    bool link_up() override {
        return std::ranges::any_of(rails_, [](const Rail& rail) { return rail.port->link_up(); });
    }

    void add_counters(PortCounters& totals) const override {
        for (const Rail& rail : rails_) rail.port->add_counters(totals);
        totals.rail_changes += changes_;
        totals.drop_port += dropped_;
    }

private:
    void check_links(Time now) {
        next_check_ = now + kLinkCheckInterval;
        for (Rail& rail : rails_) {
            const bool up = rail.port->link_up();
            if (std::exchange(rail.up, up) != up) ++changes_;
        }
    }

    Rail* choose(std::uint16_t entropy) {
        const std::uint64_t hash = mix_bits(entropy);
        for (std::size_t step = 0; step < rails_.size(); ++step) {
            Rail& rail = rails_[(hash + step) % rails_.size()];
            if (rail.has_lent) return &rail;
        }
        return nullptr;
    }

    std::vector<Rail> rails_;
    ScratchSlots scratch_;
    std::size_t receiving_ = 0;
    Time now_{};
    Time next_check_{};
    std::uint64_t changes_ = 0;
    std::uint64_t dropped_ = 0;
};

LinkEnd join_end(std::vector<Link>& rails, std::size_t end) {
    LinkEnd joined{rails[0][end].info, {}};
    joined.info.shared_memory_network.clear();
    std::size_t queues = rails[0][end].queues.size();
    for (const Link& rail : std::span{rails}.subspan(1)) {
        const PortInfo& info = rail[end].info;
        if (info.peer_mac.has_value() != joined.info.peer_mac.has_value() || rail[end].queues.size() != queues) {
            throw InputError{"port: these rails are too unlike: use ports of one kind"};
        }
        if (info.slot != joined.info.slot)
            throw InputError{"port: another process has this address on one of these rails: choose another address"};
        joined.info.in_process &= info.in_process;
        joined.info.description += " + " + info.description;
        joined.info.mtu = std::min(joined.info.mtu, info.mtu);
        joined.info.link_gbps += info.link_gbps;
        joined.info.guesses_gbps |= info.guesses_gbps;
        joined.info.base_rtt = std::max(joined.info.base_rtt, info.base_rtt);
    }
    for (std::size_t queue = 0; queue < queues; ++queue) {
        std::vector<Rail> ports;
        for (Link& rail : rails) ports.push_back({std::move(rail[end].queues[queue])});
        joined.queues.push_back(std::make_unique<Rails>(std::move(ports), joined.info.mtu + kLinkHeaderBytes));
    }
    return joined;
}

}  // namespace

Link join_rails(std::vector<Link> rails) {
    if (rails.size() == 1) return std::move(rails[0]);
    const std::size_t ends = rails.at(0).size();
    if (!std::ranges::all_of(rails, [&](const Link& rail) { return rail.size() == ends; })) {
        throw InputError{"port: a rail with both ends here cannot stand beside one with a single end"};
    }
    Link link;
    for (std::size_t end = 0; end < ends; ++end) link.push_back(join_end(rails, end));
    return link;
}

}  // namespace spindrift::port
