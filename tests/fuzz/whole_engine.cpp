#include <map>

#include "tests/fuzz/support.hpp"
#include "tests/tss/insider.hpp"

// Two whole engines. The input is a script: what their applications do, and what happens to each frame. A frame that
// the script changes gets a valid CRC or tag again, so it reaches as deep as an honest one.
namespace spindrift::fuzz {
namespace {

using namespace std::chrono_literals;
using test::Buffer;
using test::Frame;

constexpr std::uint32_t kPayload = 256;
constexpr std::size_t kRegionSize = 32 * kPayload;

// Gives zeros once the input has run out.
class Script {
public:
    explicit Script(Bytes input) : rest_{input} {}

    bool ended() const { return rest_.empty(); }
    std::uint8_t byte() { return ended() ? 0 : std::to_integer<std::uint8_t>(bytes(1)[0]); }
    std::uint8_t below(unsigned bound) { return static_cast<std::uint8_t>(byte() % bound); }
    Bytes bytes(std::size_t count) {
        const Bytes taken = rest_.first(std::min(count, rest_.size()));
        rest_ = rest_.subspan(taken.size());
        return taken;
    }

private:
    Bytes rest_;
};

engine::Config choose_config(Script& script) {
    static const std::array controllers{cc::controller(), cc::controller("nscc"), cc::controller("rccc"),
                                        cc::controller("dcqcn")};
    const std::uint8_t choice = script.byte();
    engine::Config config = test::Network::small_config();
    config.controller = controllers.at(choice % controllers.size());
    config.address = test::Network::address_of(0, (choice & 4) != 0);
    config.trimming = (choice & 8) != 0;
    config.payload_mtu = kPayload;
    config.sync_groups = true;
    config.peer_timeout = 400us;
    config.idle_timeout = 200us;
    config.cancel_grace = 50us;
    config.limits = {.operations = 16,
                     .notifications = 2,
                     .regions = 2,
                     .peers = 4,
                     .connections = 8,
                     .path_tables = 1,
                     .packets = (choice & 16) != 0 ? 4U : 256U};
    config.limits.unexpected_bytes = 0;
    if ((choice & 11) == 1) {  // the local profile runs no controller and is never trimmed
        config.profile = engine::Profile::local;
        config.kernel_frames = (choice & 16) != 0;  // frames over IP can be rewritten
        config.limits.notifications = 16;
    }
    if ((choice & 32) == 0) return config;
    config.security.max_bad_tags = 3;
    if ((choice & 64) != 0) config.security.psns_per_connection = 4;
    return test::secured(config, test::public_keys(0x11, (choice & 128) != 0 ? tss::Mode::direct : tss::Mode::cluster));
}

// Not true of a frame for another process at the address, which a bent header can bring about.
bool is_on_uet_port(const Frame& frame) {
    wire::Envelope envelope{};
    return parse_envelope(frame.bytes, {}, envelope) == wire::Reject::none;
}

class Run {
public:
    explicit Run(Bytes input) : script_{input}, config_{choose_config(script_)}, network_{config_}, insider_{config_} {
        expose(0);
        expose(1);
        network_.filter = [this](Frame& frame) { return bend(frame); };
    }

    void play() {
        while (!script_.ended()) act(script_.below(2));
        network_.run_until([this] { return reap(), false; }, 4 * config_.peer_timeout);
        for (std::size_t host = 0; host < 2; ++host) {
            network_[host].stalled_until = {};
            network_[host].engine.shut_down(network_.now());
        }
        network_.run_for(61s);  // for groups that peers began after that
        require(network_.drains(), "every pool fills again");
        reap();
        require(sides_[0].lent.empty() && sides_[1].lent.empty(), "every operation completes");
    }

private:
    // Memory is freed the moment that the engine must let go of it, so that ASan sees any later touch.
    struct Lent {
        Buffer buffer;
        std::vector<spindrift_piece> pieces;
    };
    struct Side {
        Buffer region;
        std::uint64_t key = 0;
        std::map<std::uint64_t, Lent> lent;
    };

    void expose(std::size_t host) {
        Side& side = sides_.at(host);
        network_[host].engine.revoke(side.key);
        side.region = Buffer(kRegionSize);
        side.key =
            network_[host]
                .engine
                .add_region(side.region, SPINDRIFT_REMOTE_READ | SPINDRIFT_REMOTE_WRITE | SPINDRIFT_REMOTE_IDEMPOTENT)
                .value_or(0);
    }

    void act(std::size_t host) {
        engine::Engine& engine = network_[host].engine;
        switch (script_.below(16)) {
            case 0: engine.cancel(contexts_ - script_.below(4), network_.now()); break;
            case 1: expose(host); break;
            case 2: restart(host); break;
            case 3: network_[host].stalled_until = network_.now() + script_.byte() * 2us; break;
            case 4:
                if (config_.security.keys) engine.set_keys(*config_.security.keys);
                engine.note_too_big(network_[1 - host].engine.config().address, 576, network_.now());
                break;
            case 5:
                if (!recorded_.empty()) network_.inject(recorded_[script_.byte() % recorded_.size()]);
                break;
            case 6: network_.run_for(script_.byte() * 2us); break;
            case 7: disturb_route(host); break;
            case 8:
            case 9: network_.run_for(script_.byte() * 50ns); break;
            case 10: post_unusual(host); break;
            default: post(host);
        }
        reap();
    }

