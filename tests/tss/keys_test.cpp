#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <map>

#include "apps/decode/listing.hpp"
#include "base/error.hpp"
#include "tests/tss/insider.hpp"
#include "tests/wire/vectors.hpp"
#include "tss/counter_file.hpp"
#include "tss/derive.hpp"
#include "tss/key_file.hpp"
#include "tss/keygen.hpp"
#include "tss/sealer.hpp"
#include "wire/framer.hpp"

namespace spindrift::tss {
namespace {

using test::Buffer;
using testing::from_hex;
using testing::Json;
using wire::Reject;

std::vector<Json> vectors(std::string_view kind) {
    std::ifstream stream{testing::source_path("tests/tss/vectors/security.jsonl")};
    std::vector<Json> lines;
    for (std::string line; std::getline(stream, line);) lines.push_back(Json::parse(line));
    std::erase_if(lines, [&](const Json& line) { return line["kind"].text() != kind; });
    return lines;
}

template <std::size_t Size>
Secret<Size> secret(const Json& hex) {
    const Buffer bytes = from_hex(hex.text());
    return Secret<Size>{Bytes{bytes}.first<Size>()};
}

Domain domain_of(const Json& vector, const wire::Tss& header) {
    Domain domain{.id = header.domain, .source_ids = header.has_source_id, .send_with = header.association};
    Association& association = domain.associations.at(header.association).emplace();
    association.key = secret<32>(vector["domain_key"]);
    if (vector["mode"].text() == "direct") {
        domain.mode = Mode::direct;
        association.iv_mask = secret<12>(vector["domain_iv_mask"]);
    } else {
        domain.rekey_mask = vector["rekey_mask"].count();
        domain.rekey_shift = static_cast<std::uint8_t>(vector["rekey_shift"].count());
    }
    return domain;
}

// A frame of the vectors, and the engine that it is for.
struct Sample {
    explicit Sample(const Json& vector) : frame{from_hex(vector["hex"].text())} {
        EXPECT_EQ(parse_ip(frame, envelope), Reject::none);
        config.address = envelope.destination();
        config.format = {envelope.over_udp() ? wire::Form::udp : wire::Form::ip_only, wire::Protection::tss};
        EXPECT_EQ(parse_envelope(frame, config.format, envelope), Reject::none);
        EXPECT_TRUE(read(envelope.body, header));
        config = test::secured(config, std::make_shared<Domain>(domain_of(vector, header)));
    }

