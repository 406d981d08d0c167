import pytest
import spindrift


def pytest_terminal_summary(terminalreporter):
    """In GoogleTest's words, which .ci/run counts."""
    marks = {"passed": "      OK", "skipped": " SKIPPED", "failed": " FAILED ", "error": " FAILED "}
    for outcome, mark in marks.items():
        for report in terminalreporter.stats.get(outcome, []):
            terminalreporter.write_line(f"[ RUN      ] {report.nodeid}\n[ {mark} ] {report.nodeid} (0 ms)")


@pytest.fixture(scope="session")
def node():
    with spindrift.Node(endpoints=4, telemetry=False, linger="1ms") as opened:
        yield opened


@pytest.fixture
def alice(node):
    with node.open_endpoint() as endpoint:
        yield endpoint


@pytest.fixture
def bob(node, alice):
    with node.open_endpoint() as endpoint:
        yield endpoint


@pytest.fixture
def to_bob(alice, bob):
    return alice.add_peer(bob.address)


@pytest.fixture
def memory():
    return bytearray(1 << 16)


@pytest.fixture
def remote(alice, bob, memory):
    return alice.import_region(bob.expose(memory).handle)
