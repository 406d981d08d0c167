#include <gtest/gtest.h>

#include <map>
#include <sstream>

#include "tests/wire/request_frames.hpp"
#include "tests/wire/slot_frames.hpp"

namespace spindrift::testing {
namespace {

using Fields = std::map<std::string, std::string>;

// Of each frame, what tshark shows under "uet.".
std::vector<Fields> dissect(const std::vector<Frame>& frames, const Words& options = {}) {
    const TemporaryFolder folder;
    const Outcome tshark = run(Words{"env", "WIRESHARK_CONFIG_DIR=" + folder.path(), "tshark", "-n", "-T", "pdml", "-r",
                                     folder.write("frames.pcap", pcap(frames)), "-o", "uet.check_crc:true", "-X",
                                     "lua_script:" + source_path("apps/wireshark/spindrift.lua")} +
                               options);
    EXPECT_EQ(tshark.status, 0) << tshark.err;
    EXPECT_FALSE(tshark.prints("_ws.lua.error") || tshark.prints("Lua Error") || tshark.says("Lua")) << tshark.err;

    const auto attribute = [](const std::string& line, const std::string& start) {
        const std::size_t at = line.find(start);
        if (at == std::string::npos) return std::string{};
        return line.substr(at + start.size(), line.find('"', at + start.size()) - at - start.size());
    };
    std::vector<Fields> packets;
    std::istringstream lines{tshark.out};
    for (std::string line; std::getline(lines, line);) {
        if (line == "<packet>") packets.emplace_back();
        const std::string name = attribute(line, "<field name=\"uet.");
        if (!name.empty()) packets.back()[name] = attribute(line, " show=\"");
    }
    EXPECT_EQ(packets.size(), frames.size());
    return packets;
}

TEST(Dissector, GivesExactlyTheFieldsOfEveryVector) {
    std::vector<Frame> frames;
    for (const Json& vector : frame_vectors()) frames.push_back(from_hex(vector["hex"].text()));
    const std::vector<Fields> packets = dissect(frames);
    ASSERT_EQ(packets.size(), 150U);
    for (std::size_t i = 0; i < packets.size(); ++i) {
        const Json& vector = frame_vectors()[i];
        const Json fields = vector["fields"];
        Fields expected;
        for (const std::string& key : fields.keys()) expected[key] = fields[key].dump();
        expected["crc"] = expected["uet.crc"];

        Fields shown = packets[i];
        EXPECT_EQ((shown["payload"].size() + 1) / 3, vector["payload_len"].count()) << vector["name"].text();
        shown.erase("payload");
        EXPECT_EQ(shown, expected) << vector["name"].text();
    }
}

// The Info column, a line for each frame.
std::string summaries(const std::vector<Frame>& frames) {
    return Process{words("tshark -n -r - -T fields -e _ws.col.Info -X") +
                       Words{"lua_script:" + source_path("apps/wireshark/spindrift.lua")},
                   pcap(frames)}
        .wait()
        .out;
}

TEST(Dissector, ShowsAGroupsExtensionApartFromThePayload) {
    const std::vector<Fields> packets = dissect(group_frames());
    ASSERT_EQ(packets.size(), 4U);
    for (const Fields& packet : {packets[0], packets[1]}) EXPECT_EQ(packet.at("payload"), "01:02:03:04:05:06:07:08");
    EXPECT_EQ(packets[2].at("ses.compare_lo"), "5");
    EXPECT_EQ(packets[2].at("ses.swap_lo"), "6");
    EXPECT_TRUE(packets[3].contains("truncated"));
    EXPECT_EQ(summaries({group_frames()[0], group_frames()[1], group_frames()[2]}),
              "RUD_REQ SYNC_WRITE psn=7 sync_group=4660 sync_count=0 len=8 [ar]\n"
              "RUD_REQ SYNC_ATOMIC SUM UINT64 psn=7 sync_group=4660 sync_count=3 len=8 [ar]\n"
              "RUD_REQ SYNC_ATOMIC CSWAP UINT64 psn=7 sync_group=4660 sync_count=3 [ar]\n");
}

TEST(Dissector, SummarisesRudiUudDeferralAndEveryAtomic) {
    std::vector<Frame> frames;
    for (const char* name :
         {"rudi_read_retx", "rudi_response_data", "nack_rudi", "uud_std", "ack_deferred", "std_deferrable_rtr"})
        frames.push_back(vector_frame(name));
    std::string expected =
        "RUDI_REQ READ pkt_id=2348073918 [retx]\n"
        "RUDI_RESP RESPONSE_W_DATA OK pkt_id=945396853 len=37 [retx]\n"
        "NACK TRIMMED pkt_id=221672835 [m]\n"
        "UUD_REQ DATAGRAM_SEND len=59\n"
        "ACK_CC RESPONSE OK OVERFLOW cack_psn=1945619332 [retx] [m]\n"
        "ROD_REQ DEFERRABLE_RTR psn=2748971637 [retx] [ar]\n";
    for (const auto& [frame, names] : atomic_frames()) {
        frames.push_back(frame);
        expected += "RUD_REQ FETCHING_ATOMIC " + names + " psn=7" + (compares(names) ? "" : " len=32") + " [ar]\n";
    }
    EXPECT_EQ(summaries(frames), expected);
}

TEST(Dissector, FlagsDamageAndReadsWhatIsLeft) {
    constexpr std::size_t kTos = 15, kIpLength = 17, kUdpLength = 39, kPds = 42;
    const Frame good = vector_frame("first_write");
    const auto cut_to = [&](std::size_t size) {
        Frame frame{good.begin(), good.begin() + static_cast<std::ptrdiff_t>(size)};
        frame[kIpLength] = static_cast<std::byte>(size - 14);
        return frame;
    };
    std::vector<Frame> frames{good, cut_to(kPds + 16), good, good};
    frames[0][100] ^= std::byte{1};
    frames[1][kTos] = std::byte{9 << 2};
    frames[2][kPds] = std::byte{31 << 3};
    frames[3][kPds] = std::byte{1 << 3 | 1};
    for (std::size_t size = kPds + 1; size < good.size() - 4; ++size) {
        frames.push_back(cut_to(size));
        frames.back()[kUdpLength] = static_cast<std::byte>(size - 34);
    }

    const std::vector<Fields> packets = dissect(frames);
    ASSERT_EQ(packets.size(), frames.size());
    EXPECT_TRUE(packets[0].contains("bad_crc"));
    EXPECT_TRUE(packets[1].contains("trimmed") && !packets[1].contains("truncated") && !packets[1].contains("crc"));
    EXPECT_EQ(packets[1].at("pds.psn"), "305419896");
    EXPECT_TRUE(packets[2].contains("unknown"));
    EXPECT_EQ(packets[3].at("tss.an"), "1");
    EXPECT_EQ(packets[3].at("tss.sdi"), std::to_string(0x8cffff));
    EXPECT_EQ(packets[3].at("tss.counter"), std::to_string(0x5678'0007'0000));
    EXPECT_TRUE(packets[3].contains("tss.icv") && !packets[3].contains("pds.psn"));
    for (std::size_t i = 4; i < packets.size(); ++i) EXPECT_TRUE(packets[i].contains("truncated")) << i;
}

std::vector<Frame> scale_up_frames() {
    std::vector<Frame> frames = published_short_frames();
    for (const Frame& frame : other_scale_up_frames()) frames.push_back(frame);
    for (const Frame& frame : slot_frames()) frames.push_back(frame);
    return frames;
}

TEST(Dissector, AgreesWithDecodeOnUfhUnifiedLocalCsigSlotsAndFragments) {
    const std::vector<Frame> frames = scale_up_frames();
    const std::vector<Fields> packets = dissect(frames);
    const std::vector<Json> decoded = Process{tool("decode - --json"), pcap(frames)}.wait().json_lines();
    ASSERT_EQ(decoded.size(), packets.size());
    for (std::size_t i = 0; i < packets.size(); ++i) {
        // Of a field that several messages have, dissect() keeps the last.
        Fields expected;
        std::vector<Json> parts{decoded[i]["fields"]};
        if (decoded[i].has("messages")) {
            for (const Json& message : decoded[i]["messages"].items()) parts.push_back(message);
        }
        for (const Json& part : parts) {
            for (const std::string& key : part.keys()) expected[key] = part[key].dump();
        }
        if (expected.contains("uet.crc")) expected["crc"] = expected["uet.crc"];

        Fields shown = packets[i];
        if (parts.size() == 1) {
            EXPECT_EQ((shown["payload"].size() + 1) / 3, decoded[i]["payload_bytes"].count()) << i;
        }
        shown.erase("payload");
        EXPECT_EQ(shown, expected) << i;
    }
}

TEST(Dissector, SurvivesEveryCutAndChangeOfThoseFrames) {
    std::vector<Frame> frames;
    for (const Frame& good : scale_up_frames()) {
        for (std::size_t at = 0; at < std::min<std::size_t>(good.size(), 80); ++at) {
            frames.emplace_back(good.begin(), good.begin() + static_cast<std::ptrdiff_t>(at));
            frames.emplace_back(good)[at] ^= std::byte{0xc1};
        }
    }
    const std::vector<Fields> packets = dissect(frames);
    EXPECT_TRUE(packets.at(2 * 50 + 1).contains("bad_crc"));
}

TEST(Dissector, LeavesOtherUdpOnTheSlotsPortsToItsOwnDissector) {
    for (const Fields& packet : dissect(other_udp_frames())) EXPECT_EQ(packet, Fields{});
    EXPECT_TRUE(dissect({slot_frames()[0], other_udp_frames()[0]}).at(1).contains("bad_crc"));
    const Outcome tshark = Process{words("tshark -n -r - -T fields -e sip.Method -X") +
                                       Words{"lua_script:" + source_path("apps/wireshark/spindrift.lua")},
                                   pcap({other_udp_frames().back()})}
                               .wait();
    EXPECT_EQ(tshark.out, "OPTIONS\n") << tshark;
}

TEST(Dissector, FollowsTheFabricsSettings) {
    Frame frame = vector_frame("first_write");
    frame[37] = std::byte{0xba};  // port 4794
    const Fields packet = dissect({frame}, words("-o uet.udp_port:4794 -o uet.crc:false")).at(0);
    EXPECT_EQ(packet.at("payload"), "de:ad:be:ef:06:8f:4d:19");
}

}  // namespace
}  // namespace spindrift::testing