    Buffer frame;
    wire::Envelope envelope{};
    wire::Tss header;
    engine::Config config = test::Network::small_config();
};

TEST(Vectors, DerivedKeysMatch) {
    ASSERT_EQ(vectors("kdf").size(), 2U);
    for (const Json& vector : vectors("kdf")) {
        const Domain domain = domain_of(vector, {});
        const Association derived = derive(CmacKey{domain.associations[0]->key}, Label::cluster,
                                           static_cast<std::uint16_t>(vector["epoch"].count()),
                                           domain.rekey_word(vector["counter"].count()), from_hex(vector["id"].text()));
        EXPECT_TRUE(derived == (Association{secret<32>(vector["key"]), secret<12>(vector["iv_mask"])}))
            << vector.dump();
    }
}

TEST(Vectors, AnEngineAcceptsAndRejectsAsExpected) {
    ASSERT_EQ(vectors("tss").size(), 16U);
    for (const Json& vector : vectors("tss")) {
        SCOPED_TRACE(vector["name"].text());
        const Sample sample{vector};
        engine::Engine engine{sample.config};
        const engine::RxPacket packet{sample.frame, {}};
        engine.receive({&packet, 1}, {});
        const Counters& counters = engine.counters();
        const std::string expected = vector["expect"].text();
        EXPECT_EQ(counters.drop_bad_tag, expected == "reject");
        EXPECT_EQ(counters.trims_received, expected == "trimmed");
        // It has none of their connections, and only the plaintext can tell it so.
        if (expected != "trimmed") {
            EXPECT_EQ(counters.drop_no_connection + counters.starts_offered, expected == "accept");
        }
        if (expected == "reject") {
            EXPECT_FALSE(engine.wants_transmit());
        }
    }
}

TEST(Vectors, OpeningGivesTheFieldsAndSealingGivesTheFrame) {
    for (const Json& vector : vectors("tss")) {
        if (!vector.has("fields")) continue;
        SCOPED_TRACE(vector["name"].text());
        Sample sample{vector};
        const Keyring keys{*sample.config.security.keys};
        Opener opener{keys, 1, 0};
        wire::Packet packet{};
        ASSERT_EQ(opener.open(sample.envelope), Reject::none);
        ASSERT_EQ(parse_packet(sample.envelope, packet), Reject::none);
        std::map<std::string_view, std::uint64_t> found;
        for (const wire::ListedField& field : list_fields(sample.envelope, packet)) found[field.name] = field.value;
        for (const std::string& name : vector["fields"].keys()) {
            const std::string text = vector["fields"][name].dump();
            EXPECT_EQ(found.at(name), std::stoull(text)) << name;
        }
        if (sample.envelope.trimmed()) continue;

        const Buffer plaintext = from_hex(vector["plaintext"].text());
        EXPECT_TRUE(std::ranges::equal(sample.envelope.body, plaintext));
        Buffer sealed = sample.frame;
        const std::size_t secured =
            wire::Tss::size(sample.header.has_source_id) + plaintext.size() + wire::Tss::kTagSize;
        std::fill(sealed.end() - static_cast<std::ptrdiff_t>(secured), sealed.end(), std::byte{0});
        Sealer{keys, sample.envelope.source(), {sample.header.source_id, sample.header.sequence}}.seal(sealed,
                                                                                                       plaintext);
        EXPECT_EQ(sealed, sample.frame);
    }
}

class Opening : public ::testing::Test {
protected:
    Buffer seal(Origin origin, const Buffer& body) {
        Sealer sealer{keys_, source_, origin};
        return seal(sealer, body);
    }
    Buffer seal(Sealer& sealer, const Buffer& body) const {
        const wire::Framer framer{{.source = source_, .destination = source_}, kFormat};
        Buffer frame(framer.overhead() + body.size());
        framer.finish(frame.data(), framer.body(frame.data()), body, {});
        sealer.seal(frame, body);
        return frame;
    }
    Reject open(const Buffer& frame) {
        const Reject reason = parse_envelope(frame, kFormat, envelope_);
        return reason != Reject::none ? reason : opener_.open(envelope_);
    }

