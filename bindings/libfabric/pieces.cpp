#include "pieces.hpp"

#include <algorithm>
#include <cstring>

namespace spindrift::libfabric {
namespace {

void require_one_transfer(std::size_t length) {
    if (length > kLargestTransfer) throw Failure{FI_EMSGSIZE, "a transfer has at most {} bytes", kLargestTransfer};
}

}  // namespace

Pieces::Pieces(const iovec* pieces, std::size_t count) {
    for (const iovec& piece : vector_of(pieces, count)) append(piece);
}

Pieces::Pieces(std::span<const fi_ioc> pieces, std::size_t element_size) {
    for (const fi_ioc& piece : pieces) {
        require_one_transfer(piece.count);
        append({piece.addr, piece.count * element_size});
    }
}

void Pieces::append(const iovec& piece) {
    if (piece.iov_len == 0) return;
    if (piece.iov_base == nullptr) throw Failure{FI_EINVAL, "a piece of {} bytes has no buffer", piece.iov_len};
    if (piece.iov_len > SIZE_MAX - size_) throw Failure{FI_EMSGSIZE, "a vector is longer than all memory"};
    *std::ranges::find(pieces_, 0U, &iovec::iov_len) = piece;
    size_ += piece.iov_len;
}

template <typename Copy>
void Pieces::visit(std::size_t offset, std::size_t length, Copy copy) const {
    std::size_t done = 0;
    for (const iovec& piece : pieces_) {
        const std::size_t skipped = std::min(offset, piece.iov_len);
        const std::size_t taken = std::min(length - done, piece.iov_len - skipped);
        if (taken != 0) copy(static_cast<std::byte*>(piece.iov_base) + skipped, done, taken);
        offset -= skipped;
        done += taken;
    }
}

void Pieces::copy_out(std::size_t offset, std::span<std::byte> to) const {
    visit(offset, to.size(),
          [&](const std::byte* piece, std::size_t at, std::size_t size) { std::memcpy(&to[at], piece, size); });
}

void Pieces::copy_in(std::size_t offset, std::span<const std::byte> from) const {
    visit(offset, from.size(),
          [&](std::byte* piece, std::size_t at, std::size_t size) { std::memcpy(piece, &from[at], size); });
}

Parts::Parts(const spindrift_op& pattern, std::size_t most, std::span<const fi_rma_iov> targets) {
    if (targets.empty()) throw Failure{FI_EINVAL, "a transfer names no piece at the target"};
    for (const fi_rma_iov& target : targets) {
        const std::size_t length = std::min(target.len, most - length_);
        if (length == 0 && count_ != 0) continue;
        if (length_ == 0) count_ = 0;
        spindrift_op& part = parts_[count_++] = pattern;
        part.length = length;
        part.key = flip_key(target.key);
        part.offset = target.addr;
        length_ += length;
    }
}

void Staging::deliver(std::size_t most) const {
    std::size_t done = 0;
    for (const std::span<const std::byte> result : results_) {
        const std::size_t size = std::min(result.size(), most - done);
        destination_.copy_in(done, result.first(size));
        done += size;
    }
}

std::byte* stage_source(const Pieces& memory, std::size_t length, std::unique_ptr<Staging>& staging) {
    require_one_transfer(length);
    if (memory.is_whole()) return memory.start();
    staging = std::make_unique<Staging>(length, Pieces{});
    memory.copy_out(0, {staging->bytes(), length});
    return staging->bytes();
}

std::byte* stage_destination(const Pieces& memory, std::size_t length, std::unique_ptr<Staging>& staging) {
    require_one_transfer(length);
    if (memory.is_whole()) return memory.start();
    staging = std::make_unique<Staging>(length, memory);
    staging->expect({staging->bytes(), length});
    return staging->bytes();
}

}  // namespace spindrift::libfabric
