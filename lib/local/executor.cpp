#include "local/executor.hpp"

#include "local/packer.hpp"

namespace spindrift::local {
namespace {

using wire::Opcode;
using wire::PackedRequest;
using Code = wire::ReturnCode;

bool has_notice(const PackedRequest& request) {
    return request.opcode == Opcode::write && request.ehl == wire::Notice::kEhl;
}

// The work on one packet.
class Executor {
public:
    Executor(Pod& pod, Pdc& pdc, std::size_t count, Time now)
        : pod_{pod},
          pdc_{pdc},
          count_{count},
          now_{now},
          job_{static_cast<std::uint8_t>(pod.settings.job)},
          room_{pod.settings.payload_mtu + kHeaderRoom - count * wire::UnifiedResponse::kSize} {
        look_up();
    }

    // The common case in few steps: a whole write that succeeds. For any other it does nothing, and gives false.
    [[gnu::always_inline]] bool try_fast_path_write(const PackedRequest& request) const {
        // An address has 60 bits, so the sum cannot wrap.
        if (request.opcode != Opcode::write || request.ehl != 0 || request.length == 0 ||
            request.address + request.length >= fast_path_limit_ || !request.is_ordinary(job_)) {
            return false;
        }
        wire::copy_payload(memory_ + request.address, {request.payload, request.length});
        return true;
    }

    [[gnu::noinline]] void execute(std::size_t index, const PackedRequest& request) {
        Answer answer{Answer::Kind::code};
        answer.code = admit(request);
        if (answer.code == Code::ok) answer.code = apply(request, answer);
        if (request.opcode != Opcode::no_op) answer.code = conclude(request, answer.code);
        if (answer.code != Code::ok) refuse(answer);
        if (answer.code == Code::ok && answer.kind == Answer::Kind::code) return;
        if (answers_ == nullptr) {
            answers_ = pod_.answers.acquire();
            answers_->count = static_cast<std::uint8_t>(count_);
        }
        answers_->present = static_cast<std::uint16_t>(answers_->present | 1U << index);
        answers_->entries[index] = answer;
    }

    Answers* answers() const { return answers_; }

private:
    // Every packet looks its region up afresh, by the whole key, which is what makes a revoke final.
    void look_up() {
        const std::uint64_t key = pdc_.in.selected;
        region_ = ses::is_deferred_key(key) ? nullptr : pod_.regions.find(key);
        const bool plain =
            region_ != nullptr && (region_->rights & SPINDRIFT_REMOTE_WRITE) != 0 && region_->write_counter == 0;
        memory_ = plain ? region_->memory.data() : nullptr;
        fast_path_limit_ = plain ? region_->memory.size() + 1 : 0;
    }

    Code admit(const PackedRequest& request) const {
        if (request.version() != 0) return Code::unsupported_op;
        if (request.job_id() != job_) return Code::bad_job_id;
        return request.initiator_error() ? Code::initiator_error : Code::ok;
    }

    static std::uint32_t rest_of(const PackedRequest& request) {
        return request.ehl == wire::Part::kEhl ? wire::Part::at(request.extension().data()).rest : 0;
    }

    // A scattered write notifies with an empty one, which states the length of the whole and is no part of it.
    static bool is_part(const PackedRequest& request) {
        return request.ehl == wire::Part::kEhl ||
               (has_notice(request) && request.length != 0 &&
                wire::Notice::at(request.extension().data()).whole_length != request.length);
    }

    // Each part checks the range up to the end of the whole, so that no part of a bad operation touches a byte.
    Code check(const PackedRequest& request, std::uint64_t length, unsigned rights) const {
        if (region_ == nullptr) return Code::bad_key;
        if (request.ehl != 0 && is_part(request) &&
            pdc_.in.parts_generation.value_or(region_->generation) != region_->generation) {
            return Code::bad_key;
        }
        if ((region_->rights & rights) != rights) return Code::op_violation;
        return region_->spans(request.address, length + rest_of(request)) ? Code::ok : Code::bad_address;
    }

