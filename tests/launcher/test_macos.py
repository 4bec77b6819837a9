"""What macOS does differently, imitated."""

import socket
import threading
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from swarm.launcher.daemon import receive_descriptors, send_descriptors


def test_a_descriptor_is_held_until_the_other_side_has_it(monkeypatch):
    monkeypatch.setenv("SWARM_FORK", "0")
    ours, theirs = socket.socketpair()
    with ours, theirs, socket.socket() as passed:
        sending = threading.Thread(target=send_descriptors, args=(ours, b"root", [passed.fileno()]))
        sending.start()
        sending.join(0.2)
        assert sending.is_alive()
        data, (received,) = receive_descriptors(theirs, 100, 1)
        sending.join()
        socket.close(received)
    assert data == b"root"


@pytest.mark.parametrize(("machine", "is_held_back"), [("x86_64", True), ("arm64", False)])
def test_an_intel_mac_gets_a_cryptography_that_has_a_wheel(machine, is_held_back):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (needed,) = [r for r in map(Requirement, project["dependencies"]) if r.name == "cryptography"]
    assert needed.marker.evaluate({"sys_platform": "darwin", "platform_machine": machine}) == is_held_back
    assert "48.0.1" in needed.specifier
    assert "49.0.0" not in needed.specifier
