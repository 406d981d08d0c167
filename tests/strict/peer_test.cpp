#include "peer.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <functional>
#include <nlohmann/json.hpp>

// The strict peer against itself and against the vectors, so that a failure against Spindrift points at Spindrift.
namespace strict {
namespace {

const Address address_a{{2, 0, 0, 0, 0, 1}, 0xC0000201}, address_b{{2, 0, 0, 0, 0, 2}, 0xC0000202};
const Destination to_b{address_b};

Bytes pattern(size_t size) {
    Bytes bytes(size);
    for (size_t i = 0; i < size; ++i) bytes[i] = static_cast<uint8_t>(i * 7 + i / 251 + size);
    return bytes;
}

uint64_t word(const Bytes& memory, size_t at) {
    uint64_t value = 0;
    std::memcpy(&value, &memory.at(at), 8);
    return value;
}

Packet parse(View frame) {
    Packet packet;
    EXPECT_EQ(decode(frame.first(14 + load(frame, 16, 2) - 4).subspan(38), packet), "");
    return packet;
}

Options at(const Address& address, Options options) {
    options.address = address;
    if (options.tss && options.tss->ssi) options.tss->ssi = address.ip & 0xFF;
    return options;
}

// Two peers, 10 us apart.
struct Pair {
    explicit Pair(const Options& both = {}) : Pair(both, both) {}
    Pair(const Options& first, const Options& other) : a(at(address_a, first)), b(at(address_b, other)) {}
    ~Pair() {
        EXPECT_EQ(a.log().violations, Counts{});
        EXPECT_EQ(b.log().violations, Counts{});
    }

    void run(Time span = 20 * millisecond + second) {
        const Time end = now + span;
        for (int step = 0; step < 100'000; ++step) {
            const std::vector<Bytes> from_a = a.take_frames(), from_b = b.take_frames();
            const bool quiet = from_a.empty() && from_b.empty();
            now = quiet ? std::min({a.next_timer(), b.next_timer(), end}) : now + 10'000;
            carry(from_a, b);
            carry(from_b, a);
            if (quiet && now == end) return;
        }
        FAIL() << "the peers never came to rest";
    }
    void carry(const std::vector<Bytes>& frames, Peer& to) {
        for (const Bytes& frame : frames) {
            if (!loses(frame)) to.receive(frame, now);
        }
        to.advance(now);
    }
    Completion perform(const Operation& operation, Time span = 20 * second) {
        a.post(operation, now);
        run(span);
        return only(a);
    }
    static Completion only(Peer& peer) {
        const std::vector<Completion> completions = peer.take_completions();
        EXPECT_EQ(completions.size(), 1U);
        return completions.empty() ? Completion{.code = Code::null} : completions.front();
    }
    // Loses the first frame that `which` picks.
    void lose_one(const std::function<bool(const Packet&)>& which) {
        loses = [which, lost = false](View frame) mutable { return !lost && (lost = which(parse(frame))); };
    }

