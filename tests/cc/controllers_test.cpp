#include "base/error.hpp"
#include "tests/cc/hooks.hpp"

namespace spindrift::cc::testing {
namespace {

constexpr std::uint64_t kFirstWindow = 175'350;
constexpr std::uint64_t kTarget = 7014;

spindrift_cc_event ack(std::uint64_t bytes, std::uint64_t delay, std::uint32_t flags = 0) {
    return {.kind = SPINDRIFT_CC_ACK, .flags = flags, .bytes = bytes, .rtt = kBaseRtt + delay};
}

spindrift_cc_event packet(std::uint32_t kind, std::uint32_t flags = 0) {
    return {.kind = kind, .flags = flags, .bytes = kMtu};
}

double real(std::uint64_t value) { return static_cast<double>(value); }

std::string refusal(std::string_view choice, ProgramPtr (*choose)(std::string_view) = controller) {
    try {
        choose(choice);
    } catch (const InputError& error) {
        return error.what();
    }
    return "accepted";
}

TEST(Choice, TakesParametersAsPeopleTypeThem) {
    EXPECT_EQ(Sender{"fixed:window=64K"}.window, 65536U);
    EXPECT_EQ(Sender{" Fixed: Rate_Mbps = 8, window=5000"}.rate, 1'000'000U);
    EXPECT_EQ(controller("nscc:target-ns=5us")->parameters[0], 5000);
    EXPECT_EQ(controller("nscc")->parameters[0], 0) << "an earlier choice changed the built-in";
    EXPECT_EQ(controller("default"), controller());
}

TEST(Choice, NamesTheMistakeAndTheFix) {
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, "did you mean 'dcqcn'", refusal("dcqnc"));
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, "did you mean 'reps'", refusal("rep", path_policy));
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, "give it as 'paths'", refusal("reps"));
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, "give it as 'cc'", refusal("nscc", path_policy));
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, "did you mean 'window'", refusal("fixed:widow=1"));
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, "from 1 to 65536", refusal("dcqcn:g-inverse=0"));
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, "whole number", refusal("nscc:gamma-percent=0.8"));
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, "parameter=value", refusal("fixed:window"));
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, "no parameters", refusal("ecmp:x=1", path_policy));
}

