#include "elements.hpp"
#include "transfers.hpp"

namespace spindrift::libfabric {
namespace {

using std::size_t;
using std::uint64_t;

enum class Family { plain, fetch, compare };

constexpr size_t kLargestOperands = kLargestTransfer / 2;  // as many compare values may follow them

// An operation with its verb, function and type, on one element; nothing if Spindrift has no equal.
std::optional<spindrift_op> translate(Family family, fi_datatype datatype, fi_op operation) {
    const std::optional<Element> element = element_of(datatype);
    const std::optional<spindrift_atomic> function = element ? function_of(operation, *element) : std::nullopt;
    const bool compares = operation >= FI_CSWAP && operation <= FI_MSWAP;
    if (!function || compares != (family == Family::compare)) return std::nullopt;
    if (operation == FI_ATOMIC_READ && family != Family::fetch) return std::nullopt;
    return spindrift_op{
        .verb = static_cast<std::uint8_t>(family == Family::plain ? SPINDRIFT_ATOMIC : SPINDRIFT_FETCH_ATOMIC),
        .atomic = static_cast<std::uint8_t>(*function),
        .type = static_cast<std::uint8_t>(element->type),
        .length = element->size};
}

// An atomic call, as the calls differ in how much of it they name.
struct Update {
    fi_addr_t address;
    fi_datatype type;
    fi_op operation;
    void* context;
    std::span<const fi_rma_ioc> targets;
    std::span<const fi_ioc> operands;
    std::span<const fi_ioc> results;
    std::span<const fi_ioc> compares;
};

// What the program lends, in bytes.
struct Memory {
    Pieces operands;
    Pieces results;
    Pieces compares;

