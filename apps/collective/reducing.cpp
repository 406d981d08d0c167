#include "apps/collective/reducing.hpp"

#include <fmt/core.h>

#include "port/frames.hpp"
#include "tss/keygen.hpp"

namespace spindrift::apps {
namespace {

using port::kBurst;

// One direction of a cable that lies in memory, for one thread. It holds one burst.
struct Strand {
    explicit Strand(std::uint32_t frame_bytes) : slots{frame_bytes} {}

    port::ScratchSlots slots;
    std::size_t used = 0;  // slots, skipped ones included
    std::array<port::RxPacket, kBurst> frames{};
    std::size_t count = 0;
};

class CableEnd final : public port::Port {
public:
    CableEnd(std::shared_ptr<Strand> in, std::shared_ptr<Strand> out) : in_{std::move(in)}, out_{std::move(out)} {}

    std::span<const port::RxPacket> receive(Time /*now*/) override { return {in_->frames.data(), in_->count}; }
    void release() override { in_->count = 0; }
    std::span<port::TxSlot> lend() override {
        if (out_->count == 0) out_->used = 0;
        return out_->slots.first(kBurst).subspan(out_->used);
    }
    void transmit(std::span<const port::TxRun> runs, Time now) override {
        port::for_each_frame(runs, [&](const port::TxSlot& slot, const port::Destination& /*to*/) {
            out_->frames[out_->count++] = {port::frame_in(slot), now};
            out_->used = static_cast<std::size_t>(&slot + 1 - out_->slots.first(0).data());
        });
    }
    bool drained() const override { return true; }

private:
    std::shared_ptr<Strand> in_;
    std::shared_ptr<Strand> out_;
};

collective::Reducer::Options for_endpoint(collective::Reducer::Options options, const runtime::Endpoint& endpoint) {
    options.chunk_bytes = endpoint.config().payload_mtu;
    options.seed = tss::draw_secret();
    return options;
}

settings::Settings polled_by_switch(settings::Settings settings) {
    settings.progress = settings::Progress::in_line;
    settings.workers = settings.endpoints = 1;
    settings.linger = Duration::zero();  // nothing forwards its frames by then
    return settings;
}

}  // namespace

void declare_reducer_flags(Flags& flags, collective::Reducer::Options& options) {
    flags.count("--reducer-slots", options.slots, 1, collective::kMaxSlots,
                "Chunks that a rank may send ahead of the results");
    flags.size("--reducer-memory", options.memory_bytes, 16ULL << 30,
               "For the slots of all groups; later ones are refused");
}

ReducingEndpoint::ReducingEndpoint(runtime::Endpoint& endpoint, collective::Reducer::Options options)
    : endpoint_{endpoint},
      verbs_{endpoint},
      reducer_{std::array<collective::Verbs*, 1>{&verbs_}, for_endpoint(options, endpoint)} {}

bool ReducingEndpoint::turn(Duration patience) {
    reducer_.flush();
    std::array<spindrift_completion, 8 * kBurst> completions;
    const std::size_t count = patience > Duration{0} ? endpoint_.wait(completions, patience, endpoint_.interrupts())
                                                     : endpoint_.poll(completions);
    for (const spindrift_completion& completion : std::span{completions}.first(count)) reducer_.take(0, completion);
    reducer_.flush();
    return count != 0;
}

Json ReducingEndpoint::counts() const {
    const collective::Reducer::Counts& counts = reducer_.counts();
    Json figures;
    figures.set("groups", counts.groups).set("failed_groups", counts.failures).set("refused_ranks", counts.refusals);
    return figures.set("chunks", counts.chunks).set("ignored_messages", counts.ignored);
}

std::string ReducingEndpoint::summary() const {
    const collective::Reducer::Counts& counts = reducer_.counts();
    return fmt::format("Reduced {} chunks for {} groups, of which {} failed; refused {} ranks", counts.chunks,
                       counts.groups, counts.failures, counts.refusals);
}

InternalReducer::InternalReducer(const settings::Settings& settings, const port::PortInfo& like,
                                 const collective::Reducer::Options& options)
    : node_{polled_by_switch(settings), make_link(settings, like)}, endpoint_{*node_.open_endpoint(), options} {}

port::Link InternalReducer::make_link(const settings::Settings& settings, port::PortInfo info) {
    const auto inwards = std::make_shared<Strand>(info.mtu + port::kLinkHeaderBytes);
    const auto outwards = std::make_shared<Strand>(info.mtu + port::kLinkHeaderBytes);
    switch_side_ = std::make_unique<CableEnd>(outwards, inwards);

    info.description = "the reducer of a switch";
    info.kernel_answers = false;
    info.mac = {std::byte{0x06}, std::byte{0x5d}};  // locally administered, and then the end of its IP address
    std::ranges::copy(settings.address->address.bytes().last(4), info.mac.begin() + 2);
    port::Link link(1);
    link[0].info = std::move(info);
    link[0].queues.push_back(std::make_unique<CableEnd>(inwards, outwards));
    return link;
}

}  // namespace spindrift::apps