    void disturb_route(std::size_t host) {
        const std::uint8_t what = script_.byte();
        if (what < 64) return network_.share_memory(what < 48);
        if (what < 72)
            return static_cast<void>(network_[host].engine.remove_peer(network_.peer(host, 1 - host), network_.now()));
        // The host has its packets in the ring, and its peer has yet to read them.
        network_[1 - host].stalled_until = network_.now() + 2ns;
        network_.run_for(1ns);
        network_.scribble(1 - host, std::size_t{what % 16U} << 8 | script_.byte(), script_.byte());
    }

    void restart(std::size_t host) {
        network_.restart(host, [this](engine::Config& own) {
            own.life = script_.below(3);
            own.payload_mtu = kPayload << script_.below(3);
        });
        sides_.at(host) = {};
        expose(host);
    }

    void post(std::size_t host) {
        const std::uint8_t shape = script_.byte();
        spindrift_op operation{.verb = script_.below(8),
                               .traffic_class = static_cast<std::uint8_t>(shape & 1),
                               .peer = network_.peer(host, 1 - host),
                               .timeout_ns = (shape & 2) != 0 ? 10'000U : 0U,
                               .context = ++contexts_};
        Lent lent;
        if (operation.verb != SPINDRIFT_SEND && operation.verb != SPINDRIFT_RECEIVE) {
            operation.key = sides_.at(1 - host).key;
            operation.offset = (shape & 4) != 0 ? kRegionSize - kPayload : 0;
        }
        if (operation.verb == SPINDRIFT_ATOMIC || operation.verb == SPINDRIFT_FETCH_ATOMIC) {
            operation.atomic = script_.below(8);
            operation.type = script_.below(6);
        } else if (operation.verb != SPINDRIFT_FENCE) {
            lent.buffer.resize(std::size_t{script_.byte()} << ((shape & 8) != 0 ? 5 : 0));
            operation.buffer = lent.buffer.data();
            operation.length = lent.buffer.size();
        }
        if (shape >= 128) make_message(operation, lent, shape);
        if (shape < 128 && (shape & 16) != 0 && operation.length > 1) {
            const std::uint64_t cut = operation.length / 3;
            lent.pieces = {{lent.buffer.data(), cut, 0}, {lent.buffer.data() + cut, operation.length - cut, cut}};
            operation.flags = SPINDRIFT_PIECES;
            operation.buffer = lent.pieces.data();
            operation.length = lent.pieces.size();
        }
        if (network_[host].engine.post({&operation, 1}, network_.now()).accepted == 1) {
            sides_.at(host).lent.emplace(operation.context, std::move(lent));
        }
    }

    // RUDI, UUD, vectors, unordered messages and synchronised groups, perhaps as if to a standard peer.
    void post_unusual(std::size_t host) {
        engine::Engine& engine = network_[host].engine;
        const std::uint8_t shape = script_.byte();
        const pds::PeerAddress address{.ip = network_[1 - host].engine.config().address,
                                       .index = (shape & 1) != 0 ? std::uint16_t{0} : pds::PeerAddress::kNoIndex};
        const std::array<spindrift_op, 8> kinds{
            {{.verb = SPINDRIFT_WRITE, .flags = SPINDRIFT_IDEMPOTENT},
             {.verb = SPINDRIFT_READ, .flags = SPINDRIFT_IDEMPOTENT},
             {.verb = SPINDRIFT_READ, .flags = SPINDRIFT_ORDERED},
             {.verb = SPINDRIFT_DATAGRAM_SEND},
             {.verb = SPINDRIFT_MESSAGE_SEND,
              .flags = (shape & 2) != 0 ? std::uint16_t{SPINDRIFT_UNORDERED} : std::uint16_t{SPINDRIFT_DEFERRABLE}},
             {.verb = SPINDRIFT_ATOMIC, .flags = SPINDRIFT_VECTOR},
             {.verb = SPINDRIFT_FETCH_ATOMIC, .flags = SPINDRIFT_VECTOR},
             {.verb = SPINDRIFT_WRITE}}};
        std::vector<spindrift_op> batch{kinds.at(shape / 32)};
        if (batch[0].flags == SPINDRIFT_VECTOR && (shape & 2) != 0) batch[0].flags |= SPINDRIFT_ORDERED;
        if (shape / 32 == 7)
            batch.insert(batch.end(), {{.verb = SPINDRIFT_FENCE},
                                       {.verb = (shape & 2) != 0 ? std::uint8_t{SPINDRIFT_ATOMIC}
                                                                 : std::uint8_t{SPINDRIFT_WRITE_NOTIFY}}});
        std::vector<Lent> lent(batch.size());
        for (std::size_t index = 0; index < batch.size(); ++index) {
            spindrift_op& each = batch[index];
            each.atomic = script_.below(SPINDRIFT_MASKED_SWAP + 1);
            each.type = script_.below(SPINDRIFT_FLOAT16 + 1);
            each.peer = engine.add_peer(address).value_or(0);
            each.length = index == 0 ? 32 * std::size_t{script_.byte()} >> (shape & 4) : shape & 8;
            lent[index].buffer.resize(2 * each.length);
            each.buffer = lent[index].buffer.data();
            each.key = each.verb < SPINDRIFT_MESSAGE_SEND ? sides_.at(1 - host).key : 0;
            each.timeout_ns = (shape & 16) != 0 ? 10'000 : 0;
            each.context = ++contexts_;
        }
        const std::size_t accepted = engine.post(batch, network_.now()).accepted;
        for (std::size_t index = 0; index < accepted; ++index)
            sides_.at(host).lent.emplace(batch[index].context, std::move(lent[index]));
    }

