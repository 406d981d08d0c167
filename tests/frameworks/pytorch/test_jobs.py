"""Each test is a job of real processes. pytorch.sh runs them."""

import json
import re
import signal

import pytest
from hosts import HERE, PATIENCE_SECONDS, bare_ranks, outputs, running, torchrun

PEER_TIMEOUT = 2


@pytest.mark.parametrize("loss", ["0", "1%"])
@pytest.mark.parametrize("hosts", [1, 2])
@pytest.mark.parametrize("job", ["training", "sequences"])
def test_results_equal_gloos(job, hosts, loss, tmp_path):
    stats = tmp_path / "stats"
    settings = {"SPINDRIFT_STATS_DIR": stats} | ({} if loss == "0" else {"SPINDRIFT_LOSS": loss})
    text = "".join(outputs(torchrun(hosts, 2, [HERE / f"{job}.py", tmp_path], **settings)))
    print(text)
    assert text.count("passed") == 2 * hosts

    counters = [json.loads(file.read_text())["counters"] for file in stats.iterdir()]
    assert len(counters) == 2 * hosts
    if loss == "0":
        assert all(each["shared_memory_tx_packets"] > 100 for each in counters)
    else:
        assert all(each["retransmits"] > 0 for each in counters)
    if hosts == 2:
        assert all(each["tx_packets"] - each["shared_memory_tx_packets"] > 100 for each in counters)


def test_calls():
    text = "".join(outputs(torchrun(2, 2, [HERE / "calls.py"])))
    print(text)
    assert text.count("passed") == 4


@pytest.mark.parametrize(
    "hosts, each, work",
    [(1, 2, "train"), (2, 1, "train"), (2, 2, "train"), (2, 1, "send"), (2, 1, "recv"), (2, 1, "any")],
)
def test_a_killed_rank_fails_the_others_within_twice_peer_timeout(hosts, each, work):
    job = bare_ranks(hosts, each, [HERE / "victim.py", work], SPINDRIFT_PEER_TIMEOUT=f"{PEER_TIMEOUT}s")
    with running(job) as ranks:
        *survivors, killed = [json.loads(rank.communicate(timeout=PATIENCE_SECONDS)[0]) for rank in ranks]
        assert [rank.returncode for rank in ranks] == [0] * len(survivors) + [-signal.SIGKILL]
    for survivor in survivors:
        print(f"{survivor['at'] - killed['at']:.2f} s: {survivor['error']}")
        assert "spindrift: " in survivor["error"]
        assert 0 < survivor["at"] - killed["at"] < 2 * PEER_TIMEOUT


def test_a_rank_that_other_hosts_cannot_reach_is_named(capfd):
    program = "import torch; torch.distributed.init_process_group('spindrift')"
    job = bare_ranks(2, 1, ["-c", program], SPINDRIFT_INTERFACE="lo")
    with pytest.raises(RuntimeError, match=r"\[1, 1\]"):
        outputs(job)
    assert "other hosts cannot reach: set SPINDRIFT_INTERFACE" in capfd.readouterr().err


def test_the_example_learns():
    text = "".join(outputs(torchrun(2, 1, [HERE.parents[2] / "apps/examples/train.py"])))
    first, *_, last = map(float, re.findall(r"loss ([\d.]+)", text))
    assert last < first / 10
