// Spindrift's messages and atomics take one buffer, so a transfer in several pieces goes through a copy.
#pragma once

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

#include <array>
#include <memory>
#include <span>

#include "limits.hpp"
#include "object.hpp"

namespace spindrift::libfabric {

// A vector that the program gave. Throws Failure.
template <typename Piece>
std::span<const Piece> vector_of(const Piece* pieces, std::size_t count) {
    if (count > kMostPieces) throw Failure{FI_EINVAL, "a vector has {} pieces, and the most is {}", count, kMostPieces};
    return {count != 0 ? &required(pieces) : nullptr, count};
}

// The program's memory, as one run of bytes.
class Pieces {
public:
    Pieces() = default;
    Pieces(const void* buffer, std::size_t length) : pieces_{{{const_cast<void*>(buffer), length}}}, size_{length} {}
    // These two throw Failure.
    Pieces(const iovec* pieces, std::size_t count);
    Pieces(std::span<const fi_ioc> pieces, std::size_t element_size);

    std::size_t size() const { return size_; }
    bool is_whole() const { return pieces_[0].iov_len == size_; }
    std::byte* start() const { return static_cast<std::byte*>(pieces_[0].iov_base); }

    void copy_out(std::size_t offset, std::span<std::byte> to) const;
    void copy_in(std::size_t offset, std::span<const std::byte> from) const;

private:
    void append(const iovec& piece);
    template <typename Copy>
    void visit(std::size_t offset, std::size_t length, Copy copy) const;

    std::array<iovec, kMostPieces> pieces_{};  // the empty ones last
    std::size_t size_ = 0;
};

// The operations of one transfer: one for each piece at the target that has bytes to move, or else an empty one.
class Parts {
public:
    // Copies of `pattern`, without buffers, for the first `most` bytes of the targets. Throws Failure.
    Parts(const spindrift_op& pattern, std::size_t most, std::span<const fi_rma_iov> targets);

    std::size_t length() const { return length_; }
    std::span<spindrift_op> all() { return {parts_.data(), count_}; }

private:
    std::array<spindrift_op, kMostPieces> parts_;
    std::size_t count_ = 0;
    std::size_t length_ = 0;
};

// The buffer that Spindrift is lent in place of the program's.
class Staging {
public:
    Staging(std::size_t size, const Pieces& destination)
        : bytes_{std::make_unique_for_overwrite<std::byte[]>(size)}, destination_{destination} {}

    std::byte* bytes() const { return bytes_.get(); }
    // These bytes of the buffer are the next that belong in the destination.
    void expect(std::span<const std::byte> result) { results_[result_count_++] = result; }
    void deliver(std::size_t most) const;

private:
    std::unique_ptr<std::byte[]> bytes_;
    Pieces destination_;
    std::array<std::span<const std::byte>, kMostPieces> results_;
    std::size_t result_count_ = 0;
};

// Each gives the one buffer that stands for the first `length` bytes of `memory`, and makes `staging` if that needs it.
std::byte* stage_source(const Pieces& memory, std::size_t length, std::unique_ptr<Staging>& staging);
std::byte* stage_destination(const Pieces& memory, std::size_t length, std::unique_ptr<Staging>& staging);

}  // namespace spindrift::libfabric