    static constexpr wire::Format kFormat{.protection = wire::Protection::tss};
    IpAddress source_ = IpAddress::v4(1);
    Keyring keys_{*test::public_keys()};
    Opener opener_{keys_, 4, 0};
    wire::Envelope envelope_{};
};

TEST_F(Opening, EverySizeComesBackAndNoLongerOneIsTried) {
    for (const std::size_t size : {0, 1, 15, 16, 17, 1023, 1024, 1025, 4152, 8320}) {
        const Buffer body = test::pattern(size);
        ASSERT_EQ(open(seal({1, size}, body)), Reject::none);
        EXPECT_TRUE(std::ranges::equal(envelope_.body, body)) << size;
    }
    EXPECT_EQ(open(seal({1, 1}, Buffer(8321))), Reject::too_long);
}

TEST_F(Opening, EveryBitFromTheAddressesOnIsProtectedButTheUdpChecksum) {
    constexpr std::size_t kAddressesAt = 26;
    constexpr std::size_t kChecksumAt = 40;
    const Buffer frame = seal({1, 2}, test::pattern(20));
    for (std::size_t bit = 8 * kAddressesAt; bit < 8 * frame.size(); ++bit) {
        Buffer changed = frame;
        changed[bit / 8] ^= std::byte{1} << bit % 8;
        EXPECT_EQ(open(changed) == Reject::none, bit / 8 - kChecksumAt < 2) << bit;
    }
}

TEST_F(Opening, TheCounterCarriesIntoTheEpochAndTheKeyFollows) {
    constexpr std::uint64_t kLastOfEpoch = 0x0005'ffff'ffff'ffff;
    Sealer sealer{keys_, source_, {1, kLastOfEpoch}};
    const Buffer early = seal(sealer, Buffer(8));
    EXPECT_EQ(open(seal(sealer, Buffer(8))), Reject::none);
    EXPECT_EQ(opener_.header().sequence, kLastOfEpoch + 1);
    EXPECT_EQ(open(early), Reject::none);
    EXPECT_EQ(opener_.derivations(), 2U);
}

TEST_F(Opening, AForkedChildLeavesItsParentsNoncesBehind) {
    Sealer sealer{keys_, source_, {1, 100}};
    const auto next_sequence = [&] {
        return open(seal(sealer, Buffer(8))) == Reject::none ? opener_.header().sequence : 0;
    };
    const pid_t child = fork();
    if (child == 0) _exit(static_cast<std::int64_t>(next_sequence()) > 1 << 20 ? 0 : 1);
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    EXPECT_EQ(next_sequence(), 100U);
}

TEST_F(Opening, SendersThatShareACounterFileNeverShareANonce) {
    const testing::TemporaryFolder folder;
    const ReserveCounters reserve = std::bind_front(reserve_counters, folder.path("counter"));
    const auto next_sequence = [&](Sealer& sealer) {
        return open(seal(sealer, Buffer(8))) == Reject::none ? opener_.header().sequence : 0;
    };
    Sealer first{keys_, source_, {}, reserve};
    Sealer second{keys_, source_, {}, reserve};
    const std::uint64_t start = next_sequence(first);
    EXPECT_EQ(start >> kCounterBits, 0U);
    EXPECT_EQ(next_sequence(second), start + kReservedCounters);
    const pid_t child = fork();
    if (child == 0) _exit(next_sequence(first) == start + 2 * kReservedCounters ? 0 : 1);
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    EXPECT_EQ(next_sequence(first), start + 1);
    EXPECT_EQ(reserve(), start + 3 * kReservedCounters);
}

TEST_F(Opening, ASenderThatCanReserveNoCounterSendsNothingReadable) {
    Sealer sealer{keys_, source_, {}, [calls = 0]() mutable -> std::uint64_t {
                      if (calls++ != 0) throw InputError{"the disk is gone"};
                      return 0;
                  }};
    const pid_t child = fork();
    if (child == 0)
        _exit(std::ranges::count(seal(sealer, Buffer(64, std::byte{0xab})), std::byte{0xab}) < 4 &&
                      open(seal(sealer, Buffer(8))) != Reject::none
                  ? 0
                  : 1);
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
}

TEST(CounterFile, OneThatIsDamagedUsedUpOrOutOfReachIsRefused) {
    const testing::TemporaryFolder folder;
    for (const char* text : {"twelve", "281474976710000"}) {
        std::ofstream{folder.path("counter")} << text;
        EXPECT_THROW(reserve_counters(folder.path("counter")), InputError);
    }
    EXPECT_THROW(reserve_counters(folder.path("no/folder")), InputError);
}

TEST_F(Opening, ForgedSourceIdsEvictNobodyAndHonestOnesEvictTheOldest) {
    const auto hear = [&](std::uint32_t sender) {
        const std::uint64_t before = opener_.derivations();
        EXPECT_EQ(open(seal({sender, 0}, Buffer(8))), Reject::none);
        return opener_.derivations() - before;
    };
    for (std::uint32_t sender = 0; sender < 4; ++sender) EXPECT_EQ(hear(sender), 1U);
    for (std::uint32_t forger = 100; forger < 1100; ++forger) {
        Buffer frame = seal({forger, 0}, Buffer(8));
        frame.back() ^= std::byte{1};
        ASSERT_EQ(open(frame), Reject::bad_tag);
    }
    for (const std::uint32_t sender : {3, 0, 1, 2}) EXPECT_EQ(hear(sender), 0U);
    EXPECT_EQ(hear(4), 1U);
    EXPECT_EQ(hear(0), 0U);
    EXPECT_EQ(hear(3), 1U);
}

TEST(Secrets, AreWipedWhenTheyDie) {
    alignas(Association) std::array<std::byte, sizeof(Association)> storage{};
    std::destroy_at(new (storage.data()) Association{*make_domain(Mode::direct).associations[0]});
    EXPECT_EQ(storage, decltype(storage){});
}

TEST(Secrets, LockedMemoryIsWipedBeforeItIsUsedAgain) {
    constexpr std::size_t kSize = 200;
    std::optional<LockedBytes> memory{kSize};
    const std::byte* const first = memory->data();
    std::fill_n(memory->data(), kSize, std::byte{0xff});
    ASSERT_EQ(memory.emplace(kSize).data(), first);
    EXPECT_EQ(Buffer(first, first + kSize), Buffer(kSize));
}

const std::string kKeyDigits(64, 'a');
const std::string kFile =
    "version = 1\ndomain = 7\nmode = \"cluster\"\nsend-with = 0\nkey-0 = \"" + kKeyDigits + "\"\n";

Domain parse(const std::string& text) { return parse_key_file(std::as_bytes(std::span{text}), "keys"); }

std::string with(std::string text, std::string_view from, std::string_view to) {
    for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
        text.replace(at, from.size(), to);
    return text;
}

TEST(KeyFile, ReadsAlikeHoweverItWasSaved) {
    std::string utf16 = "\xff\xfe";
    for (const char letter : kFile) utf16 += {letter, '\0'};
    for (const std::string& text : {kFile, "\xef\xbb\xbf" + kFile, with(kFile, "\n", "\r\n"), with(kFile, "\n", "\r"),
                                    with(kFile, "\n", " # why\n\n"), with(kFile, "a", "A"), with(kFile, "\"", ""),
                                    with(kFile, " = ", "\t="), with(kFile, "-", "_"), utf16}) {
        EXPECT_TRUE(parse(text) == *test::public_keys(0xaa)) << text;
    }
}

TEST(KeyFile, ErrorsNameTheFaultAndNeverQuoteTheKey) {
    const std::vector<std::pair<std::string, std::string>> cases{
        {"", "no version"},
        {kKeyDigits, "no version"},
        {with(kFile, "version = 1", "version = 2\nnew = 1"), "has version 2"},
        {with(kFile, "domain = 7", "domain = 0"), "domain on line 2"},
        {with(kFile, "cluster", "server"), "cluster or direct"},
        {with(kFile, "cluster", "direct"), "no iv-mask-0"},
        {with(kFile, "send-with = 0", "send-with = 1"), "no key-1"},
        {with(kFile, "a\"", "\""), "64 hexadecimal digits"},
        {with(kFile, "a\"", "g\""), "64 hexadecimal digits"},
        {with(kFile, kKeyDigits, std::string(64, '0')), "not zero"},
        {kFile + "key-0 = " + kKeyDigits, "line 6"},
        {kFile + "source-ids = some", "true or false"},
        {kFile + "epoch = 65536", "epoch on line 6"},
        {kFile + "rekey-mask = mask", "hexadecimal"},
        {kFile + std::string(20000, '\n'), "too long"},
    };
    for (const auto& [text, expected] : cases) {
        try {
            parse(text);
            ADD_FAILURE() << "accepted, instead of: " << expected;
        } catch (const InputError& error) {
            const std::string said = error.what();
            EXPECT_NE(said.find(expected), std::string::npos) << said;
            EXPECT_EQ(said.find("aaaa"), std::string::npos) << said;
        }
    }
}

TEST(KeyFile, HasAndKeepsWhatOtherImplementationsNeed) {
    const Domain domain = parse(kFile + "source-ids = false\nepoch = 0\nrekey-mask = \"0xFF00\"\n");
    EXPECT_EQ(std::tuple(domain.source_ids, domain.epoch, domain.rekey_mask, domain.rekey_shift),
              std::tuple(false, 0, 0xff00U, 8));
    EXPECT_EQ(parse(kFile + "rekey-mask = ff00\nrekey-shift = 4").rekey_shift, 4);
    const testing::TemporaryFolder folder;
    write_key_file(folder.path("keys"), domain, Existing::refuse);
    EXPECT_TRUE(*read_key_file(folder.path("keys")) == domain);
}

TEST(KeyFile, KeepsEveryStepOfARotationInBothModes) {
    const testing::TemporaryFolder folder;
    for (const Mode mode : {Mode::cluster, Mode::direct}) {
        Domain domain = make_domain(mode);
        const Key first = domain.associations[0]->key;
        EXPECT_THROW(rotate(domain, Rotation::use), InputError);
        for (const Rotation step : {Rotation::add, Rotation::use, Rotation::retire}) {
            rotate(domain, step);
            write_key_file(folder.path("keys"), domain, Existing::replace);
            EXPECT_TRUE(*read_key_file(folder.path("keys")) == domain);
        }
        EXPECT_FALSE(domain.associations[0] || domain.associations[1]->key == first);
        EXPECT_EQ(domain.send_with, 1);
    }
}

}  // namespace
}  // namespace spindrift::tss