    Code apply(const PackedRequest& request, Answer& answer) {
        switch (request.opcode) {
            case Opcode::no_op: return select(request);
            case Opcode::write: return tell_generation(request, write(request), answer);
            case Opcode::read: return tell_generation(request, read(request, answer), answer);
            default: return update(request, answer);
        }
    }

    Code select(const PackedRequest& request) {
        if (request.ehl != wire::Selection::kEhl) return Code::ok;
        pdc_.in.selected = wire::Selection::at(request.extension().data()).key;
        look_up();
        return Code::ok;
    }

    // An extension: the answer to an empty write or read gives the generation of its region.
    Code tell_generation(const PackedRequest& request, Code code, Answer& answer) {
        if (code != Code::ok || request.length != 0 || request.ehl != 0) return code;
        if (!take_room(kGenerationSize)) return Code::unsupported_size;
        answer = {Answer::Kind::element, Code::ok, kGenerationSize, region_->generation};
        return Code::ok;
    }

    Code write(const PackedRequest& request) const {
        if (const Code code = check(request, request.length, SPINDRIFT_REMOTE_WRITE); code != Code::ok) return code;
        if (has_notice(request)) {
            const std::uint32_t whole_length = wire::Notice::at(request.extension().data()).whole_length;
            if (request.length != 0 && whole_length > request.address + request.length) return Code::bad_address;
            if (!pdc_.name) pdc_.name = pod_.host.introduce(pdc_.peer);
            if (!pdc_.name || !pod_.completions.has_notification_room()) return Code::no_match;
        }
        wire::copy_payload(region_->memory.data() + request.address, {request.payload, request.length});
        return Code::ok;
    }

    bool take_room(std::size_t bytes) {
        if (wire::padded(bytes) > room_) return false;
        room_ -= wire::padded(bytes);
        return true;
    }

    Code read(const PackedRequest& request, Answer& answer) {
        if (const Code code = check(request, request.length, SPINDRIFT_REMOTE_READ); code != Code::ok) return code;
        if (!take_room(request.length)) return Code::unsupported_size;
        answer = {Answer::Kind::read, Code::ok, request.length, request.address,
                  ses::with_generation(region_->key, region_->generation)};
        return Code::ok;
    }

    Code update(const PackedRequest& request, Answer& answer) {
        const wire::AtomicOpcode opcode = request.atomic().opcode();
        const wire::Datatype datatype = request.atomic().datatype();
        const std::uint32_t size = ses::size_of(datatype);
        const bool swaps = wire::has_two_operands(opcode);
        const bool fetches = request.opcode == Opcode::fetching_atomic;
        if (size == 0) return Code::atomic_unsupported_datatype;
        if (!ses::is_served(opcode, datatype)) return Code::atomic_unsupported_op;
        if (request.length != (swaps ? wire::CompareSwap::kSize : size)) return Code::atomic_unsupported_size;
        if (const Code code = check(request, size, SPINDRIFT_REMOTE_READ | SPINDRIFT_REMOTE_WRITE); code != Code::ok)
            return code;
        std::byte* const element = region_->memory.data() + request.address;
        if ((reinterpret_cast<std::uintptr_t>(element) & (size - 1)) != 0) return Code::atomic_unaligned;
        if (fetches && !take_room(size)) return Code::unsupported_size;

        const wire::CompareSwapView operands{request.payload};
        const std::uint64_t old =
            swaps ? ses::apply_atomic(opcode, datatype, element, operands.swap(), operands.compare())
                  : ses::apply_atomic(opcode, datatype, element, ses::load_element({request.payload, size}), 0);
        if (fetches) answer = {Answer::Kind::element, Code::ok, static_cast<std::uint16_t>(size), old};
        return Code::ok;
    }