    // Lays out a stretch as Spindrift takes it. `compared` is empty unless the function compares.
    void fill(spindrift_atomic function, size_t offset, std::span<std::byte> values,
              std::span<std::byte> compared) const {
        if (function == SPINDRIFT_LOAD) std::ranges::fill(values, std::byte{});  // it has no operands
        operands.copy_out(offset, values);
        compares.copy_out(offset, compared);
        if (function != SPINDRIFT_MASKED_SWAP) return;
        // Libfabric's (value & mask) | (target & ~mask), as UET's (target & compare) ^ value.
        for (size_t i = 0; i < values.size(); ++i) values[i] &= std::exchange(compared[i], ~compared[i]);
    }
};

void carry_in_operation(spindrift_op& op, Family family, const Memory& memory) {
    const auto function = static_cast<spindrift_atomic>(op.atomic);
    memory.fill(function, 0, low_bytes(op.value, op.length),
                low_bytes(op.compare, family == Family::compare ? op.length : 0));
    op.buffer = memory.results.start();
}

void carry_in_buffers(Parts& parts, Family family, const Memory& memory, Request& request) {
    const size_t copies = family == Family::compare ? 2 : 1;
    const bool is_lent = family == Family::plain && memory.operands.is_whole() && (request.flags & FI_INJECT) == 0;
    if (!is_lent) request.staging = std::make_unique<Staging>(copies * parts.length(), memory.results);
    size_t done = 0;
    for (spindrift_op& part : parts.all()) {
        std::byte* const bytes = is_lent ? memory.operands.start() + done : request.staging->bytes() + copies * done;
        part.flags = SPINDRIFT_VECTOR;
        part.buffer = bytes;
        if (!is_lent) {
            memory.fill(static_cast<spindrift_atomic>(part.atomic), done, {bytes, part.length},
                        {bytes + part.length, (copies - 1) * part.length});
            request.staging->expect({bytes, part.length});
        }
        done += part.length;
    }
}

void turn_into_reads(Parts& parts, const Memory& memory, Request& request) {
    std::byte* bytes = stage_destination(memory.results, parts.length(), request.staging);
    for (spindrift_op& part : parts.all()) {
        part = {.verb = SPINDRIFT_READ, .buffer = bytes, .length = part.length, .key = part.key, .offset = part.offset};
        bytes += part.length;
    }
}

ssize_t update(Endpoint& endpoint, Family family, uint64_t flags, const Update& wanted) {
    const std::optional<spindrift_op> pattern = translate(family, wanted.type, wanted.operation);
    if (!pattern) return -FI_EOPNOTSUPP;
    if ((flags & FI_REMOTE_CQ_DATA) != 0) return -FI_EBADFLAGS;
    const size_t size = pattern->length;
    const bool only_reads = wanted.operation == FI_ATOMIC_READ;
    const Memory memory{
        only_reads ? Pieces{} : Pieces{wanted.operands, size}, {wanted.results, size}, {wanted.compares, size}};
    const size_t length = (only_reads ? memory.results : memory.operands).size();
    if (length > kLargestOperands) return -FI_EMSGSIZE;

    std::array<fi_rma_iov, kMostPieces> targets{};
    std::ranges::transform(wanted.targets, targets.begin(), [&](const fi_rma_ioc& target) {
        return fi_rma_iov{target.addr, std::min(target.count, length) * size, target.key};
    });
    Parts parts{*pattern, length, {targets.data(), wanted.targets.size()}};
    if (parts.length() == 0 || (parts.length() < length && !only_reads) ||
        (family != Family::plain && memory.results.size() < length) ||
        (family == Family::compare && memory.compares.size() < length)) {
        throw Failure{FI_EINVAL, "an atomic needs an element or more, and as many in each of its vectors"};
    }

    Request request{FI_ATOMIC | (family == Family::plain ? FI_WRITE : FI_READ), wanted.address, flags, wanted.context};
    const bool is_narrow = size <= sizeof(uint64_t);
    if (only_reads && is_narrow && !endpoint.orders_atomic_reads()) {
        // A packet holds whole elements of this size, is read between two atomics, and needs no right to write.
        turn_into_reads(parts, memory, request);
    } else if (is_narrow && parts.length() == size) {
        carry_in_operation(parts.all().front(), family, memory);
    } else {
        carry_in_buffers(parts, family, memory, request);
    }
    return endpoint.transmit(parts.all(), request);
}

// For the calls that name one place at the target, which is as long as their vectors.
ssize_t update_at(Endpoint& endpoint, Family family, uint64_t flags, uint64_t offset, uint64_t key, Update wanted) {
    const fi_rma_ioc target{offset, SIZE_MAX, key};
    wanted.targets = {&target, 1};
    return update(endpoint, family, flags, wanted);
}

ssize_t update_described(Endpoint& endpoint, Family family, const fi_msg_atomic* described,
                         std::span<const fi_ioc> results, std::span<const fi_ioc> compares, uint64_t flags) {
    const fi_msg_atomic& message = required(described);
    return update(
        endpoint, family, flags,
        {message.addr, message.datatype, message.op, message.context, vector_of(message.rma_iov, message.rma_iov_count),
         vector_of(message.msg_iov, message.op == FI_ATOMIC_READ ? 0 : message.iov_count), results, compares});
}

ssize_t write_vector(Endpoint& endpoint, const fi_ioc* operands, void** /*desc*/, size_t pieces, fi_addr_t to,
                     uint64_t offset, uint64_t key, fi_datatype type, fi_op operation, void* context) {
    return update_at(endpoint, Family::plain, endpoint.transmit_flags(), offset, key,
                     {to, type, operation, context, {}, vector_of(operands, pieces)});
}

ssize_t write_plain(Endpoint& endpoint, const void* operand, size_t count, void* /*desc*/, fi_addr_t to,
                    uint64_t offset, uint64_t key, fi_datatype type, fi_op operation, void* context) {
    const fi_ioc operands{const_cast<void*>(operand), count};
    return write_vector(endpoint, &operands, nullptr, 1, to, offset, key, type, operation, context);
}

ssize_t write_described(Endpoint& endpoint, const fi_msg_atomic* message, uint64_t flags) {
    return update_described(endpoint, Family::plain, message, {}, {}, flags);
}

ssize_t inject(Endpoint& endpoint, const void* operand, size_t count, fi_addr_t to, uint64_t offset, uint64_t key,
               fi_datatype type, fi_op operation) {
    const fi_ioc operands{const_cast<void*>(operand), count};
    return update_at(endpoint, Family::plain, kInjected, offset, key,
                     {to, type, operation, nullptr, {}, {&operands, 1}});
}

ssize_t fetch_vector(Endpoint& endpoint, const fi_ioc* operands, void** /*desc*/, size_t pieces, fi_ioc* results,
                     void** /*desc*/, size_t result_pieces, fi_addr_t to, uint64_t offset, uint64_t key,
                     fi_datatype type, fi_op operation, void* context) {
    return update_at(endpoint, Family::fetch, endpoint.transmit_flags(), offset, key,
                     {to,
                      type,
                      operation,
                      context,
                      {},
                      vector_of(operands, operation == FI_ATOMIC_READ ? 0 : pieces),
                      vector_of(results, result_pieces)});
}

ssize_t fetch(Endpoint& endpoint, const void* operand, size_t count, void* /*desc*/, void* result, void* /*desc*/,
              fi_addr_t to, uint64_t offset, uint64_t key, fi_datatype type, fi_op operation, void* context) {
    const fi_ioc operands{const_cast<void*>(operand), count};
    fi_ioc results{result, count};
    return fetch_vector(endpoint, &operands, nullptr, 1, &results, nullptr, 1, to, offset, key, type, operation,
                        context);
}

ssize_t fetch_described(Endpoint& endpoint, const fi_msg_atomic* message, fi_ioc* results, void** /*desc*/,
                        size_t result_pieces, uint64_t flags) {
    return update_described(endpoint, Family::fetch, message, vector_of(results, result_pieces), {}, flags);
}

ssize_t compare_vector(Endpoint& endpoint, const fi_ioc* operands, void** /*desc*/, size_t pieces,
                       const fi_ioc* expected, void** /*desc*/, size_t expected_pieces, fi_ioc* results,
                       void** /*desc*/, size_t result_pieces, fi_addr_t to, uint64_t offset, uint64_t key,
                       fi_datatype type, fi_op operation, void* context) {
    return update_at(endpoint, Family::compare, endpoint.transmit_flags(), offset, key,
                     {to,
                      type,
                      operation,
                      context,
                      {},
                      vector_of(operands, pieces),
                      vector_of(results, result_pieces),
                      vector_of(expected, expected_pieces)});
}

ssize_t compare(Endpoint& endpoint, const void* operand, size_t count, void* /*desc*/, const void* expected,
                void* /*desc*/, void* result, void* /*desc*/, fi_addr_t to, uint64_t offset, uint64_t key,
                fi_datatype type, fi_op operation, void* context) {
    const fi_ioc operands{const_cast<void*>(operand), count};
    const fi_ioc compares{const_cast<void*>(expected), count};
    fi_ioc results{result, count};
    return compare_vector(endpoint, &operands, nullptr, 1, &compares, nullptr, 1, &results, nullptr, 1, to, offset, key,
                          type, operation, context);
}

ssize_t compare_described(Endpoint& endpoint, const fi_msg_atomic* message, const fi_ioc* expected, void** /*desc*/,
                          size_t expected_pieces, fi_ioc* results, void** /*desc*/, size_t result_pieces,
                          uint64_t flags) {
    return update_described(endpoint, Family::compare, message, vector_of(results, result_pieces),
                            vector_of(expected, expected_pieces), flags);
}

template <Family family>
int is_valid(Endpoint& /*endpoint*/, fi_datatype type, fi_op operation, size_t* count) {
    const std::optional<spindrift_op> op = translate(family, type, operation);
    if (!op) return -FI_EOPNOTSUPP;
    required(count) = kLargestOperands / op->length;
    return 0;
}

}  // namespace

int query_atomic(Domain& /*domain*/, fi_datatype type, fi_op operation, fi_atomic_attr* attributes, uint64_t flags) {
    if (flags == FI_TAGGED) return -FI_EOPNOTSUPP;
    if (flags != 0 && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC) return -FI_EBADFLAGS;
    const Family returning = flags == FI_FETCH_ATOMIC ? Family::fetch : Family::compare;
    const std::optional<spindrift_op> op = translate(flags == 0 ? Family::plain : returning, type, operation);
    if (!op) return -FI_EOPNOTSUPP;
    required(attributes) = {.count = kLargestOperands / op->length, .size = op->length};
    return 0;
}

fi_ops_atomic atomic_calls{.size = sizeof atomic_calls,
                           .write = entry<write_plain>,
                           .writev = entry<write_vector>,
                           .writemsg = entry<write_described>,
                           .inject = entry<inject>,
                           .readwrite = entry<fetch>,
                           .readwritev = entry<fetch_vector>,
                           .readwritemsg = entry<fetch_described>,
                           .compwrite = entry<compare>,
                           .compwritev = entry<compare_vector>,
                           .compwritemsg = entry<compare_described>,
                           .writevalid = entry<is_valid<Family::plain>>,
                           .readwritevalid = entry<is_valid<Family::fetch>>,
                           .compwritevalid = entry<is_valid<Family::compare>>};

}  // namespace spindrift::libfabric