TEST(Helpers, AreExactAtTheirEdges) {
    for (const std::uint64_t root : {1ULL, 2ULL, 94'906'267ULL, 0xffff'ffffULL}) {
        EXPECT_EQ(spindrift_cc_sqrt(root * root), root);
        EXPECT_EQ(spindrift_cc_sqrt(root * root - 1), root - 1);
    }
    EXPECT_EQ(spindrift_cc_sqrt(UINT64_MAX), UINT32_MAX);
    EXPECT_EQ(spindrift_cc_divide(-7, 2), -3);
    EXPECT_EQ(spindrift_cc_divide(7, 0), 0);
    EXPECT_EQ(spindrift_cc_divide(INT64_MIN, -1), INT64_MIN);
    EXPECT_EQ(spindrift_cc_clamp(-5, -2, 9), -2);
    EXPECT_EQ(spindrift_cc_bytes_in(200'000'000'000, 60'000'000'000), 12'000'000'000'000U);
}

// A window of 100,000 B, with growth due at the next ACK but no periodic bonus.
Sender nscc_ready_to_grow() {
    Sender nscc{"nscc"};
    nscc.window = 100'000;
    nscc.tell(ack(8 * kMtu, 0, SPINDRIFT_CC_MARKED));
    EXPECT_EQ(nscc.window, 100'000U) << "a mark without delay holds the window";
    return nscc;
}

TEST(Nscc, IncreasesInProportionBelowTheTarget) {
    Sender nscc = nscc_ready_to_grow();
    nscc.tell(ack(16'640, 3000));
    EXPECT_EQ(nscc.window, 100'710U);
}

TEST(Nscc, IncreasesFairlyAboveTheTargetWithoutAMark) {
    Sender nscc = nscc_ready_to_grow();
    nscc.tell(ack(16'640, 8000));
    EXPECT_EQ(nscc.window, 102'655U);
}

TEST(Nscc, AddsABonusOnceARoundTrip) {
    Sender nscc = nscc_ready_to_grow();
    nscc.time += kBaseRtt + 1;
    nscc.tell(ack(0, 0, SPINDRIFT_CC_MARKED));
    EXPECT_EQ(nscc.window, 100'478U);
}

TEST(Nscc, IncreasesFastAfterACalmWindow) {
    Sender nscc{"nscc"};
    nscc.window = 50'000;
    nscc.tell(ack(50'001, 0));
    nscc.window = 100'000;
    nscc.tell(ack(16'640, 0));
    EXPECT_NEAR(real(nscc.window), 103'241, 1);
}

TEST(Nscc, CutsByTheAverageDelayOnceARoundTrip) {
    Sender nscc{"nscc"};
    for (int i = 0; i < 2000; ++i) nscc.tell(ack(kMtu, 10'000, SPINDRIFT_CC_MARKED));
    EXPECT_EQ(nscc.exported("cuts"), 1);

    nscc.window = 100'000;
    nscc.time += kBaseRtt + 1;
    nscc.tell(ack(kMtu, 10'000, SPINDRIFT_CC_MARKED));
    EXPECT_NEAR(real(nscc.window), 76'110 + 478, 10);
}

TEST(Nscc, AdaptsQuicklyToWhatWasDeliveredThenIgnoresTheOldWindowsTrims) {
    Sender nscc{"nscc"};
    nscc.in_flight = 10 * kMtu;
    nscc.tell(packet(SPINDRIFT_CC_NACK));
    EXPECT_EQ(nscc.window, kFirstWindow - kMtu);

    nscc.tell(ack(3 * kMtu, 0, SPINDRIFT_CC_MARKED));
    nscc.time += kBaseRtt + kTarget + 1;
    for (int i = 0; i < 10; ++i) nscc.tell(packet(SPINDRIFT_CC_NACK));
    EXPECT_EQ(nscc.window, 3 * kMtu);
    nscc.tell(packet(SPINDRIFT_CC_NACK));
    EXPECT_EQ(nscc.window, 2 * kMtu);
}

TEST(Nscc, PaysForTimeoutsAndPenaltiesButNotForOtherLosses) {
    Sender nscc{"nscc"};
    nscc.tell(packet(SPINDRIFT_CC_LOSS));
    EXPECT_EQ(nscc.window, kFirstWindow);
    nscc.tell(packet(SPINDRIFT_CC_TIMEOUT));
    EXPECT_EQ(nscc.window, kFirstWindow - kMtu);
    nscc.tell({.kind = SPINDRIFT_CC_ACK, .flags = SPINDRIFT_CC_MARKED, .bytes = 2 * kMtu, .penalty = 64});
    EXPECT_EQ(nscc.window, kFirstWindow - 2 * kMtu);
}

TEST(NsccWithRccc, LeavesLastHopTrimsToCredit) {
    Sender both{"nscc+rccc"};
    both.tell(packet(SPINDRIFT_CC_NACK, SPINDRIFT_CC_LAST_HOP));
    EXPECT_EQ(both.window, kFirstWindow);
    both.tell(packet(SPINDRIFT_CC_NACK));
    EXPECT_EQ(both.window, kFirstWindow - kMtu);
}

// An uncongested link whose real round trip is not the configured one.
TEST(Controllers, FillALinkWhateverItsRateAndRoundTrip) {
    for (const char* name : {"surge", "nscc", "nscc+rccc", "dcqcn", "swift", "csig", "fixed"}) {
        for (const std::uint64_t gbps : {1, 100, 1600}) {
            for (const std::uint64_t rtt : {300, 9352, 25'000, 500'000}) {
                spindrift_cc_link link = kLink;
                link.rate = gbps * 125'000'000;
                Sender sender{name, link};
                sender.min_rtt = rtt;
                for (int i = 0; i < 30'000; ++i, sender.time += rtt / 2) {
                    sender.tell({.kind = SPINDRIFT_CC_ACK, .bytes = sender.window / 2, .rtt = rtt});
                }
                const std::uint64_t needed = spindrift_cc_bytes_in(link.rate, std::max(rtt, kBaseRtt / 2));
                EXPECT_GE(sender.window, std::max(needed, 4 * kMtu))
                    << name << ", " << gbps << " Gb/s, " << rtt << " ns";
                EXPECT_EQ(sender.rate, 0U) << name;
            }
        }
    }
}

bool held(const Sender& sender) { return (sender.wants & SPINDRIFT_CC_WANT_HOLD) != 0; }

int send_until_held(Sender& sender) {
    int sent = 0;
    for (; sent < 1000 && !held(sender); ++sent) {
        sender.in_flight += kMtu;
        sender.tell(packet(SPINDRIFT_CC_SEND));
    }
    return sent;
}

TEST(Rccc, SpeculatesForOneWindowThenSpendsOnlyCredit) {
    Sender rccc{"rccc"};
    rccc.backlog = 10'000'000;
    EXPECT_EQ(send_until_held(rccc), 43);
    EXPECT_NEAR(real(rccc.credit_target), 43 * kMtu, 256);

    rccc.tell({.kind = SPINDRIFT_CC_CREDIT, .credit = 16'384});
    rccc.tell({.kind = SPINDRIFT_CC_CREDIT, .credit = 8192});  // overtaken
    EXPECT_EQ(send_until_held(rccc), 4);
    rccc.tell({.kind = SPINDRIFT_CC_CREDIT, .credit = 100'000'000});
    EXPECT_EQ(rccc.exported("credit"), kFirstWindow);
}

TEST(Rccc, DiscardsSpeculationAtTheFirstAnswer) {
    Sender rccc{"rccc"};
    rccc.tell(packet(SPINDRIFT_CC_SEND));
    rccc.tell(ack(kMtu, 0));
    EXPECT_TRUE(held(rccc));
}

TEST(Rccc, KeepsOnePacketGoingUntilTheReceiverKnowsIt) {
    Sender rccc{"rccc"};
    for (int left = send_until_held(rccc); left > 0; --left, rccc.in_flight -= kMtu) {
        EXPECT_TRUE(held(rccc));
        rccc.tell(packet(SPINDRIFT_CC_NACK));
    }
    EXPECT_EQ(send_until_held(rccc), 1);

    rccc.tell(ack(0, 0));
    rccc.tell(packet(SPINDRIFT_CC_NACK));
    EXPECT_TRUE(held(rccc));
}

TEST(Rccc, GrantsWhatIsAskedThenOneWindowUnasked) {
    Receiver rccc{"rccc"};
    rccc.tell({.kind = SPINDRIFT_CC_DATA, .credit = 20'480});
    EXPECT_EQ(rccc.queue, SPINDRIFT_CC_ACTIVE_QUEUE);
    rccc.tell({.kind = SPINDRIFT_CC_TURN});
    EXPECT_EQ(rccc.granted, 16'384U);
    EXPECT_EQ(rccc.pause, 1323U);  // at 99 % of the link
    rccc.tell({.kind = SPINDRIFT_CC_TURN});
    EXPECT_EQ(rccc.granted, 20'480U);
    EXPECT_EQ(rccc.queue, SPINDRIFT_CC_IDLE_QUEUE);

    for (int i = 0; i < 100 && rccc.queue != SPINDRIFT_CC_NO_QUEUE; ++i) rccc.tell({.kind = SPINDRIFT_CC_TURN});
    EXPECT_EQ(rccc.granted, 20'480U + 11 * 16'384);
    rccc.tell({.kind = SPINDRIFT_CC_DATA, .flags = SPINDRIFT_CC_TRIMMED});
    EXPECT_EQ(rccc.queue, SPINDRIFT_CC_ACTIVE_QUEUE);
}

TEST(Rccc, SlowsToTheOversubscribedShareWhileTheCoreMarks) {
    const auto pause_after = [](Receiver& rccc, std::uint32_t flags) {
        for (int i = 0; i < 100; ++i, rccc.time += kBaseRtt) {
            rccc.tell({.kind = SPINDRIFT_CC_DATA, .flags = flags, .credit = rccc.granted + 100'000});
            rccc.tell({.kind = SPINDRIFT_CC_TURN});
        }
        return real(rccc.pause);
    };
    Receiver unaware{"rccc"};
    EXPECT_EQ(pause_after(unaware, SPINDRIFT_CC_MARKED), 1323);
    Receiver aware{"rccc:oversubscription-percent=400"};
    EXPECT_NEAR(pause_after(aware, SPINDRIFT_CC_MARKED), 1324 / 0.225, 2);
    EXPECT_EQ(pause_after(aware, 0), 1323);
}

void fire_timer(Sender& sender) {
    sender.time = std::exchange(sender.timer, 0);
    sender.tell({.kind = SPINDRIFT_CC_TIMER});
}

TEST(Dcqcn, HalvesOnEachCnpThenRecoversFastThenAdds) {
    Sender dcqcn{"dcqcn"};
    EXPECT_TRUE(controller("dcqcn")->wants_cnps);
    dcqcn.tell({.kind = SPINDRIFT_CC_CNP});
    dcqcn.tell({.kind = SPINDRIFT_CC_CNP});
    EXPECT_EQ(dcqcn.rate, kLink.rate / 4);
    EXPECT_EQ(dcqcn.timer, dcqcn.time + 55'000);

    fire_timer(dcqcn);
    EXPECT_EQ(dcqcn.rate, kLink.rate * 3 / 8);
    EXPECT_EQ(dcqcn.exported("alpha_ppm"), 1'000'000 * 255 / 256);
    for (int i = 0; i < 4; ++i) fire_timer(dcqcn);
    EXPECT_EQ(dcqcn.exported("target_rate"), kLink.rate / 2);
    fire_timer(dcqcn);
    EXPECT_EQ(dcqcn.exported("target_rate"), kLink.rate / 2 + kLink.rate / 20);
}

TEST(Dcqcn, IncreasesFasterOnceBothCountersPassFastRecovery) {
    Sender dcqcn{"dcqcn:fast-stages=0"};
    for (int i = 0; i < 3; ++i) dcqcn.tell({.kind = SPINDRIFT_CC_CNP});
    fire_timer(dcqcn);
    dcqcn.sent += 10'000'000;
    dcqcn.tell(ack(kMtu, 0));
    EXPECT_EQ(dcqcn.exported("target_rate"), kLink.rate / 4 + kLink.rate / 20 + kLink.rate / 10);
}

TEST(Dcqcn, StaysAboveItsMinimumAndComesToRestAtLineRate) {
    Sender dcqcn{"dcqcn"};
    for (int i = 0; i < 100; ++i) dcqcn.tell({.kind = SPINDRIFT_CC_CNP});
    EXPECT_EQ(dcqcn.rate, kLink.rate / 1000);
    for (int i = 0; i < 5000 && dcqcn.timer != 0; ++i) fire_timer(dcqcn);
    EXPECT_EQ(dcqcn.rate, 0U);
    EXPECT_EQ(dcqcn.timer, 0U);
}

TEST(Surge, FlowsThatDisagreeOnALongPathsBaseStillGetEqualWindows) {
    constexpr std::uint64_t kQueued = 2'000'000;
    Sender first{"surge"};
    Sender late{"surge"};
    first.tell({.kind = SPINDRIFT_CC_ACK, .bytes = kMtu, .rtt = kQueued / 10});
    for (std::uint32_t count = 0; count < 2000; ++count) {
        const std::uint32_t flags = count % 4 == 3 ? std::uint32_t{SPINDRIFT_CC_MARKED} : 0;
        for (Sender* flow : {&first, &late})
            flow->tell({.kind = SPINDRIFT_CC_ACK, .flags = flags, .bytes = kMtu, .rtt = kQueued});
    }
    EXPECT_NEAR(real(late.window), real(first.window), kMtu);
    EXPECT_LT(late.window, 10 * kMtu);
}

TEST(Swift, CutsInProportionToExcessDelayOnceARoundTrip) {
    Sender swift{"swift:target-ns=16000,range-ns=1"};
    swift.tell(ack(kMtu, 0));
    for (int i = 0; i < 50; ++i) swift.tell(ack(kMtu, 20'000 - kBaseRtt));
    EXPECT_EQ(swift.exported("cuts"), 1);

    const double before = real(swift.window);
    swift.time += 20'000;
    swift.tell(ack(kMtu, 20'000 - kBaseRtt));
    EXPECT_NEAR(real(swift.window) / before, 1 - 0.8 * 4 / 20, 0.001);
}

TEST(Swift, AddsOnePacketForEachWindowAcknowledged) {
    Sender swift{"swift"};
    swift.tell(packet(SPINDRIFT_CC_LOSS));
    EXPECT_NEAR(real(swift.window), kFirstWindow / 2.0, 1);
    swift.tell(ack(swift.window, 0));
    EXPECT_NEAR(real(swift.window), kFirstWindow / 2.0 + kMtu, 2);
}

TEST(Swift, PacesBelowOnePacketWithAHigherTarget) {
    Sender swift{"swift"};
    swift.tell(ack(0, 0));
    const std::int64_t first_target = swift.exported("target_ns");
    for (int i = 0; i < 7; ++i, swift.time += kBaseRtt) swift.tell(packet(SPINDRIFT_CC_NACK));
    swift.tell(ack(0, 0));
    EXPECT_NEAR(real(swift.rate), kFirstWindow / 128.0 * 1e9 / kBaseRtt, 2e5);
    EXPECT_GT(swift.exported("target_ns"), first_target + 3000);
}

TEST(Swift, DoesNotCollapseOnAHostsJitter) {
    Sender swift{"swift"};
    swift.tell(ack(kMtu, 0));
    for (int i = 0; i < 100; ++i, swift.time += 200'000) swift.tell(ack(kMtu, 100'000));
    EXPECT_EQ(swift.window, 8 * kMtu);
}

TEST(Csig, BelievesTheTagOverTheRoundTripUnlessAMarkContradictsIt) {
    const auto window_after = [](std::uint32_t flags, std::uint32_t signal, std::uint64_t value,
                                 std::uint64_t rtt_delay) {
        Sender sender{"csig:start-percent=100"};
        spindrift_cc_event event = ack(kMtu, rtt_delay, flags);
        event.csig_signal = signal;
        event.csig_value = value;
        for (int i = 0; i < 50; ++i) sender.tell(event);
        return real(sender.window) / real(spindrift_cc_bytes_in(kLink.rate, kBaseRtt));
    };
    constexpr std::uint32_t kTagged = SPINDRIFT_CC_CSIG;
    EXPECT_GT(window_after(kTagged, SPINDRIFT_CC_CSIG_DELAY, 0, kBaseRtt), 1.4) << "a slow host";
    EXPECT_LT(window_after(kTagged, SPINDRIFT_CC_CSIG_DELAY, 5000, 0), 0.8);
    EXPECT_LT(window_after(kTagged, SPINDRIFT_CC_CSIG_QUEUE, 5000, 0), 0.8);
    EXPECT_LT(window_after(0, SPINDRIFT_CC_CSIG_DELAY, 0, kBaseRtt), 0.8);
    EXPECT_GT(window_after(0, SPINDRIFT_CC_CSIG_DELAY, 5000, 0), 1.4) << "the fields are stale without the flag";
    EXPECT_LT(window_after(kTagged | SPINDRIFT_CC_MARKED, SPINDRIFT_CC_CSIG_DELAY, 0, kBaseRtt), 0.8);
    EXPECT_GT(window_after(kTagged, SPINDRIFT_CC_CSIG_BANDWIDTH, 1 << 30, 0), 1.4) << "a rate is no delay";
}

}  // namespace
}  // namespace spindrift::cc::testing
