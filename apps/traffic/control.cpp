#include "apps/traffic/control.hpp"

namespace spindrift::apps {
namespace {

constexpr std::uint64_t kMagic = 0x5350'4e44'5046'3031;  // "SPNDPF01"; the digits are the version

// Calls `visit` for each field, in wire order.
template <typename Message, typename Visit>
void for_each_field(Message& message, auto& magic, auto& verify, Visit visit) {
    visit(magic);
    visit(message.session);
    visit(message.kind);
    visit(message.refusal);
    visit(message.work.operation);
    visit(verify);
    visit(message.work.depth);
    visit(message.work.size);
    visit(message.received.messages);
    visit(message.received.window_sum);
    visit(message.mismatches);
    visit(message.region);
    visit(message.mac);
}

}  // namespace

Control::Wire Control::encode() const {
    Wire wire{};
    std::byte* at = wire.data();
    const std::uint8_t verify = work.verify ? 1 : 0;
    for_each_field(*this, kMagic, verify, [&]<typename Field>(Field field) {
        if constexpr (std::unsigned_integral<Field>) field = big_endian(field);
        std::memcpy(std::exchange(at, at + sizeof field), &field, sizeof field);
    });
    return wire;
}

std::optional<Control> Control::decode(Bytes message) {
    if (message.size() != kSize) return std::nullopt;
    Control control;
    std::uint64_t magic = 0;
    std::uint8_t verify = 0;
    const std::byte* at = message.data();
    for_each_field(control, magic, verify, [&]<typename Field>(Field& field) {
        std::memcpy(&field, std::exchange(at, at + sizeof field), sizeof field);
        if constexpr (std::unsigned_integral<Field>) field = big_endian(field);
    });
    Work& work = control.work;
    work.verify = verify != 0;
    const bool valid = magic == kMagic && control.kind <= Kind::report && control.refusal <= Refusal::raw &&
                       work.operation <= Operation::raw && work.size <= Work::kMaxSize && work.depth >= 1 &&
                       work.depth <= Work::kMaxDepth;
    return valid ? std::optional{control} : std::nullopt;
}

std::size_t post_some(Endpoint& endpoint, std::span<const Op> operations) {
    Status status = SPINDRIFT_OK;
    const std::size_t accepted = endpoint.post(operations, &status);
    if (accepted < operations.size() && status != SPINDRIFT_TRY_AGAIN) {
        throw std::runtime_error{std::string{"an operation was not accepted: "} + spindrift_status_text(status)};
    }
    return accepted;
}

}  // namespace spindrift::apps
