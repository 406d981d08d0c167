#include "ses/packer.hpp"

#include "ses/request_writer.hpp"
#include "wire/unified_extensions.hpp"

namespace spindrift::ses {

namespace {

// Writes the messages of one packet, the first time or again.
class PackWriter {
public:
    PackWriter(std::byte* at, const Settings& settings, Selected selected, std::uint64_t cookie)
        : start_{at},
          at_{at},
          payload_mtu_{settings.payload_mtu},
          job_{static_cast<std::uint8_t>(settings.job)},
          selected_{selected},
          cookie_{cookie} {}

    // Whether the operation's next message can join those that are here. It fits an empty packet, unless it fills the
    // payload MTU and needs both a selection and a notice.
    [[gnu::always_inline]] bool has_room_for(const Operation& operation) const {
        const bool selects = !selected_.is(operation.request.key);
        if (count_ + (selects ? 1 : 0) >= wire::kMaxPacked) return false;
        if (count_ == 0 && operation.request.verb != SPINDRIFT_WRITE_NOTIFY) return true;
        const std::size_t bytes = operation.single_packet ? operation.size : next_bytes(operation);
        return load() + (selects ? kSelectionSize : 0) + bytes <= payload_mtu_;
    }

    // The common case in few steps: takes whole writes to the selected region, as long as each is near the one before.
    // Gives the position after their descriptors.
    [[gnu::always_inline]] pds::PacketDescriptor* add_writes(SendQueue& send_queue, pds::PacketDescriptor* first) {
        const Operation* next = send_queue.unsent.front();
        if (!Initiator::is_single_packet<SPINDRIFT_WRITE>(next) || !selected_.is(next->request.key)) return first;
        const std::uint32_t size = next->size;
        // With a constant for the commonest size, the copy is one move.
        return size == 8 ? add_run(send_queue, first, 8) : add_run(send_queue, first, size);
    }

    // Once an operation has halted, its messages go out void: with `ses.ie` and no payload. That settles their packets,
    // so that no earlier copy can land, and reads no user memory. The number of messages stays the same.
    [[gnu::always_inline]] void add(const pds::PacketDescriptor& descriptor) {
        const Operation& operation = *static_cast<const Operation*>(descriptor.owner);
        const spindrift_op& request = operation.request;
        if (!selected_.is(request.key)) select(request.key);
        const std::uint32_t length = size_of(descriptor, payload_mtu_);
        const bool split = descriptor.length > payload_mtu_;
        const std::uint32_t rest = descriptor.kind == kMessageEnd ? 0 : descriptor.length - descriptor.offset - length;
        if (operation.halted()) [[unlikely]] {
            const bool part = split || descriptor.kind == kMessageEnd;
            add_header(wire::Opcode::write, address_, 0, part ? wire::Part::kEhl : 0, true);
            if (part) at_ = write(at_, wire::Part{rest});
            return;
        }
        if (is_atomic(request)) return add_atomic(operation);

        const spindrift_keyed_piece message = operation.message(descriptor.piece);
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
            add_payload(memory::view(message.buffer, descriptor.offset, length));
        }
    }

    [[gnu::always_inline]] void select(std::uint64_t key) {
        add_header(wire::Opcode::no_op, 0, 0, wire::Selection::kEhl);
        at_ = write(at_, wire::Selection{cookie_, key});
        selected_ = {key, true};
    }

    Packer::Written finish() {
        wire::set_more(last_, false);
        return {at_, user_bytes_, static_cast<std::uint16_t>(load())};
    }

    static std::uint32_t size_of(const pds::PacketDescriptor& descriptor, std::uint32_t payload_mtu) {
        return std::min(descriptor.length - descriptor.offset, payload_mtu);
    }
    Selected selected() const { return selected_; }

private:
    std::size_t load() const { return static_cast<std::size_t>(at_ - start_) + asked_; }

    static constexpr std::size_t kSelectionSize =
        wire::UnifiedRequest::kSize + wire::extension_size(wire::Selection::kEhl);
    static constexpr std::uint8_t kNoEhl = 0xff;  // the first message has none to inherit

    // What lies beyond the address field lies beyond every region too.
    static std::uint64_t address_of(std::uint64_t offset, std::uint32_t within) {
        constexpr std::uint64_t kBeyond = std::uint64_t{1} << (wire::kUnifiedAddressBits - 1);
        return std::min(offset, kBeyond) + within;
    }