    // An operation is counted and notified with its last part, and only if none of the others failed or was void.
    Code conclude(const PackedRequest& request, Code code) {
        if (is_part(request)) {
            Incoming& in = pdc_.in;
            if (code == Code::ok || in.earlier_parts != Code::ok) code = in.earlier_parts;
            const bool goes_on = rest_of(request) != 0;
            in.earlier_parts = goes_on ? code : Code::ok;
            in.parts_generation = goes_on && code == Code::ok ? std::optional{region_->generation} : std::nullopt;
        }
        if (code != Code::ok || rest_of(request) != 0) return code;
        pod_.completions.count(request.opcode == Opcode::read ? region_->read_counter : region_->write_counter, true);
        if (has_notice(request)) {
            const wire::Notice notice = wire::Notice::at(request.extension().data());
            const std::uint64_t offset =
                request.address - (request.length != 0 ? notice.whole_length - request.length : 0);
            const std::uint64_t length = std::min<std::uint64_t>(notice.whole_length, region_->memory.size() - offset);
            pod_.completions.notify({.context = region_->key,
                                     .value = notice.value,
                                     .offset = offset,
                                     .length = static_cast<std::uint32_t>(length),
                                     .peer = *pdc_.name,
                                     .verb = SPINDRIFT_NOTIFICATION,
                                     .queue = notice.target_queue,
                                     .peer_queue = notice.source_queue});
        }
        return Code::ok;
    }

    void refuse(Answer& answer) {
        answer.kind = Answer::Kind::code;
        answer.length = 0;
        if (answer.code != Code::initiator_error && answer.code != Code::no_match) ++pod_.counters.requests_refused;
        if (answer.code != Code::bad_key) return;
        pdc_.in.throttled = true;
        // A guess costs a selection, so a packet of operations on a revoked region counts as one.
        if (std::exchange(bad_key_, pdc_.in.selected) != pdc_.in.selected) pod_.host.note_bad_key(pdc_.peer.ip, now_);
    }

    Pod& pod_;
    Pdc& pdc_;
    const std::size_t count_;
    const Time now_;
    const std::uint8_t job_;
    std::size_t room_;  // for data in the responses
    const ses::Region* region_ = nullptr;
    std::byte* memory_ = nullptr;
    std::uint64_t fast_path_limit_ = 0;  // one more than the size of a region that takes fast-path writes
    std::optional<std::uint64_t> bad_key_;
    Answers* answers_ = nullptr;
};

}  // namespace

Answers* execute(Pod& pod, Pdc& pdc, const Requests& requests, Time now) {
    Executor executor{pod, pdc, requests.count, now};
    for (const PackedRequest& request : requests) {
        if (!executor.try_fast_path_write(request))
            executor.execute(static_cast<std::size_t>(&request - requests.begin()), request);
    }
    return executor.answers();
}

Responses write_responses(const Pod& pod, const Answers& answers, std::byte* at) {
    using enum wire::ResponseOpcode;
    std::uint32_t user_bytes = 0;
    for (std::size_t index = 0; index < answers.count; ++index) {
        const bool more = index + 1 < answers.count;
        if ((answers.present >> index & 1) == 0) {
            at = write(at, wire::UnifiedResponse{more});
            continue;
        }
        const Answer& answer = answers.entries[index];
        const ses::Region* region = answer.kind == Answer::Kind::read ? pod.regions.find(answer.key) : nullptr;
        const bool revoked = answer.kind == Answer::Kind::read &&
                             (region == nullptr || !region->still_gives(answer.value, answer.length));
        if (answer.kind == Answer::Kind::code || revoked) {
            at = write(at, wire::UnifiedResponse{more, response, revoked ? Code::bad_key : answer.code});
            continue;
        }
        at = write(at, wire::UnifiedResponse{more, with_data, Code::ok, 0, answer.length});
        if (region != nullptr) {
            at = wire::write_padded(at, region->memory.subspan(answer.value, answer.length));
        } else {
            ses::store_element({at, answer.length}, answer.value);
            at += answer.length;
        }
        user_bytes += answer.length;
    }
    return {at, user_bytes};
}

}  // namespace spindrift::local
