#include <gtest/gtest.h>

#include <sstream>

#include "tests/wire/request_frames.hpp"
#include "tests/wire/slot_frames.hpp"
#include "wire/cnp.hpp"

namespace spindrift::testing {
namespace {

std::string pcapng(const std::vector<Frame>& frames) {
    std::string file = big_endian_words({0x0a0d0d0a, 28, 0x1a2b3c4d, 0x0001'0000, ~0U, ~0U, 28});
    file += big_endian_words({1, 20, kEthernet << 16, 65535, 20});
    for (Frame frame : frames) {
        const std::size_t size = frame.size();
        frame.resize((size + 3) / 4 * 4);
        file += big_endian_words({6, 32 + frame.size(), 0, 0, 0, size, size}) + text_of(frame);
        file += big_endian_words({32 + frame.size()});
    }
    return file;
}

Outcome decode(const std::string& contents, const std::string& flags = "--json") {
    const TemporaryFolder folder;
    return run_tool("decode " + folder.write("capture", contents) + ' ' + flags);
}

TEST(Decode, GivesEveryVectorsFieldsFromBothFileFormats) {
    std::vector<Frame> frames;
    for (const Json& vector : frame_vectors()) frames.push_back(from_hex(vector["hex"].text()));
    for (const std::string& file : {pcap(frames), pcapng(frames)}) {
        const Outcome run = decode(file);
        ASSERT_EQ(run.status, 0) << run;
        const std::vector<Json> lines = run.json_lines();
        ASSERT_EQ(lines.size(), frames.size());
        for (std::size_t i = 0; i < lines.size(); ++i) {
            const Json expected = frame_vectors()[i]["fields"];
            const Json fields = lines[i]["fields"];
            ASSERT_EQ(fields.keys().size(), expected.keys().size()) << i;
            for (const std::string& key : expected.keys()) EXPECT_EQ(fields[key].dump(), expected[key].dump()) << key;
        }
    }
    const Outcome text = decode(pcap(frames), "--fields");
    for (const char* part :
         {"192.0.2.1 > 198.51.100.2  RUD_REQ pdc 7>syn psn 305419896 ar, WRITE msg 258 at 0 of 4, 4 B",
          "NACK RCVR_INFER_LOSS", "RESPONSE DROPPED", "FETCHING_ATOMIC MSWAP", "CP NEGOTIATION", "11259375 (0xabcdef)",
          "Frames: 150, valid: 150"}) {
        EXPECT_TRUE(text.prints(part)) << part;
    }
}

TEST(Decode, ShowsAGroupsExtensionApartFromThePayload) {
    const std::vector<Json> lines = decode(pcap(group_frames())).json_lines();
    ASSERT_EQ(lines.size(), 4U);
    for (std::size_t i = 0; i < 3; ++i) {
        EXPECT_EQ(lines[i]["fields"]["ses.sync_group"].count(), 4660U) << i;
        EXPECT_EQ(lines[i]["fields"]["ses.sync_count"].count(), i == 0 ? 0U : 3U) << i;
        EXPECT_EQ(lines[i]["fields"].has("ses.atomic_opcode"), i != 0) << i;
        EXPECT_EQ(lines[i]["payload_bytes"].count(), i == 2 ? 0U : 8U) << i;
    }
    EXPECT_EQ(lines[2]["fields"]["ses.swap_lo"].count(), 6U);
    EXPECT_EQ(lines[3]["error"].text(), "shorter than its headers claim");
    const Outcome text = decode(pcap(group_frames()), "");
    for (const char* part : {"SYNC_WRITE msg 258 at 0 of 8 group 4660 count 0, 8 B",
                             "SYNC_ATOMIC SUM UINT64 msg 258 at 0 of 8 group 4660 count 3, 8 B"}) {
        EXPECT_TRUE(text.prints(part)) << part;
    }
}

TEST(Decode, SummarisesRudiUudAndDeferral) {
    const std::pair<const char*, const char*> cases[] = {
        {"rudi_read_retx", "RUDI_REQ id 2348073918 retx"},
        {"rudi_response_data", "RUDI_RESP id 945396853 retx"},
        {"rudi_response_data", "RESPONSE_W_DATA OK msg 60956 at 0 of 37, 37 B"},
        {"nack_rudi", "NACK TRIMMED id 221672835"},
        {"uud_std", "UUD_REQ"},
        {"uud_std", "DATAGRAM_SEND msg 0 at 0 of 59, 59 B"},
        {"ack_deferred", "RESPONSE OK overflow msg 10119"},
        {"std_deferrable_rtr", "DEFERRABLE_RTR msg 54018 token 0xd9d858f0 wants 978404607 from 10001437"}};
    for (const auto& [name, part] : cases) {
        const Outcome run = decode(pcap({vector_frame(name)}), "");
        EXPECT_TRUE(run.prints(part)) << run;
    }
    const auto& send = *std::ranges::find(frame_vectors(), "std_deferrable_send",
                                          [](const Json& vector) { return vector["name"].text(); });
    EXPECT_TRUE(decode(pcap({from_hex(send["hex"].text())}), "")
                    .prints(fmt::format(" token {:#x}", send["fields"]["ses.restart_token_hi"].count())));
}

TEST(Decode, NamesEveryAtomicOperationAndDatatype) {
    const auto atomics = atomic_frames();
    std::vector<Frame> frames;
    for (const auto& [frame, names] : atomics) frames.push_back(frame);
    std::istringstream lines{decode(pcap(frames), "").out};
    for (const auto& [frame, names] : atomics) {
        std::string line;
        std::getline(lines, line);
        EXPECT_TRUE(
            line.ends_with("FETCHING_ATOMIC " + names + " msg 258 at 0 of 8" + (compares(names) ? "" : ", 32 B")))
            << line;
    }
}

TEST(Decode, SaysWhyAFrameIsNotUetAndGoesOn) {
    const Frame good = vector_frame("first_write");
    Frame damaged = good;
    damaged[100] ^= std::byte{1};
    Frame cnp(74);
    wire::write_cnp(cnp.data(), {.source = IpAddress::v4(1), .destination = IpAddress::v4(2)}, {.destination_qp = 7},
                    {});
    const Outcome run =
        decode(pcap({Frame(60), damaged, Frame{}, vector_frame("std_write_first"), cnp, good}, kEthernet, 200));
    ASSERT_EQ(run.status, 0) << run;
    const std::vector<Json> lines = run.json_lines();
    ASSERT_EQ(lines.size(), 6U);
    EXPECT_EQ(lines[0]["error"].text(), "not UET");
    EXPECT_EQ(lines[1]["error"].text(), "wrong CRC");
    EXPECT_EQ(lines[2]["error"].text(), "shorter than its headers claim");
    EXPECT_EQ(lines[3]["error"].text(), "cut short by the capture's snapshot length");
    EXPECT_EQ(lines[4]["fields"]["bth.dest_qp"].count(), 7U);
    EXPECT_EQ(lines[5]["time_ns"].count(), 1'000'002'000U);
}

TEST(Decode, ReadsThePublishedShortFrames) {
    const Outcome run = decode(pcap(published_short_frames()));
    const std::vector<Json> lines = run.json_lines();
    ASSERT_EQ(lines.size(), 3U) << run;
    using Expected = std::vector<std::pair<const char*, std::int64_t>>;
    const Expected expected[] = {
        {{"uet.crc", 0x22dedc2e},
         {"pds.psn", 1000},
         {"pds.syn", 1},
         {"pds.ar", 1},
         {"pds.spdcid", 0x11},
         {"ufh.source", 1},
         {"ufh.destination", 2},
         {"ufh.dscp", 10}},
        {{"uet.crc", 0x25a709b1}, {"pds.psn", 1043}, {"pds.dpdcid", 0x22}, {"pds.clear_psn_offset", -1}},
        {{"uet.crc", 0xd6af3173},
         {"pds.cack_psn", 2002},
         {"pds.spdcid", 0x44},
         {"pds.dpdcid", 0x33},
         {"ufh.dscp", 12}}};
    for (std::size_t i = 0; i < lines.size(); ++i) {
        for (const auto& [name, value] : expected[i])
            EXPECT_EQ(lines[i]["fields"][name].dump(), std::to_string(value)) << name;
    }
    EXPECT_EQ(lines[1]["messages"].items().at(3)["ses.address"].count(), 0x2'0200'0000U);
    EXPECT_TRUE(
        decode(pcap(published_short_frames()), "")
            .prints("1 > 2  UFH_16 RODL_REQ pdc 17>34 psn 1043 (from the CRC) cack ..000, READ 64 B at 0x200103400, "
                    "READ 64 B at 0x200103500, READ 64 B at 0x200103200, READ 64 B at 0x202000000"));

    std::vector<Frame> damaged = published_short_frames();
    for (Frame& frame : damaged) frame[50] ^= std::byte{1};
    const std::vector<Json> errors = decode(pcap(damaged)).json_lines();
    EXPECT_EQ(errors.at(0)["error"].text(), "wrong CRC");
    EXPECT_NE(errors.at(1)["fields"]["pds.psn"].count(), 1043U);
    EXPECT_EQ(errors.at(2)["error"].text(), "wrong CRC");
}

TEST(Decode, ReadsLongHeadersTagsAndPackedMessages) {
    const Outcome text = decode(pcap(other_scale_up_frames()), "--fields");
    for (const char* part :
         {"198.18.0.1 > 198.18.1.2  UFH_32 RUD_REQ pdc 1>2 psn 7, RESPONSE_W_DATA OK msg 0 at 0 of 0, 3 B\n",
          "100 B, CSIG delay 0/1048575 by 0", "8 B, CSIG abw 31/31 by 0",
          "reflects queue 703710/1048575 by 4660 frozen", "reflects delay 17/31 by 3",
          "cack ..04d, WRITE 5 B at 0x800000000000000, FETCHING_ATOMIC", "8 B at 0x7fffffffffffff0",
          "4095 > 1  UFH_16 ACK pdc 3>2748 cack 9 psn 7, DEFAULT_RESPONSE OK, RESPONSE_W_DATA OK 3 B",
          "UFH_16 NACK TRIMMED pdc 0>0 psn 6\n", "UFH_16 CP NOOP", "Frames: 10, valid: 10"}) {
        EXPECT_TRUE(text.prints(part)) << part;
    }
    const Outcome cut = decode(pcap({other_scale_up_frames()[1]}, kEthernet, 100));
    EXPECT_EQ(cut.json()["error"].text(), "cut short by the capture's snapshot length");
}

TEST(Decode, ReadsFramesForSlotsAndFragmentsAndLeavesOtherUdpAlone) {
    const std::vector<Json> lines = decode(pcap(slot_frames())).json_lines();
    ASSERT_EQ(lines.size(), 4U);
    EXPECT_EQ(lines[0]["fields"]["udp.dst_port"].count(), 4794U);
    EXPECT_EQ(lines[1]["fields"]["udp.dst_port"].count(), 5297U);
    for (const Json& line : {lines[2], lines[3]}) {
        EXPECT_EQ(line["fields"]["fragment.id"].count(), 77U);
        EXPECT_EQ(line["payload_bytes"].count(), 40U);
    }
    EXPECT_TRUE(lines[2]["fields"].has("uet.crc") && !lines[3]["fields"].has("uet.crc"));
    EXPECT_TRUE(decode(pcap(slot_frames()), "").prints("FRAGMENT 2 of 2, frame 77 of 600 B, for endpoint 72, 40 B"));

    const std::vector<Json> others = decode(pcap(other_udp_frames())).json_lines();
    ASSERT_EQ(others.size(), other_udp_frames().size());
    for (const Json& line : others) EXPECT_EQ(line["error"].text(), "not UET");
    EXPECT_EQ(decode(pcap({slot_frames()[0], other_udp_frames()[0]})).json_lines().at(1)["error"].text(), "wrong CRC");
}

TEST(Decode, FollowsTheFabricsSettings) {
    const std::string file = pcap({vector_frame("first_write")});
    EXPECT_EQ(decode(file, "--json --crc off").json()["payload_bytes"].count(), 8U);
    EXPECT_TRUE(decode(file, "--json --trimmed-dscp 10").json()["trimmed"].boolean());
    EXPECT_TRUE(decode(file, "--udp-port 4794").prints("set --udp-port"));
}

TEST(Decode, ReadsCapturesWithoutEthernetHeaders) {
    const Frame frame = vector_frame("ipv6_udp_write");
    const std::pair<std::uint32_t, const char*> kinds[] = {
        {101, ""}, {113, "000000010006020000000001000086dd"}, {276, "86dd000000000002000100060200000000010000"}};
    for (const auto& [link_type, header] : kinds) {
        Frame captured = from_hex(header);
        captured.insert(captured.end(), frame.begin() + wire::kEthernetSize, frame.end());
        EXPECT_EQ(decode(pcap({captured}, link_type)).json()["payload_bytes"].count(), 40U) << link_type;
    }
}

TEST(Decode, ReadsStandardInput) {
    const Outcome run = Process{tool("decode - --json"), pcap({vector_frame("first_write")})}.wait();
    EXPECT_EQ(run.json()["source"].text(), "192.0.2.1") << run;
}

TEST(Decode, ExitsTwoOnABadFile) {
    const std::string two = pcap({vector_frame("first_write"), vector_frame("first_write")});
    const Outcome cut = decode(two.substr(0, two.size() - 1));
    EXPECT_EQ(cut.json_lines().size(), 1U);
    const std::pair<Outcome, const char*> cases[] = {{cut, "after frame 1"},
                                                     {decode(""), "pcap or pcapng"},
                                                     {decode("these are words, not packets"), "pcap or pcapng"},
                                                     {decode(pcap({}, 105)), "802.11"},
                                                     {run_tool("decode /no/such/file"), "No such file"}};
    for (const auto& [run, cause] : cases) {
        EXPECT_EQ(run.status, 2) << run;
        EXPECT_TRUE(run.says(cause)) << run;
    }
}

}  // namespace
}  // namespace spindrift::testing
