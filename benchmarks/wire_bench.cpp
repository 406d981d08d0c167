#include <benchmark/benchmark.h>

#include <string>
#include <vector>

#include "wire/framer.hpp"
#include "wire/packet.hpp"

namespace spindrift::wire {
namespace {

constexpr std::size_t kLargest = 8192;
constexpr std::size_t kPayloadAt = 98;  // of a write over IPv4 and UDP

struct Buffers {
    alignas(64) std::array<std::byte, kLargest> payload{};
    alignas(64) std::array<std::byte, kLargest + 128> frame{};
};

const Framer kFramer{{.source = IpAddress::v4(0xc612'0001), .destination = IpAddress::v4(0xc612'0002)}, {}};

std::uint32_t encode_write(std::byte* frame, Bytes payload, std::uint32_t n) {
    const auto id = static_cast<std::uint16_t>(n);
    std::byte* at = write(kFramer.body(frame), Request{.psn = Psn{n}, .spdcid = 1, .dpdcid = 2});
    at = write(at, StandardRequest{.opcode = Opcode::write,
                                   .message_id = id,
                                   .buffer_offset = n,
                                   .match_bits = ~std::uint64_t{n},
                                   .request_length = static_cast<std::uint32_t>(payload.size())});
    return kFramer.finish(frame, at, payload, {.entropy = id, .dscp = 10, .ecn = Ecn::capable});
}

void encode(benchmark::State& state) {
    Buffers buffers;
    const Bytes payload = Bytes{buffers.payload}.first(state.range(0));
    std::uint32_t n = 0;
    for (auto _ : state) {
        benchmark::DoNotOptimize(encode_write(buffers.frame.data(), payload, ++n));
        benchmark::ClobberMemory();
    }
}

void decode(benchmark::State& state) {
    Buffers buffers;
    const Bytes payload = Bytes{buffers.payload}.first(state.range(0));
    Bytes frame = Bytes{buffers.frame}.first(encode_write(buffers.frame.data(), payload, 1));
    Format format;
    benchmark::DoNotOptimize(&frame);
    benchmark::DoNotOptimize(&format);
    for (auto _ : state) {
        Envelope envelope;
        Packet packet;
        if (parse_envelope(frame, format, envelope) != Reject::none || verify(envelope, format) != Reject::none ||
            parse_packet(envelope, packet) != Reject::none || packet.next_header != NextHeader::request_standard) {
            state.SkipWithError("the frame was rejected");
            break;
        }
        benchmark::DoNotOptimize(packet.request().psn().raw + packet.standard_request().match_bits() +
                                 packet.standard_request().buffer_offset() + packet.payload.size());
    }
}

void crc(benchmark::State& state, CrcKernel kernel, bool copy) {
    Buffers buffers;
    std::byte* const in_frame = &buffers.frame[kPayloadAt];
    const auto size = static_cast<std::size_t>(state.range(0));
    for (auto _ : state) {
        benchmark::DoNotOptimize(copy ? kernel.copy(0, in_frame, buffers.payload.data(), size)
                                      : kernel.add(0, in_frame, size));
    }
    state.SetBytesProcessed(state.iterations() * state.range(0));
}

}  // namespace
}  // namespace spindrift::wire

int main(int argc, char** argv) {
    using namespace spindrift::wire;
    benchmark::RegisterBenchmark("encode write", encode)->Arg(8)->Arg(4096);
    benchmark::RegisterBenchmark("decode write", decode)->Arg(8)->Arg(4096);
    for (const CrcKernel& kernel : {crc_kernels().front(), crc_kernels().back()}) {
        const std::string name = kernel.name;
        benchmark::RegisterBenchmark(("CRC, " + name).c_str(), crc, kernel, false)->Arg(1024)->Arg(4096);
        benchmark::RegisterBenchmark(("copy and CRC, " + name).c_str(), crc, kernel, true)->Arg(1024)->Arg(4096);
    }
    benchmark::Initialize(&argc, argv);
    benchmark::RunSpecifiedBenchmarks();
}
