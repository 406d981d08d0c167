#pragma once

#include "local/pdc.hpp"
#include "ses/request_writer.hpp"
#include "wire/unified_extensions.hpp"

namespace spindrift::local {

// Beside one payload MTU, a frame has this much room for the headers of its messages.
inline constexpr std::size_t kHeaderRoom = wire::RequestCredit::kSize + wire::StandardRequest::kSize;

inline constexpr std::uint16_t kGenerationSize = 4;  // in the answer to an empty write or read

// Writes the messages of one packet, the first time or again.
class Packer {
public:
    Packer(std::byte* at, const ses::Settings& settings, Selected selected, std::uint64_t cookie)
        : start_{at},
          at_{at},
          payload_mtu_{settings.payload_mtu},
          job_{static_cast<std::uint8_t>(settings.job)},
          selected_{selected},
          cookie_{cookie} {}

    // Whether the operation's next message can join those that are here. It fits an empty packet, unless it fills the
    // payload MTU and needs both a selection and a notice.
    [[gnu::always_inline]] bool has_room_for(const ses::Operation& operation) const {
        const bool selects = !selected_.is(operation.request.key);
        if (count_ + (selects ? 1 : 0) >= wire::kMaxPacked) return false;
        if (count_ == 0 && operation.request.verb != SPINDRIFT_WRITE_NOTIFY) return true;
        const std::size_t bytes = operation.single_packet ? operation.size : next_bytes(operation);
        return load() + (selects ? kSelectionSize : 0) + bytes <= payload_mtu_;
    }

    // The common case in few steps: takes whole writes to the selected region, as long as each is near the one before.
    // Gives the position after their descriptors.
    [[gnu::always_inline]] pds::PacketDescriptor* add_fast_path_writes(ses::SendQueue& send_queue,
                                                                       pds::PacketDescriptor* first) {
        if (!ses::Initiator::has_fast_path_write(send_queue) || !selected_.is(send_queue.unsent.front()->request.key))
            return first;
        const std::uint32_t size = send_queue.unsent.front()->size;
        // With a constant for the commonest size, the copy is one move.
        return size == 8 ? add_run(send_queue, first, 8) : add_run(send_queue, first, size);
    }

    // Once an operation has halted, its messages go out void: with `ses.ie` and no payload. That settles their packets,
    // so that no earlier copy can land, and reads no user memory. The number of messages stays the same.
    [[gnu::always_inline]] void add(const pds::PacketDescriptor& descriptor) {
        const ses::Operation& operation = *static_cast<const ses::Operation*>(descriptor.owner);
        const spindrift_op& request = operation.request;
        if (!selected_.is(request.key)) select(request.key);
        const std::uint32_t length = size_of(descriptor, payload_mtu_);
        const bool split = descriptor.length > payload_mtu_;
        const std::uint32_t rest =
            descriptor.kind == ses::kMessageEnd ? 0 : descriptor.length - descriptor.offset - length;
        if (operation.halted()) [[unlikely]] {
            const bool part = split || descriptor.kind == ses::kMessageEnd;
            add_header(wire::Opcode::write, address_, 0, part ? wire::Part::kEhl : 0, true);
            if (part) at_ = write(at_, wire::Part{rest});
            return;
        }
        if (ses::is_atomic(request)) return add_atomic(operation);

        const spindrift_piece message = operation.message(descriptor.piece);
        const bool notifies = rest == 0 && operation.notifies_with(descriptor.piece);
        add_header(operation.is_read() ? wire::Opcode::read : wire::Opcode::write,
                   address_of(message.offset, descriptor.offset), length,
                   notifies ? wire::Notice::kEhl : (split ? wire::Part::kEhl : 0));
        if (notifies) {
            at_ = write(at_, wire::Notice{operation.size, request.value, request.queue, request.peer_queue});
        } else if (split) {
            at_ = write(at_, wire::Part{rest});
        }
        if (operation.is_read()) {
            asked_ += wire::padded(length);
        } else if (length != 0) {
            add_payload({static_cast<const std::byte*>(message.buffer) + descriptor.offset, length});
        }
    }

    [[gnu::always_inline]] void select(std::uint64_t key) {
        add_header(wire::Opcode::no_op, 0, 0, wire::Selection::kEhl);
        at_ = write(at_, wire::Selection{cookie_, key});
        selected_ = {key, true};
    }

    // Gives the end of the messages.
    std::byte* finish() {
        wire::set_more(last_, false);
        return at_;
    }

