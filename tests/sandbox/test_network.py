"""The proxy, against servers of our own. tests/real/test_registries.py has the cases that need a network."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from swarm.permissions.access import Connects, Policy, Roots, Verdict
from swarm.permissions.judge import judge
from swarm.permissions.network import is_private, plain_address
from swarm.workspace.sandbox import proxy

ROOTS = Roots(Path("/project"), Path("/swarm"), Path("/swarm/scratch"))


@pytest.mark.slow
def test_in_a_network_of_our_own():
    tests = Path(__file__).parents[1] / "real/test_registries.py"
    alone = ["unshare", "--map-root-user", "--net", "--mount", sys.executable, "-m", "pytest", "-q", "-p", "no:anyio"]
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST", "SWARM_NO_SKIPS"))}
    done = subprocess.run([*alone, tests], env=env | {"SWARM_OWN_NETWORK": "1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("rule", "host", "port", "outcome"),
    [
        ("Network(pypi.org)", "pypi.org", 443, "allow"),
        ("Network(PyPI.org.)", "pypi.org", 80, "allow"),
        ("Network(pypi.org)", "files.pypi.org", 443, "ask"),
        ("Network(*.pypi.org)", "a.files.pypi.org", 443, "allow"),
        ("Network(*.pypi.org)", "evilpypi.org", 443, "ask"),
        ("Network(pypi.org:443)", "pypi.org", 22, "ask"),
        ("Network(*)", "10.0.0.5", 80, "ask"),
        ("Network(*.0.0.5)", "10.0.0.5", 80, "ask"),
        ("Network(*:80)", "10.0.0.5", 80, "ask"),
        ("Network(10.0.0.5)", "10.0.0.5", 80, "allow"),
        ("Network([::1]:5432)", "::1", 5432, "allow"),
        ("Network(127.0.0.1:5432)", "127.0.0.1", 22, "ask"),
    ],
)
def test_what_a_rule_covers(rule, host, port, outcome):
    access = Connects(host, port, is_private=not host[-1].isalpha())
    assert judge(access, Policy(allow=(rule,)), ROOTS).outcome == outcome


def test_a_deny_rule_wins_over_an_earlier_answer_and_dontask_never_asks():
    access = Connects("a.example", 443)
    assert judge(access, Policy(deny=("Network(*.example)",), hosts=(("a.example", True),)), ROOTS).outcome == "deny"
    assert judge(access, Policy("dontAsk"), ROOTS).outcome == "deny"


@pytest.mark.parametrize(
    "address",
    "127.0.0.2 0.0.0.0 10.1.2.3 172.31.0.1 192.168.1.1 169.254.1.1 100.100.1.1 :: ::1 fe80::1%eth0 fd00::1 "
    "::ffff:127.0.0.1 64:ff9b::a00:1 2002:c0a8:101::".split(),
)
def test_private_addresses_in_any_spelling(address):
    assert is_private(plain_address(address))


def test_a_rule_with_a_url_is_refused(world):
    assert "with no scheme or path" in world.error("create", "--allow", "Network(https://pypi.org/simple)")


def test_clients_that_give_up_on_a_silent_server_do_not_use_up_the_proxy(monkeypatch):
    monkeypatch.setattr(proxy, "_LINGER", 0.05)
    monkeypatch.setattr(proxy, "_MAX_CONNECTIONS", 2)
    monkeypatch.setenv("no_proxy", "*")
    ours = proxy.Proxy(socket.create_server(("127.0.0.1", 0)), lambda _: Verdict("allow", ""))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for _ in range(5):
            with socket.create_connection(("127.0.0.1", ours.port), 30) as client:
                client.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.0\r\n\r\n" % silent.getsockname()[1])
                assert client.recv(100).startswith(b"HTTP/1.1 200")
    ours.close()
