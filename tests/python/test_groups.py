import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import PATIENCE, Tensor, fails, refused

RANKS = 3


@pytest.fixture
def everyone(node):
    """Runs a function of a group on every rank, and gives the results."""
    with contextlib.ExitStack() as stack:
        endpoints = [stack.enter_context(node.open_endpoint()) for _ in range(RANKS)]
        addresses = [endpoint.address for endpoint in endpoints]
        groups = [endpoint.open_group(addresses, rank) for rank, endpoint in enumerate(endpoints)]
        pool = stack.enter_context(ThreadPoolExecutor(RANKS))
        yield lambda function: list(pool.map(function, groups, timeout=PATIENCE))


def vector(rank, dtype="int64", count=2 * RANKS):
    return (np.arange(count) % 5 + rank).astype(dtype)


def test_all_reduce_of_each_type_and_reduction(everyone):
    ordered = {"sum": np.add, "product": np.multiply, "min": np.minimum, "max": np.maximum}
    bitwise = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}

    def rank(group):
        for dtype in map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()):
            vectors = np.stack([vector(each - 2, dtype) for each in range(RANKS)])
            expected = {
                op: function.reduce(vectors, dtype=dtype)
                for op, function in (ordered if dtype.kind == "f" else ordered | bitwise).items()
            }
            if dtype.kind == "f":
                expected["average"] = vectors.mean(axis=0)
            for op, result in expected.items():
                data = vectors[group.rank].copy()
                group.all_reduce(data, op=op).wait()
                assert (data == result).all(), (dtype, op)

    everyone(rank)


def test_all_reduce_of_bfloat16_into_another_tensor(everyone):
    def bfloat16(numbers):
        return (numbers.astype("f4").view("u4") >> 16).astype("u2")

    def rank(group):
        out = np.zeros(50_000, "u2")
        data = bfloat16(vector(group.rank, count=out.size))
        group.all_reduce(Tensor(data, code=4), Tensor(out, code=4), algorithm="ring").wait()
        assert (out == bfloat16(sum(vector(each, count=out.size) for each in range(RANKS)))).all()

    everyone(rank)


def test_the_other_collectives(everyone):
    vectors = np.stack([vector(each) for each in range(RANKS)])

    def rank(group):
        data, mine = vector(group.rank), slice(2 * group.rank, 2 * group.rank + 2)
        gathered, share, exchanged, copy = np.zeros_like(vectors), np.zeros(2, int), np.zeros_like(data), data.copy()
        posted = [
            group.all_gather(data, gathered),
            group.reduce_scatter(data, share),
            group.all_to_all(data, exchanged),
            group.broadcast(copy, root=1),
            group.barrier(),
        ]
        for each in posted:
            each.wait()
        assert (gathered == vectors).all() and (share == vectors.sum(axis=0)[mine]).all()
        assert (exchanged == vectors[:, mine].ravel()).all() and (copy == vectors[1]).all()
        return group.rank, group.size

    assert everyone(rank) == [(0, 3), (1, 3), (2, 3)]


def test_collectives_with_a_root(everyone):
    vectors = np.stack([vector(each) for each in range(RANKS)])
    vectors.flags.writeable = False

    def rank(group):
        is_root = group.rank == 2
        data = vectors[group.rank].copy() if is_root else vectors[group.rank]
        gathered, row = np.zeros_like(vectors) if is_root else None, np.zeros_like(data)
        group.gather(data, gathered, root=2).wait()
        group.scatter(vectors if is_root else None, row, root=2).wait()
        group.reduce(data, root=2, algorithm="hosts_first").wait()
        assert (row == vectors[group.rank]).all()
        assert not is_root or ((gathered == vectors).all() and (data == vectors.sum(axis=0)).all())

    everyone(rank)


@pytest.mark.parametrize("dtype", ["int16", "complex128"])
def test_unequal_shares_and_types_that_only_move(everyone, dtype):
    def rank(group):
        """Rank r sends r elements to each rank."""
        data = np.repeat(10 * group.rank + np.arange(RANKS), group.rank).astype(dtype)
        out, gathered = np.zeros(3, dtype), np.zeros(9, dtype)
        group.all_to_all(data, out, send_counts=[group.rank] * RANKS, receive_counts=range(RANKS)).wait()
        group.all_gather(out, gathered).wait()
        assert gathered.tolist() == [10, 20, 20, 11, 21, 21, 12, 22, 22]

    everyone(rank)


def test_more_collectives_than_a_group_holds(alice):
    group = alice.open_group([alice.address], 0)
    assert all(each.exception() is None for each in [group.barrier() for _ in range(600)])


def test_ranks_that_disagree(everyone):
    errors = everyone(lambda group: group.all_reduce(np.zeros(5 if group.rank == 1 else 4)).exception())
    assert all(str(error).startswith("RANKS_DISAGREE: the ranks differ") for error in errors)
    assert any("of 4 double" in str(error) and "of 5 double" in str(error) for error in errors)  # the first to notice


def test_a_rank_that_does_not_come(alice, bob):
    group = alice.open_group([alice.address, bob.address], 0)
    with fails("TIMED_OUT"):
        group.barrier(timeout=0.01).wait()
    assert "deadline" in group.describe()


def test_closing_cancels(alice, bob):
    with alice.open_group([alice.address, bob.address], 0) as group:
        reduced = group.all_reduce(np.zeros(100))
    with fails("CANCELLED"):
        reduced.wait()
    with fails("CLOSED", "the group is closed"):
        group.barrier()


def test_arguments_that_do_not_fit(alice, bob):
    group = alice.open_group([alice.address, bob.address], 0)
    data = np.zeros(4)
    for call, cause in [
        (lambda: group.all_reduce(data, np.zeros(3)), "out has 3 elements, and this collective needs 4"),
        (lambda: group.all_gather(data, np.zeros(4)), "needs 8"),
        (lambda: group.all_gather(data, None), "needs 8"),
        (lambda: group.reduce_scatter(np.zeros(5), np.zeros(2)), "2 ranks cannot share equally"),
        (lambda: group.all_reduce(data, np.zeros(4, "i8")), "data holds float64, and out holds int64"),
        (lambda: group.all_reduce(data.astype(">f8")), "another type of 8 bytes"),
        (lambda: group.all_reduce(data, op="mean"), "op must be one of sum"),
        (lambda: group.all_to_all(data, data), "in place"),
        (lambda: group.all_to_all(data, data.copy(), send_counts=[2, 2]), "or neither"),
        (lambda: group.all_to_all(data, data.copy(), send_counts=[4], receive_counts=[2, 2]), "1 numbers, for 2 ranks"),
        (lambda: group.all_to_all(data, data.copy(), send_counts=[2, 2], receive_counts=[2, 3]), "needs 5"),
        (lambda: group.gather(data), "needs 8"),
        (lambda: group.scatter(data, np.zeros(1)), "needs 2"),
        (lambda: group.all_reduce(data, op="xor"), "'xor' does not take"),
        (lambda: group.broadcast(data, 2), "root must be from 0 to 1"),
        (lambda: alice.open_group([alice.address, bob.address], 1, id=1), "rank 1 is at"),
        (lambda: alice.open_group([alice.address, bob.address], 0), "id"),
    ]:
        with refused(cause):
            call()