    static void make_message(spindrift_op& operation, Lent& lent, std::uint8_t shape) {
        static constexpr std::array<unsigned, 4> kSends{0, SPINDRIFT_MATCHED, SPINDRIFT_INJECT | SPINDRIFT_HAS_VALUE,
                                                        SPINDRIFT_TAGGED};
        static constexpr std::array<unsigned, 8> kReceives{0,
                                                           0,
                                                           SPINDRIFT_TAGGED,
                                                           SPINDRIFT_MULTI,
                                                           SPINDRIFT_FROM_PEER | SPINDRIFT_WATCH,
                                                           SPINDRIFT_PEEK | SPINDRIFT_DISCARD,
                                                           SPINDRIFT_PEEK | SPINDRIFT_CLAIM,
                                                           SPINDRIFT_MULTI};
        const bool sends = (shape & 32) != 0;
        if ((shape & 64) != 0 && operation.verb == SPINDRIFT_WRITE) {
            operation.flags = SPINDRIFT_ORDERED;
            return;
        }
        operation.flags =
            static_cast<std::uint16_t>(sends ? kSends.at(operation.verb % 4) : kReceives.at(operation.verb));
        operation.verb = sends ? SPINDRIFT_MESSAGE_SEND : SPINDRIFT_MESSAGE_RECEIVE;
        if ((shape & 64) != 0) lent.buffer.resize(3 * lent.buffer.size());
        operation.buffer = lent.buffer.data();
        operation.length = lent.buffer.size();
        operation.tag = operation.offset = 0;
    }

    void reap() {
        for (std::size_t host = 0; host < 2; ++host) {
            for (const spindrift_completion& completion : std::exchange(network_[host].completions, {})) {
                require(completion.verb == SPINDRIFT_NOTIFICATION || (completion.flags & SPINDRIFT_MORE) != 0 ||
                            sides_.at(host).lent.erase(completion.context) == 1,
                        "an operation completes once");
            }
        }
    }

    bool bend(Frame& frame) {
        if (script_.ended()) return true;
        network_[1 - frame.from].engine.owner_of(frame.bytes);
        switch (script_.below(16)) {
            case 1: return false;
            case 2: recorded_.push_back(frame); break;
            case 3: frame.delay = script_.byte() * 1us; break;
            case 4:
                if (is_on_uet_port(frame)) frame.mark();
                break;
            case 5:
                if (is_on_uet_port(frame)) frame.trim();
                break;
            case 6: frame.bytes[script_.byte() % frame.bytes.size()] ^= std::byte{script_.byte()}; break;
            case 7: network_.inject(frame); [[fallthrough]];
            case 8:
            case 9: rewrite(frame); break;
            default: break;
        }
        return true;
    }

    void rewrite(Frame& frame) {
        std::optional<Buffer> body = insider_.body_of(frame);
        if (!body) return;
        for (int edits = 1 + script_.below(4); edits > 0; --edits) {
            const std::uint8_t how = script_.byte();
            const std::size_t at = how % 64 % body->size();
            switch (how / 64) {
                case 0: (*body)[at] ^= std::byte{script_.byte()}; break;
                case 1: (*body)[at] = static_cast<std::byte>(std::to_integer<int>((*body)[at]) + script_.byte()); break;
                case 2:
                    std::ranges::copy(script_.bytes(std::min<std::size_t>(4, body->size() - at)), &(*body)[at]);
                    break;
                default: body->resize(1 + how % 64 + std::size_t{script_.byte()} * 2);
            }
        }
        insider_.replace_body(frame, *body);
    }

    Script script_;
    engine::Config config_;
    std::array<Side, 2> sides_;
    test::Network network_;
    test::Insider insider_;
    std::vector<Frame> recorded_;
    std::uint64_t contexts_ = 0;
};

}  // namespace

void whole_engine(Bytes input) { Run{input}.play(); }

}  // namespace spindrift::fuzz
