// One rank of a test's group: `member RANK FOLDER` finds the two other ranks' names there, and runs every collective.
#include "tests/libfabric/member.hpp"

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <thread>

using namespace spindrift::testing;

namespace {

constexpr std::size_t kRanks = 3;
using Vector = std::vector<std::int32_t>;

std::string exchange(const std::filesystem::path& folder, const std::string& own, std::size_t rank, std::size_t other) {
    if (rank == other) return own;
    const std::filesystem::path file = folder / std::to_string(other);
    std::error_code ignored;
    while (std::filesystem::file_size(file, ignored) != own.size())
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
    std::string name = own;
    std::ifstream{file}.read(name.data(), std::ssize(name));
    return name;
}

template <typename ElementAt>
Vector vector_of(std::size_t count, ElementAt element_at) {
    Vector values;
    for (std::size_t i = 0; i < count; ++i) values.push_back(static_cast<std::int32_t>(element_at(i)));
    return values;
}

std::size_t element(std::size_t rank, std::size_t index) { return (rank + 1) * 1'000'003 + index; }
std::size_t sum(std::size_t index) { return element(0, index) + element(1, index) + element(2, index); }

void run_all(const Rank& self, fi_addr_t group, std::size_t rank, fi_addr_t root, std::size_t count) {
    constexpr std::size_t kRoot = 1;
    fid_ep* const endpoint = self.endpoint.get();
    const Vector input = vector_of(kRanks * count, [&](std::size_t i) { return element(rank, i); });
    const std::int32_t* const in = input.data();
    Vector output(kRanks * count);
    std::int32_t* const out = output.data();
    const auto check = [&](const char* what, ssize_t posted, Vector wanted) {
        must(posted);
        const fi_cq_err_entry entry = self.next();
        must(-entry.err);
        wanted.resize(output.size());
        const bool is_right = output == wanted && entry.op_context == out && (entry.flags & FI_COLLECTIVE) != 0;
        std::printf("%s %s\n", is_right ? "right" : "wrong", what);
        std::ranges::fill(output, 0);
    };
    const auto at_root = [&](const Vector& wanted) { return rank == kRoot ? wanted : Vector{}; };
    const Vector gathered = vector_of(kRanks * count, [&](std::size_t i) { return element(i / count, i % count); });

    check("barrier", fi_barrier(endpoint, group, out), {});
    check("all-reduce", fi_allreduce(endpoint, in, count, nullptr, out, nullptr, group, FI_INT32, FI_SUM, 0, out),
          vector_of(count, sum));
    check("reduce", fi_reduce(endpoint, in, count, nullptr, out, nullptr, group, root, FI_INT32, FI_BXOR, 0, out),
          at_root(vector_of(count, [](std::size_t i) { return element(0, i) ^ element(1, i) ^ element(2, i); })));
    check("reduce-scatter",
          fi_reduce_scatter(endpoint, in, count, nullptr, out, nullptr, group, FI_INT32, FI_MAX, 0, out),
          vector_of(count, [&](std::size_t i) { return element(2, rank * count + i); }));
    check("all-gather", fi_allgather(endpoint, in, count, nullptr, out, nullptr, group, FI_INT32, 0, out), gathered);
    check("gather", fi_gather(endpoint, in, count, nullptr, out, nullptr, group, root, FI_INT32, 0, out),
          at_root(gathered));
    check(
        "scatter",
        fi_scatter(endpoint, rank == kRoot ? in : nullptr, count, nullptr, out, nullptr, group, root, FI_INT32, 0, out),
        vector_of(count, [&](std::size_t i) { return element(kRoot, rank * count + i); }));
    check("all-to-all", fi_alltoall(endpoint, in, count, nullptr, out, nullptr, group, FI_INT32, 0, out),
          vector_of(kRanks * count, [&](std::size_t i) { return element(i / count, rank * count + i % count); }));
    if (rank == kRoot) std::copy_n(in, count, out);
    check("broadcast", fi_broadcast(endpoint, out, count, nullptr, group, root, FI_INT32, 0, out),
          vector_of(count, [](std::size_t i) { return element(kRoot, i); }));
}

}  // namespace

int main(int count, char** arguments) {
    if (count != 3) return 2;
    const std::size_t rank = std::stoul(arguments[1]);
    const std::filesystem::path folder = arguments[2];
    const Member member;
    std::ofstream{folder / arguments[1]} << member.self.name();
    // Each has the names in another order, so that an address is not a rank.
    std::vector<fi_addr_t> members(kRanks);
    for (std::size_t i = 0; i < kRanks; ++i) {
        const std::size_t other = (rank + i) % kRanks;
        members[other] = member.self.add(exchange(folder, member.self.name(), rank, other));
    }

    // The others have formed a group more than rank 0 when all three meet.
    if (rank != 0) member.join(member.set_of({members[2], members[1]}).get());
    const Owned<fid_av_set> all = member.set_of(members);
    for (const std::size_t elements : {1, 50'001})
        run_all(member.self, fi_mc_addr(member.join(all.get()).get()), rank, members[1], elements);

    const Owned<fid_mc> group = member.join(all.get());
    std::array<char, 2> bytes{};
    must(fi_broadcast(member.self.endpoint.get(), bytes.data(), rank == 0 ? 1 : 2, nullptr, fi_mc_addr(group.get()),
                      members[0], FI_UINT8, 0, nullptr));
    const fi_cq_err_entry entry = member.self.next();
    std::printf("%d: %s\n", entry.err, fi_cq_strerror(member.self.queue.get(), entry.prov_errno, nullptr, nullptr, 0));
}