    Peer a, b;
    Time now = 0;
    std::function<bool(View)> loses = [](View) { return false; };
};

// Ordered, protection, and frames lost in a hundred.
class Verbs : public testing::TestWithParam<std::tuple<bool, int, unsigned>>, public Pair {
protected:
    Verbs() : Pair(settings()) {
        loses = [random = std::mt19937(7)](View) mutable { return random() % 100 < std::get<2>(GetParam()); };
    }
    static Options settings() {
        Options options{.ordered = std::get<0>(GetParam())};
        const int protection = std::get<1>(GetParam());
        if (protection > 0) options.tss = Domain{.cluster = protection > 2, .key = {1, 2, 3}};
        if (protection == 2 || protection == 4) options.tss->ssi = 1;
        return options;
    }
};

INSTANTIATE_TEST_SUITE_P(Strict, Verbs,
                         testing::Combine(testing::Bool(), testing::Range(0, 5), testing::Values(0U, 3U)));

TEST_P(Verbs, MoveDataOfEverySize) {
    const uint64_t key = b.add_region({.size = 300'008, .idempotent = true});
    for (const uint32_t size : {0, 1, 16, 17, 1024, 1025, 8192, 300'000}) {
        SCOPED_TRACE(size);
        for (const Mode mode : {Mode::reliable, Mode::rudi}) {
            std::ranges::fill(b.memory(key), 0);
            EXPECT_EQ(perform({Verb::write, to_b, pattern(size), 0, key, 8, 0, {}, 0, 0, mode}).code, Code::ok);
            const Completion read =
                perform({.verb = Verb::read, .to = to_b, .length = size, .key = key, .offset = 8, .mode = mode});
            EXPECT_EQ(read.code, Code::ok);
            EXPECT_EQ(read.data, pattern(size));
        }
        b.post_receive({size, 9}, now);
        const uint64_t untagged = b.post_receive({size}, now);
        EXPECT_EQ(perform({Verb::send, to_b, pattern(size)}).length, size);
        EXPECT_EQ(only(b).id, untagged);
        EXPECT_EQ(perform({.verb = Verb::tagged_send, .to = to_b, .data = pattern(size), .tag = 9}).code, Code::ok);
        EXPECT_EQ(only(b).data, pattern(size));
    }
}

TEST_P(Verbs, ApplyEachAtomicOnce) {
    const uint64_t key = b.add_region({16});
    for (int i = 0; i < 500; ++i) a.post({.verb = Verb::fetch_sum, .to = to_b, .key = key, .operand = 1}, now);
    run();
    std::set<uint64_t> fetched;
    for (const Completion& completion : a.take_completions()) fetched.insert(completion.fetched);
    EXPECT_EQ(fetched.size(), 500U);
    perform({.verb = Verb::sum, .to = to_b, .key = key, .operand = 5});
    perform({.verb = Verb::cswap, .to = to_b, .key = key, .operand = 7, .compare = 505});
    EXPECT_EQ(perform({.verb = Verb::fetch_cswap, .to = to_b, .key = key, .operand = 9, .compare = 8}).fetched, 7U);
    EXPECT_EQ(word(b.memory(key), 0), 7U);
}

TEST_P(Verbs, DeliverMessagesThatCameEarly) {
    for (const uint32_t size : {100, 200'000}) {
        for (int i = 0; i < 3; ++i) a.post({Verb::send, to_b, pattern(size + i)}, now);
        run(40 * millisecond);
        EXPECT_TRUE(a.take_completions().empty());
        for (int i = 0; i < 3; ++i) b.post_receive({size + 2}, now);
        run();
        std::vector<size_t> sizes;
        for (const Completion& received : b.take_completions()) {
            EXPECT_EQ(received.data, pattern(received.length));
            sizes.push_back(received.length - size);
        }
        if (!b.options().ordered) std::ranges::sort(sizes);
        EXPECT_EQ(sizes, (std::vector<size_t>{0, 1, 2}));
        EXPECT_EQ(std::ranges::count(a.take_completions(), Code::ok, &Completion::code), 3);
    }
    EXPECT_TRUE(b.log().refusals.contains("NO_MATCH"));
    EXPECT_EQ(b.log().refusals.contains("BAD_GENERATION"), b.options().ordered);
    EXPECT_EQ(b.log().events.contains("message deferred"), !b.options().ordered);
}

TEST_P(Verbs, CloseFromEitherEndAndOpenAgain) {
    const uint64_t key = b.add_region({5000});
    for (uint64_t round = 0; round < 8; ++round) {
        EXPECT_EQ(perform({.verb = Verb::write, .to = to_b, .data = pattern(9), .key = key, .immediate = round}).code,
                  Code::ok);
        EXPECT_EQ(only(b).immediate, round);
        EXPECT_EQ(b.target_pdcs(), 1U);
        round % 2 ? a.close(address_b.ip, now) : b.request_close(address_a.ip, now);
        run();
        EXPECT_EQ(a.initiator_pdcs() + b.target_pdcs(), 0U);
    }
    EXPECT_EQ(b.log().refusals.contains("NEW_START_PSN"), b.options().tss.has_value());
}

TEST(StrictPeer, WithholdsTheEndOfAGroupUntilItsMembersAreIn) {
    for (const Verb ending : {Verb::sum, Verb::write}) {
        Pair pair;
        const uint64_t key = pair.b.add_region({4096});
        pair.lose_one([](const Packet& packet) { return packet.request.message_offset == 1024; });
        pair.a.post({.verb = Verb::write, .to = to_b, .data = pattern(3000), .key = key, .offset = 8, .grouped = true},
                    0);
        Operation last{.verb = ending, .to = to_b, .key = key, .operand = 1, .grouped = true};
        if (ending == Verb::write) last.immediate = 1;
        EXPECT_EQ(pair.perform(last, millisecond).id, 2U);
        const auto flags = [&] { return word(pair.b.memory(key), 0) + pair.b.take_completions().size(); };
        EXPECT_EQ(flags(), 0U);
        pair.run();
        EXPECT_EQ(flags(), 1U);
    }
}

TEST(StrictPeer, DropsAGroupThatFailsOrNeverEnds) {
    Pair pair;
    const uint64_t key = pair.b.add_region({8});
    EXPECT_EQ(pair.perform({.verb = Verb::write, .to = to_b, .key = 77, .grouped = true}).code, Code::bad_mkey);
    EXPECT_EQ(pair.perform({.verb = Verb::sum, .to = to_b, .key = key, .operand = 1, .grouped = true}).code, Code::ok);
    EXPECT_EQ(word(pair.b.memory(key), 0), 0U);
    pair.perform({.verb = Verb::write, .to = to_b, .key = key, .grouped = true}, 61 * second);
    EXPECT_TRUE(pair.b.log().refusals.contains("an unfinished group was dropped after 60 s"));
}

TEST(StrictPeer, DatagramsNeedAReceiveAndCloseNoGeneration) {
    Pair pair({.ordered = true});
    const Operation datagram{.verb = Verb::send, .to = to_b, .data = pattern(1024), .immediate = 4, .mode = Mode::uud};
    EXPECT_EQ(pair.perform(datagram).code, Code::ok);
    pair.b.post_receive({1024}, pair.now);
    pair.perform(datagram);
    EXPECT_EQ(Pair::only(pair.b).immediate, 4U);
    EXPECT_EQ(pair.b.target_pdcs(), 0U);
    pair.b.post_receive({1025}, pair.now);
    pair.perform({.verb = Verb::send, .to = to_b, .data = pattern(1025), .mode = Mode::uud});
    EXPECT_EQ(pair.b.target_pdcs(), 1U);
    EXPECT_EQ(pair.b.log().refusals, (Counts{{"datagram dropped: NO_MATCH", 1}}));
}

TEST(StrictPeer, AnswersWithTheReferencesCodes) {
    Pair pair;
    const uint64_t key = pair.b.add_region({2048}),
                   user = pair.b.add_region({.size = 8, .writable = false, .user_key = 5});
    const uint64_t idempotent = pair.b.add_region({.size = 1024, .idempotent = true});
    EXPECT_EQ(key, assigned_key);
    EXPECT_EQ(user, optimized_key | 5);
    const auto write = [&](uint64_t with, size_t size, Mode mode = Mode::reliable, uint16_t index = 15) {
        return pair
            .perform(
                {.verb = Verb::write, .to = {address_b, 0, index}, .data = pattern(size), .key = with, .mode = mode})
            .code;
    };
    EXPECT_EQ(write(key | optimized_key | idempotent_key, 8), Code::ok);
    EXPECT_EQ(write(key | optimized_key, 2048), Code::perm_violation);
    EXPECT_EQ(write(key, 8, Mode::reliable, 0), Code::undeliverable);
    EXPECT_EQ(pair.perform({.verb = Verb::read, .to = to_b, .length = 4096, .key = key}).code, Code::bad_addr);
    EXPECT_EQ(write(0, 8), Code::bad_mkey);
    EXPECT_EQ(write(user, 8), Code::perm_violation);
    EXPECT_EQ(write(key, 300'000), Code::unsupported_size);
    EXPECT_EQ(write(key | idempotent_key, 8, Mode::rudi), Code::op_violation);
    EXPECT_EQ(write(idempotent, 2048, Mode::rudi), Code::bad_addr);
    EXPECT_EQ(pair.b.memory(idempotent).back(), pattern(2048)[1023]);
    EXPECT_EQ(pair.perform({.verb = Verb::sum, .to = to_b, .key = key, .offset = 4}).code, Code::bad_addr);
    EXPECT_EQ(pair.perform({Verb::send, to_b, pattern(8)}).code, Code::no_match);
    EXPECT_EQ(pair.b.log().refusals.at("NO_MATCH"), 6U);
    EXPECT_EQ(pair.perform({Verb::send, to_b, pattern(8192)}).failure, "no RTR within 5 s");
}

TEST(StrictPeer, GivesUpAfterFiveResendsAndOpensAnotherPdc) {
    Pair pair;
    const Operation write{.verb = Verb::write, .to = to_b, .key = pair.b.add_region({8})};
    pair.perform(write);
    pair.loses = [](View) { return true; };
    pair.a.post(write, pair.now);
    pair.run(29 * millisecond);
    EXPECT_EQ(pair.a.log().events, (Counts{{"resend", 5}}));
    pair.run();
    EXPECT_EQ(Pair::only(pair.a).failure, "out of retries");
    pair.loses = [](View) { return false; };
    EXPECT_EQ(pair.perform(write).code, Code::ok);
    EXPECT_EQ(pair.b.target_pdcs(), 2U);
}

TEST(StrictPeer, KeepsTheQuirksOfReadsAndImmediateData) {
    Pair pair({}, {.ordered = true});
    const uint64_t key = pair.b.add_region({2048});
    std::vector<Packet> packets;
    pair.loses = [&](View frame) { return packets.push_back(parse(frame)), false; };
    EXPECT_EQ(pair.perform({.verb = Verb::read, .to = to_b, .length = 100, .key = key}).code, Code::ok);
    ASSERT_EQ(packets.size(), 4U);
    EXPECT_TRUE(packets[0].request.som && !packets[0].request.eom);
    EXPECT_EQ(packets[0].pds.type, Type::rud_request);
    EXPECT_EQ(packets[2].pds.type, Type::rod_request);

    pair.lose_one([](const Packet& packet) { return packet.request.som; });
    EXPECT_EQ(pair.perform({.verb = Verb::write, .to = to_b, .data = pattern(2048), .key = key, .immediate = 1}).code,
              Code::ok);
    EXPECT_TRUE(pair.b.take_completions().empty());
}

TEST(StrictPeer, RefusesReadDataThatComesBeforeTheFirstAck) {
    Pair pair;
    pair.lose_one([](const Packet& packet) { return packet.pds.type == Type::ack; });
    pair.a.post({.verb = Verb::read, .to = to_b, .length = 100, .key = pair.b.add_region({100})}, 0);
    pair.run(millisecond);
    EXPECT_TRUE(pair.a.log().refusals.contains("read data came before the first ACK"));
    EXPECT_TRUE(pair.b.log().events.contains("PDC closed in error: PDC_HDR_MISMATCH"));
}

// A sender that keeps no rule.
struct Rogue {
    explicit Rogue(const Options& options = {}) : port(at(address_a, options), log), peer(at(address_b, options)) {}
    // Returns the peer's last answer, which must be in clear.
    Packet send(const PdsHeader& header, const Request& request = {}, size_t size = 0) {
        port.send(address_b, {.pds = header, .request = request, .payload = Bytes(size)});
        peer.receive(port.take_frames().at(0), 0);
        const std::vector<Bytes> answers = peer.take_frames();
        return answers.empty() ? Packet{} : parse(answers.back());
    }
    Log log;
    Port port;
    Peer peer;
};

PdsHeader syn(uint16_t id, uint32_t start, uint16_t offset = 0) {
    return {.type = Type::rud_request,
            .next = Next::request,
            .syn = true,
            .offset = static_cast<int16_t>(-1 - offset),
            .psn = start + offset,
            .spdcid = id,
            .psn_offset = offset};
}

TEST(StrictPeer, CountsWhatASenderGetsWrong) {
    Rogue rogue;
    Request write{
        .opcode = Opcode::write, .som = true, .job = 1, .index = 15, .match_bits = rogue.peer.add_region({8192})};
    for (uint16_t id = 1; id <= 63; ++id) EXPECT_EQ(rogue.send(syn(id, 100), write).response.code, Code::ok);
    EXPECT_EQ(rogue.send(syn(64, 100), write).pds.nack, Nack::no_pdc_avail);
    EXPECT_EQ(rogue.send({.type = Type::control, .control = Control::probe, .spdcid = 1, .dpdcid = 1}).pds.nack,
              Nack::unexp_event);
    EXPECT_EQ(rogue.peer.log().violations, Counts{});

    EXPECT_EQ(rogue.send(syn(1, 900'000), write).pds.nack, Nack::invalid_syn);
    PdsHeader beyond = syn(1, 100, 129);
    EXPECT_EQ(rogue.send(beyond, write).pds.nack, Nack::invalid_syn);
    beyond.syn = false, beyond.dpdcid = 1;
    EXPECT_EQ(rogue.send(beyond, write).pds.nack, Nack::psn_oor_window);
    write.length = 8192;
    EXPECT_EQ(rogue.send(syn(1, 100, 1), write, 4096).response.code, Code::op_violation);
    rogue.send({.type = Type::uud_request, .next = Next::request},
               {.opcode = Opcode::datagram_send, .eom = true, .som = true});
    EXPECT_EQ(rogue.peer.log().violations.size(), 4U);
}

TEST(StrictPeer, HasNoAckForACopyThatItNeverAcknowledged) {
    Rogue rogue;
    const Request write{
        .opcode = Opcode::write, .som = true, .job = 1, .index = 15, .match_bits = rogue.peer.add_region({8})};
    rogue.send(syn(7, 100), write);
    PdsHeader behind_a_gap = syn(7, 100, 2);
    behind_a_gap.syn = false, behind_a_gap.dpdcid = 1;
    EXPECT_EQ(rogue.send(behind_a_gap, write).pds.type, Type{});
    EXPECT_EQ(rogue.send(behind_a_gap, write).pds.nack, Nack::rcvd_ses_procg);
    const Packet rebuilt = rogue.send(syn(7, 100), write);
    EXPECT_EQ(rebuilt.pds.next, Next::response);
    EXPECT_EQ(rebuilt.response.code, Code::null);
}

TEST(StrictPeer, EchoesAllOfASendersRestartToken) {
    Rogue rogue;
    const Request send{.opcode = Opcode::deferrable_send,
                       .eom = true,
                       .som = true,
                       .job = 1,
                       .index = 15,
                       .buffer_offset = 0x12345678ULL << 32,
                       .length = 8};
    EXPECT_EQ(rogue.send(syn(7, 100), send, 8).response.list, 1);
    rogue.peer.post_receive({8}, 0);
    EXPECT_EQ(parse(rogue.peer.take_frames().at(0)).request.match_bits, 0x12345678U);
}

TEST(StrictPeer, RefusesACloseThatOvertakesTheAckOfItsRequest) {
    Rogue rogue;
    rogue.send(syn(7, 100), {.som = true});
    rogue.peer.request_close(address_a.ip, 0);
    EXPECT_EQ(
        rogue.send({.type = Type::control, .control = Control::close_command, .psn = 101, .spdcid = 7, .dpdcid = 1})
            .pds.nack,
        Nack::closing_in_err);
}

TEST(StrictPeer, UnderTssExpectsALowStartAndAYoungEpoch) {
    Rogue rogue({.tss = Domain{}});
    EXPECT_EQ(rogue.send(syn(1, 0x80000001)).pds.nack, Nack::new_start_psn);
    Port old(at(address_a, {.tss = Domain{.epoch = 0xFF00}}), rogue.log);
    old.send(address_b, {.pds = syn(1, 100)});
    rogue.peer.receive(old.take_frames().at(0), 0);
    EXPECT_EQ(rogue.peer.log().violations, (Counts{{"the epoch is too old", 1}}));
}

Bytes unhex(const std::string& text) {
    Bytes bytes;
    for (size_t i = 0; i < text.size(); i += 2)
        bytes.push_back(static_cast<uint8_t>(std::stoi(text.substr(i, 2), nullptr, 16)));
    return bytes;
}

nlohmann::json vector_named(const std::string& file, const std::string& name) {
    std::ifstream lines(SOURCE_ROOT "/tests/" + file);
    for (std::string line; std::getline(lines, line);) {
        if (line.find("\"name\":\"" + name + '"') != std::string::npos) return nlohmann::json::parse(line);
    }
    throw std::out_of_range(name);
}

Address receiver_of(View frame) {
    Address address{.ip = static_cast<uint32_t>(load(frame, 30, 4))};
    std::copy_n(frame.begin(), 6, address.mac.begin());
    return address;
}

TEST(StrictCodec, AgreesWithTheFrameVectors) {
    for (const char* name :
         {"first_write", "rod_req", "std_write_last", "std_read_last", "std_deferrable_rtr",
          "std_fetching_atomic_cswap", "return_data_tail", "ack_negative_offset", "ack_deferred", "ack_fetch_result",
          "ack_cc_nscc", "nack_new_start_psn", "cp_clear_command", "rudi_write", "rudi_response_data", "uud_std"}) {
        SCOPED_TRACE(name);
        const nlohmann::json vector = vector_named("wire/vectors/frames.jsonl", name);
        const Bytes frame = unhex(vector["hex"]);
        const View body = View(frame).first(14 + load(frame, 16, 2) - 4).subspan(42);  // These have a UDP header
        Packet packet;
        ASSERT_EQ(decode(body, packet), "");
        // The vectors count CSWAP's operands as a header, and the reference as payload.
        const size_t operands = packet.request.atomic_opcode == atomic_cswap ? 32 : 0;
        EXPECT_EQ(packet.payload.size(), vector["payload_len"].get<size_t>() + operands);
        const PdsHeader& pds = packet.pds;
        const std::map<std::string, uint64_t> fields = {{"pds.psn", pds.psn},
                                                        {"pds.cack_psn", pds.psn},
                                                        {"pds.pkt_id", pds.psn},
                                                        {"pds.spdcid", pds.spdcid},
                                                        {"pds.dpdcid", pds.dpdcid},
                                                        {"pds.ack_psn_offset", pds.offset},
                                                        {"pds.payload", pds.payload},
                                                        {"pds.sack_bitmap", pds.sack},
                                                        {"ses.resource_index", packet.request.index},
                                                        {"ses.match_bits", packet.request.match_bits},
                                                        {"ses.request_length", packet.request.length},
                                                        {"ses.modified_length", packet.response.length},
                                                        {"ses.atomic_opcode", packet.request.atomic_opcode}};
        for (const auto& [field, value] : fields) EXPECT_EQ(vector["fields"].value(field, value), value) << field;
        // The peer keeps neither congestion state nor a vendor's code.
        if (pds.type == Type::ack_cc || pds.type == Type::nack) continue;
        EXPECT_EQ(encode(packet), Bytes(body.begin(), body.end()));
    }
}

TEST(StrictCodec, BuildsTheFrameOfAVectorAndChecksItsCrc) {
    Bytes frame = unhex(vector_named("wire/vectors/frames.jsonl", "ipv4_only_ack_padded")["hex"]);
    Log log;
    Port receiver({receiver_of(frame)}, log);
    const std::optional<Arrival> arrival = receiver.receive(frame);
    ASSERT_TRUE(arrival);
    Port sender({arrival->from}, log);
    sender.send(receiver_of(frame), arrival->packet);
    EXPECT_EQ(sender.take_frames().at(0), frame);
    frame[44] ^= 1;
    EXPECT_FALSE(receiver.receive(frame));
    EXPECT_EQ(log.violations, (Counts{{"bad CRC", 1}}));
}

TEST(StrictCodec, OpensTheTssVectors) {
    for (const char* name : {"tss_direct_ipv4_only", "tss_direct_ipv4_only_ssi", "tss_cluster_ipv4_only",
                             "tss_cluster_ipv4_only_ssi_ack"}) {
        SCOPED_TRACE(name);
        const nlohmann::json vector = vector_named("tss/vectors/security.jsonl", name);
        const nlohmann::json& fields = vector["fields"];
        Domain domain{.cluster = vector["mode"] == "cluster",
                      .sdi = fields["tss.sdi"],
                      .epoch = fields["tss.epoch"],
                      .rekey_mask = vector.value("rekey_mask", uint64_t{0}),
                      .rekey_shift = vector.value("rekey_shift", 0)};
        std::ranges::copy(unhex(vector["domain_key"]), domain.key.begin());
        if (fields.contains("tss.ssi")) domain.ssi = 1;
        Bytes frame = unhex(vector["hex"]), plaintext;
        EXPECT_EQ(Tss(domain).open(View(frame).subspan(26), plaintext), "");
        EXPECT_EQ(plaintext, unhex(vector["plaintext"]));
        frame[34] ^= 1;
        EXPECT_EQ(Tss(domain).open(View(frame).subspan(26), plaintext), "bad ICV");
    }
}

}  // namespace
}  // namespace strict
