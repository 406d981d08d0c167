// Each call updates one element, as Spindrift's atomics do.
#include <cstring>

#include "limits.hpp"
#include "transfers.hpp"

namespace spindrift::libfabric {
namespace {

using std::size_t;
using std::uint64_t;

template <typename Piece>
Piece sole(const Piece* pieces, std::size_t count) {
    if (count > 1) throw Failure{FI_EMSGSIZE, "an atomic updates one element, and this has {} pieces", count};
    return count == 1 ? required(pieces) : Piece{};
}

enum class Family { plain, fetch, compare };

std::optional<spindrift_type> type_of(fi_datatype type) {
    switch (type) {
        case FI_INT32: return SPINDRIFT_INT32;
        case FI_UINT32: return SPINDRIFT_UINT32;
        case FI_INT64: return SPINDRIFT_INT64;
        case FI_UINT64: return SPINDRIFT_UINT64;
        case FI_FLOAT: return SPINDRIFT_FLOAT;
        case FI_DOUBLE: return SPINDRIFT_DOUBLE;
        default: return std::nullopt;
    }
}

// An operation with its verb, function, type and length; nothing if Spindrift has no equal.
std::optional<spindrift_op> translate(Family family, fi_datatype datatype, fi_op operation) {
    const std::optional<spindrift_type> type = type_of(datatype);
    if (!type || (family == Family::compare) != (operation == FI_CSWAP)) return std::nullopt;
    const bool is_narrow = datatype == FI_INT32 || datatype == FI_UINT32 || datatype == FI_FLOAT;
    const bool is_integer = datatype != FI_FLOAT && datatype != FI_DOUBLE;
    spindrift_op op{
        .verb = static_cast<std::uint8_t>(family == Family::plain ? SPINDRIFT_ATOMIC : SPINDRIFT_FETCH_ATOMIC),
        .type = static_cast<std::uint8_t>(*type),
        .length = is_narrow ? sizeof(std::uint32_t) : sizeof(uint64_t)};
    const auto as = [&](spindrift_atomic function, bool exists = true) {
        op.atomic = function;
        return exists ? std::optional{op} : std::nullopt;
    };
    switch (operation) {
        case FI_SUM: return as(SPINDRIFT_ADD);
        case FI_MIN: return as(SPINDRIFT_MIN);
        case FI_MAX: return as(SPINDRIFT_MAX);
        case FI_BAND: return as(SPINDRIFT_AND, is_integer);
        case FI_BOR: return as(SPINDRIFT_OR, is_integer);
        case FI_BXOR: return as(SPINDRIFT_XOR, is_integer);
        case FI_CSWAP: return as(SPINDRIFT_COMPARE_SWAP, is_integer);
        case FI_ATOMIC_WRITE: op.type = is_narrow ? SPINDRIFT_UINT32 : SPINDRIFT_UINT64; return as(SPINDRIFT_SWAP);
        case FI_ATOMIC_READ:
            // One packet is read between two atomics, and needs no right to write.
            if (family != Family::fetch) return std::nullopt;
            return spindrift_op{.verb = SPINDRIFT_READ, .length = op.length};
        default: return std::nullopt;
    }
}

uint64_t bits_at(const void* element, size_t size) {
    const char& first = required(static_cast<const char*>(element));
    std::uint32_t narrow = 0;
    uint64_t wide = 0;
    std::memcpy(size == sizeof narrow ? static_cast<void*>(&narrow) : &wide, &first, size);
    return narrow | wide;
}

struct Update {
    fi_addr_t address;
    uint64_t offset;
    uint64_t key;
    fi_datatype type;
    fi_op operation;
    void* context;
    size_t count;
    const void* operand;
    void* result = nullptr;
    const void* compare = nullptr;
};

ssize_t update(Endpoint& endpoint, Family family, uint64_t flags, const Update& wanted) {
    std::optional<spindrift_op> op = translate(family, wanted.type, wanted.operation);
    if (!op) return -FI_EOPNOTSUPP;
    if (wanted.count != 1) return wanted.count == 0 ? -FI_EINVAL : -FI_EMSGSIZE;
    if ((flags & FI_REMOTE_CQ_DATA) != 0) return -FI_EBADFLAGS;
    op->key = flip_key(wanted.key);
    op->offset = wanted.offset;
    if (op->verb != SPINDRIFT_READ) op->value = bits_at(wanted.operand, op->length);
    if (family == Family::compare) op->compare = bits_at(wanted.compare, op->length);
    if (family != Family::plain) op->buffer = &required(static_cast<char*>(wanted.result));
    const uint64_t kind = FI_ATOMIC | (family == Family::plain ? FI_WRITE : FI_READ);
    Request request{kind, wanted.address, flags, wanted.context};
    return endpoint.transmit({&*op, 1}, request);
}

ssize_t update_described(Endpoint& endpoint, Family family, const fi_msg_atomic* described, void* result,
                         const void* compare, uint64_t flags) {
    const fi_msg_atomic& message = required(described);
    const fi_rma_ioc target = sole(message.rma_iov, message.rma_iov_count);
    const fi_ioc operand =
        message.op == FI_ATOMIC_READ ? fi_ioc{nullptr, target.count} : sole(message.msg_iov, message.iov_count);
    return update(endpoint, family, flags,
                  {message.addr, target.addr, target.key, message.datatype, message.op, message.context, operand.count,
                   operand.addr, result, compare});
}

ssize_t write_plain(Endpoint& endpoint, const void* operand, size_t count, void* /*desc*/, fi_addr_t to,
                    uint64_t offset, uint64_t key, fi_datatype type, fi_op operation, void* context) {
    return update(endpoint, Family::plain, endpoint.transmit_flags(),
                  {to, offset, key, type, operation, context, count, operand});
}

ssize_t write_vector(Endpoint& endpoint, const fi_ioc* operands, void** /*desc*/, size_t pieces, fi_addr_t to,
                     uint64_t offset, uint64_t key, fi_datatype type, fi_op operation, void* context) {
    const fi_ioc operand = sole(operands, pieces);
    return write_plain(endpoint, operand.addr, operand.count, nullptr, to, offset, key, type, operation, context);
}

ssize_t write_described(Endpoint& endpoint, const fi_msg_atomic* message, uint64_t flags) {
    return update_described(endpoint, Family::plain, message, nullptr, nullptr, flags);
}

ssize_t inject(Endpoint& endpoint, const void* operand, size_t count, fi_addr_t to, uint64_t offset, uint64_t key,
               fi_datatype type, fi_op operation) {
    return update(endpoint, Family::plain, kInjected, {to, offset, key, type, operation, nullptr, count, operand});
}

ssize_t fetch(Endpoint& endpoint, const void* operand, size_t count, void* /*desc*/, void* result, void* /*desc*/,
              fi_addr_t to, uint64_t offset, uint64_t key, fi_datatype type, fi_op operation, void* context) {
    return update(endpoint, Family::fetch, endpoint.transmit_flags(),
                  {to, offset, key, type, operation, context, count, operand, result});
}

ssize_t fetch_vector(Endpoint& endpoint, const fi_ioc* operands, void** /*desc*/, size_t pieces, fi_ioc* results,
                     void** /*desc*/, size_t result_pieces, fi_addr_t to, uint64_t offset, uint64_t key,
                     fi_datatype type, fi_op operation, void* context) {
    const fi_ioc result = sole(results, result_pieces);
    const fi_ioc operand = operation == FI_ATOMIC_READ ? result : sole(operands, pieces);
    return fetch(endpoint, operand.addr, operand.count, nullptr, result.addr, nullptr, to, offset, key, type, operation,
                 context);
}

ssize_t fetch_described(Endpoint& endpoint, const fi_msg_atomic* message, fi_ioc* results, void** /*desc*/,
                        size_t result_pieces, uint64_t flags) {
    return update_described(endpoint, Family::fetch, message, sole(results, result_pieces).addr, nullptr, flags);
}

ssize_t compare(Endpoint& endpoint, const void* operand, size_t count, void* /*desc*/, const void* expected,
                void* /*desc*/, void* result, void* /*desc*/, fi_addr_t to, uint64_t offset, uint64_t key,
                fi_datatype type, fi_op operation, void* context) {
    return update(endpoint, Family::compare, endpoint.transmit_flags(),
                  {to, offset, key, type, operation, context, count, operand, result, expected});
}

ssize_t compare_vector(Endpoint& endpoint, const fi_ioc* operands, void** /*desc*/, size_t pieces,
                       const fi_ioc* expected, void** /*desc*/, size_t expected_pieces, fi_ioc* results,
                       void** /*desc*/, size_t result_pieces, fi_addr_t to, uint64_t offset, uint64_t key,
                       fi_datatype type, fi_op operation, void* context) {
    const fi_ioc operand = sole(operands, pieces);
    return compare(endpoint, operand.addr, operand.count, nullptr, sole(expected, expected_pieces).addr, nullptr,
                   sole(results, result_pieces).addr, nullptr, to, offset, key, type, operation, context);
}

ssize_t compare_described(Endpoint& endpoint, const fi_msg_atomic* message, const fi_ioc* expected, void** /*desc*/,
                          size_t expected_pieces, fi_ioc* results, void** /*desc*/, size_t result_pieces,
                          uint64_t flags) {
    return update_described(endpoint, Family::compare, message, sole(results, result_pieces).addr,
                            sole(expected, expected_pieces).addr, flags);
}

template <Family family>
int is_valid(Endpoint& /*endpoint*/, fi_datatype type, fi_op operation, size_t* count) {
    if (!translate(family, type, operation)) return -FI_EOPNOTSUPP;
    required(count) = 1;
    return 0;
}

}  // namespace

int query_atomic(Domain& /*domain*/, fi_datatype type, fi_op operation, fi_atomic_attr* attributes, uint64_t flags) {
    if (flags == FI_TAGGED) return -FI_EOPNOTSUPP;
    if (flags != 0 && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC) return -FI_EBADFLAGS;
    const Family returning = flags == FI_FETCH_ATOMIC ? Family::fetch : Family::compare;
    const std::optional<spindrift_op> op = translate(flags == 0 ? Family::plain : returning, type, operation);
    if (!op) return -FI_EOPNOTSUPP;
    required(attributes) = {.count = 1, .size = op->length};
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
