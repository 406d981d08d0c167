/* An MPI job that checks every byte that its messages, collectives and windows move. Rank 0 prints "passed". */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kLargest = 1 << 18, kMostRanks = 8 };
static const int kCounts[] = {0, 1, 60, 1000, 5000, kLargest}; /* injected, in one packet, in several, by rendezvous */

static int rank;
static int ranks;
static int64_t out[kLargest * kMostRanks];
static int64_t in[kLargest * kMostRanks];

static void expect(const char* what, int index, int64_t found, int64_t wanted) {
    if (found == wanted) return;
    fprintf(stderr, "rank %d: %s: element %d is %lld, not %lld\n", rank, what, index, (long long)found,
            (long long)wanted);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static int64_t element(int owner, int index) {
    return (int64_t)(owner + 1) * 1000000007 + (int64_t)index * (index + owner);
}

static int64_t sum_of(int index) {
    int64_t sum = 0;
    for (int owner = 0; owner < ranks; ++owner) sum += element(owner, index);
    return sum;
}

static void prepare(int count) {
    for (int i = 0; i < count; ++i) out[i] = element(rank, i);
    memset(in, 0, (size_t)count * sizeof *in);
}

static void check_messages(int count, int to, int from) {
    MPI_Request request;
    MPI_Status status;
    prepare(count);
    MPI_Issend(out, count, MPI_INT64_T, to, 1, MPI_COMM_WORLD, &request);
    MPI_Recv(in, count, MPI_INT64_T, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &status);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect("the source", 0, status.MPI_SOURCE, from);
    for (int i = 0; i < count; ++i) expect("a synchronous send", i, in[i], element(from, i));

    MPI_Message message;
    int received = 0;
    prepare(count);
    MPI_Isend(out, count, MPI_INT64_T, to, 2, MPI_COMM_WORLD, &request);
    MPI_Mprobe(from, 2, MPI_COMM_WORLD, &message, &status);
    MPI_Get_count(&status, MPI_INT64_T, &received);
    MPI_Mrecv(in, count, MPI_INT64_T, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect("a probe's count", 0, received, count);
    for (int i = 0; i < count; ++i) expect("a probed send", i, in[i], element(from, i));

    /* Every other block, which an MPI may pass on as pieces. */
    MPI_Datatype blocks;
    prepare(6 * count);
    MPI_Type_vector(3, count, 2 * count, MPI_INT64_T, &blocks);
    MPI_Type_commit(&blocks);
    MPI_Sendrecv(out, 1, blocks, to, 3, in, 1, blocks, from, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&blocks);
    for (int i = 0; i < 6 * count; ++i) expect("a send in blocks", i, in[i], i / count % 2 == 0 ? element(from, i) : 0);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void check_collectives(int count) {
    prepare(count);
    MPI_Allreduce(out, in, count, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < count; ++i) expect("all-reduce", i, in[i], sum_of(i));
    MPI_Bcast(out, count, MPI_INT64_T, ranks - 1, MPI_COMM_WORLD);
    for (int i = 0; i < count; ++i) expect("broadcast", i, out[i], element(ranks - 1, i));
    prepare(count * ranks);
    MPI_Alltoall(out, count, MPI_INT64_T, in, count, MPI_INT64_T, MPI_COMM_WORLD);
    for (int i = 0; i < count * ranks; ++i)
        expect("all-to-all", i, in[i], element(i / count, rank * count + i % count));
}

static void check_window(MPI_Win window, int64_t* exposed, int count, int to, int from) {
    prepare(count);
    MPI_Win_fence(0, window);
    MPI_Put(out, count, MPI_INT64_T, to, 0, count, MPI_INT64_T, window);
    MPI_Win_fence(0, window);
    for (int i = 0; i < count; ++i) expect("put", i, exposed[i], element(from, i));
    MPI_Get(in, count, MPI_INT64_T, to, 0, count, MPI_INT64_T, window);
    MPI_Win_fence(0, window);
    for (int i = 0; i < count; ++i) expect("get", i, in[i], element(rank, i));

    memset(exposed, 0, (size_t)count * sizeof *exposed);
    MPI_Win_fence(0, window);
    for (int target = 0; target < ranks; ++target)
        MPI_Accumulate(out, count, MPI_INT64_T, target, 0, count, MPI_INT64_T, MPI_SUM, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    for (int i = 0; i < count; ++i) expect("accumulate", i, exposed[i], sum_of(i));
    MPI_Barrier(MPI_COMM_WORLD);

    /* One rank's accumulates keep their order, with no flush between them. */
    MPI_Win_lock(MPI_LOCK_SHARED, to, 0, window);
    MPI_Accumulate(out, count, MPI_INT64_T, to, 0, count, MPI_INT64_T, MPI_REPLACE, window);
    MPI_Get_accumulate(out, count, MPI_INT64_T, in, count, MPI_INT64_T, to, 0, count, MPI_INT64_T, MPI_SUM, window);
    MPI_Win_unlock(to, window);
    for (int i = 0; i < count; ++i) expect("get-accumulate", i, in[i], element(rank, i));
    MPI_Barrier(MPI_COMM_WORLD);
}

/* All ranks draw tickets from one counter, and then try to claim one word. */
static void check_contention(MPI_Win window, int64_t* exposed) {
    enum { kDraws = 20 };
    const int64_t zero = 0;
    const int64_t one = 1;
    int64_t mine[2] = {0, 0}; /* the sum of the tickets, and the claims that succeeded */
    int64_t all[2];
    int64_t old = 0;
    exposed[0] = exposed[1] = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock_all(0, window);
    for (int draw = 0; draw < kDraws; ++draw) {
        MPI_Fetch_and_op(&one, &old, MPI_INT64_T, 0, 0, MPI_SUM, window);
        MPI_Win_flush(0, window);
        mine[0] += old;
    }
    MPI_Compare_and_swap(&one, &zero, &old, MPI_INT64_T, 0, 1, window);
    MPI_Win_unlock_all(window);
    mine[1] = old == 0;
    MPI_Allreduce(mine, all, 2, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    expect("the tickets", 0, all[0], (int64_t)kDraws * ranks * (kDraws * ranks - 1) / 2);
    expect("the claims", 0, all[1], 1);
}

int main(int argument_count, char** arguments) {
    static int64_t exposed[kLargest];
    MPI_Win window;
    MPI_Init(&argument_count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    expect("there are too many ranks", 0, ranks > kMostRanks, 0);
    MPI_Win_create(exposed, sizeof exposed, sizeof *exposed, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    for (size_t each = 0; each < sizeof kCounts / sizeof *kCounts; ++each) {
        for (int distance = 1; distance < ranks; ++distance) {
            const int to = (rank + distance) % ranks;
            const int from = (rank + ranks - distance) % ranks;
            check_messages(kCounts[each], to, from);
            check_window(window, exposed, kCounts[each], to, from);
        }
        check_collectives(kCounts[each]);
    }
    check_contention(window, exposed);
    MPI_Win_free(&window);
    if (rank == 0) puts("passed");
    return MPI_Finalize();
}