    static std::uint32_t size_of(const pds::PacketDescriptor& descriptor, std::uint32_t payload_mtu) {
        return std::min(descriptor.length - descriptor.offset, payload_mtu);
    }
    // No less than the requests take, nor than their responses will.
    std::size_t load() const { return static_cast<std::size_t>(at_ - start_) + asked_; }
    std::uint32_t user_bytes() const { return user_bytes_; }
    Selected selected() const { return selected_; }

private:
    static constexpr std::size_t kSelectionSize =
        wire::UnifiedRequest::kSize + wire::extension_size(wire::Selection::kEhl);
    static constexpr std::uint8_t kNoEhl = 0xff;  // the first message has none to inherit

    // What lies beyond the address field lies beyond every region too.
    static std::uint64_t address_of(std::uint64_t offset, std::uint32_t within) {
        constexpr std::uint64_t kBeyond = std::uint64_t{1} << (wire::kUnifiedAddressBits - 1);
        return std::min(offset, kBeyond) + within;
    }

    std::size_t next_bytes(const ses::Operation& operation) const {
        if (operation.halted()) return 0;
        return std::min<std::size_t>(operation.message(operation.piece).length - operation.offset, payload_mtu_);
    }

    [[gnu::always_inline]] void add_header(wire::Opcode opcode, std::uint64_t address, std::uint32_t length,
                                           std::uint8_t ehl, bool voided = false) {
        const auto step = static_cast<std::int64_t>(address - address_);
        const auto short_length = static_cast<std::uint16_t>(length);
        last_ = at_;
        if (ehl == ehl_ && length <= wire::kMaxCompressedLength && step == static_cast<std::int32_t>(step)) [[likely]] {
            at_ = write(at_, wire::CompressedRequest{true, opcode, true, voided, job_, short_length,
                                                     static_cast<std::int32_t>(step)});
        } else {
            at_ = write(at_, wire::UnifiedRequest{true, opcode, true, voided, job_, short_length, ehl, address});
        }
        address_ = address;
        ehl_ = ehl;
        ++count_;
    }

    // It works on copies, since a store to the frame may alias any member.
    [[gnu::always_inline]] pds::PacketDescriptor* add_run(ses::SendQueue& send_queue,
                                                          pds::PacketDescriptor* const first,
                                                          const std::uint32_t size) {
        const std::uint64_t key = selected_.key;
        const std::size_t each = wire::CompressedRequest::kSize + wire::padded(size);
        if (ehl_ != 0 || size > wire::kMaxCompressedLength || load() + each > payload_mtu_) return first;
        const std::size_t most = std::min(wire::kMaxPacked - count_, (payload_mtu_ - load()) / each);
        wire::CompressedRequest header{true, wire::Opcode::write, true, false, job_, static_cast<std::uint16_t>(size)};
        std::uint64_t address = address_;
        std::byte* at = at_;
        std::uint32_t count = 0;
        for (const ses::Operation* next = send_queue.unsent.front();
             count < most && ses::Initiator::is_fast_path_write(next); ++count) {
            const ses::Operation& operation = *std::exchange(next, next->link.next);
            const auto step = static_cast<std::int64_t>(operation.request.offset - address);
            header.address_offset = static_cast<std::int32_t>(step);
            if (operation.request.key != key || operation.size != size || step != header.address_offset) break;
            address = operation.request.offset;
            const Bytes payload{static_cast<const std::byte*>(operation.request.buffer), size};
            at = wire::write_padded(write(at, header), payload);
        }
        ses::Initiator::take_fast_path_writes(send_queue, {first, count}, size);
        if (count != 0) last_ = at - each;
        at_ = at;
        address_ = address;
        count_ += count;
        user_bytes_ += count * size;
        return first + count;
    }

    [[gnu::always_inline]] void add_payload(Bytes payload) {
        at_ = wire::write_padded(at_, payload);
        user_bytes_ += static_cast<std::uint32_t>(payload.size());
    }

    [[gnu::always_inline]] void add_atomic(const ses::Operation& operation) {
        const spindrift_op& request = operation.request;
        const bool swaps = request.atomic == SPINDRIFT_COMPARE_SWAP;
        add_header(operation.awaits_answer() ? wire::Opcode::fetching_atomic : wire::Opcode::atomic,
                   address_of(request.offset, 0), swaps ? std::uint32_t{wire::CompareSwap::kSize} : operation.size, 0);
        at_ = ses::detail::write_operands(at_, operation).end;
        user_bytes_ += operation.size;
        if (operation.awaits_answer()) asked_ += operation.size;
    }

    std::byte* const start_;
    std::byte* at_;
    std::byte* last_ = nullptr;
    const std::uint32_t payload_mtu_;
    const std::uint8_t job_;
    std::uint8_t ehl_ = kNoEhl;
    std::uint32_t user_bytes_ = 0;
    std::size_t count_ = 0;
    std::size_t asked_ = 0;
    std::uint64_t address_ = 0;
    Selected selected_;
    const std::uint64_t cookie_;
};

}  // namespace spindrift::local