    std::size_t next_bytes(const Operation& operation) const {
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
    [[gnu::always_inline]] pds::PacketDescriptor* add_run(SendQueue& send_queue, pds::PacketDescriptor* const first,
                                                          const std::uint32_t size) {
        const std::uint64_t key = selected_.key;
        const std::size_t each = wire::CompressedRequest::kSize + wire::padded(size);
        if (ehl_ != 0 || size > wire::kMaxCompressedLength || load() + each > payload_mtu_) return first;
        const std::size_t most = std::min(wire::kMaxPacked - count_, (payload_mtu_ - load()) / each);
        wire::CompressedRequest header{true, wire::Opcode::write, true, false, job_, static_cast<std::uint16_t>(size)};
        std::uint64_t address = address_;
        std::byte* at = at_;
        std::uint32_t count = 0;
        for (const Operation* next = send_queue.unsent.front();
             count < most && Initiator::is_single_packet<SPINDRIFT_WRITE>(next); ++count) {
            const Operation& operation = *std::exchange(next, next->link.next);
            const auto step = static_cast<std::int64_t>(operation.request.offset - address);
            header.address_offset = static_cast<std::int32_t>(step);
            if (operation.request.key != key || operation.size != size || step != header.address_offset) break;
            address = operation.request.offset;
            const Bytes payload = memory::view(operation.request.buffer, 0, size);
            at = wire::write_padded(write(at, header), payload);
        }
        Initiator::take_single_packets<SPINDRIFT_WRITE>(send_queue, {first, count}, size);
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

    [[gnu::always_inline]] void add_atomic(const Operation& operation) {
        const spindrift_op& request = operation.request;
        add_header(awaits_answer(request.verb) ? wire::Opcode::fetching_atomic : wire::Opcode::atomic,
                   address_of(request.offset, 0), detail::operand_bytes(request, operation.size), 0);
        at_ = detail::write_operands(at_, operation, false).end;
        user_bytes_ += operation.size;
        if (awaits_answer(request.verb)) asked_ += operation.size;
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

wire::ReturnCode take_packed_response(const pds::PacketDescriptor& descriptor, const wire::PackedResponse& response,
                                      std::uint32_t payload_mtu) {
    if (!is_success(response.return_code())) return response.return_code();
    if (descriptor.piece == Operation::kRangeCheck && response.payload.size() == kGenerationSize)
        take_generation(descriptor, load_be<std::uint32_t>(response.payload.data()));
    if (descriptor.kind != kAnswered || descriptor.length == 0) return wire::ReturnCode::ok;
    return take_data(descriptor, response.payload, PackWriter::size_of(descriptor, payload_mtu));
}

}  // namespace

Packer::Written Packer::write(std::byte* at, LocalState& state, pds::PacketDescriptor& descriptor, std::uint64_t cookie,
                              Time now) {
    Pack& pack = *packs_.acquire();
    descriptor.owner = &pack;
    pack.selected = state.selected;
    PackWriter writer{at, settings_, state.selected, cookie};

    // The two queues take turns by the packet.
    state.bulk_first = !state.bulk_first;
    const bool bulk = state.unsent.empty() || (state.bulk_first && !state.bulk.unsent.empty());
    SendQueue& queue = bulk ? state.bulk : state;
    pds::PacketDescriptor* next = pack.descriptors.data();
    for (const Operation* operation = nullptr;
         (operation = queue.unsent.front()) != nullptr && writer.has_room_for(*operation);) {
        if (operation->single_packet) {
            Initiator::take_single_packets(queue, {next, 1}, operation->size);
        } else {
            initiator_.take_packet<ReadData::in_acks>(queue, *next);
        }
        writer.add(*next);
        next = writer.add_writes(queue, next + 1);
    }
    pack.count = static_cast<std::uint8_t>(next - pack.descriptors.data());
    if (pack.count == 0) [[unlikely]] {
        pack.selected = {queue.unsent.front()->request.key, true};
        writer.select(pack.selected.key);
        state.bulk_first = !bulk;
    }
    state.selected = writer.selected();

    if (timelines_ != nullptr) [[unlikely]] {
        for (const pds::PacketDescriptor& each : pack.messages()) timelines_->sent(initiator_.index_of(each), {}, now);
    }
    counters_.local_messages_sent += pack.count;
    return writer.finish();
}

Packer::Written Packer::rewrite(std::byte* at, const pds::PacketDescriptor& descriptor, std::uint64_t cookie) {
    const Pack& pack = pack_of(descriptor);
    PackWriter writer{at, settings_, pack.selected, cookie};
    if (pack.count == 0) writer.select(pack.selected.key);
    for (const pds::PacketDescriptor& each : pack.messages()) writer.add(each);
    counters_.local_messages_sent += pack.count;
    return writer.finish();
}

void Packer::settle(const pds::PacketDescriptor& descriptor, Time now) {
    Initiator& initiator = initiator_;
    for (const pds::PacketDescriptor& each : pack_of(descriptor).messages()) initiator.settle(each, now);
    drop(descriptor);
}

// Responses come in the order of the requests, so those to our selections are found as the writer placed them.
void Packer::settle(const pds::PacketDescriptor& descriptor, const wire::Packed<wire::PackedResponse>& responses,
                    Time now) {
    Selected selected = pack_of(descriptor).selected;
    std::size_t index = 0;
    for (const pds::PacketDescriptor& each : pack_of(descriptor).messages()) {
        const std::uint64_t key = static_cast<const Operation*>(each.owner)->request.key;
        if (!std::exchange(selected, {key, true}).is(key)) ++index;
        const wire::ReturnCode code =
            index < responses.count ? take_packed_response(each, responses.messages[index++], settings_.payload_mtu)
                                    : wire::ReturnCode::undeliverable;
        initiator_.settle(each, code, now);
    }
    drop(descriptor);
}

}  // namespace spindrift::ses
