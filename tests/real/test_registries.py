"""Real package managers in the sandbox, against registries of our own. tests/sandbox/test_network.py runs this.

It needs a network namespace of its own, in which it makes a second one that stands for the internet.
"""

import hashlib
import io
import json
import os
import pwd
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from swarm.testing import call, say
from world import until

pytestmark = pytest.mark.skipif(not os.environ.get("SWARM_OWN_NETWORK"), reason="needs a network of its own")
REAL_PATH = os.environ["PATH"]
OURS, PUBLIC, PRIVATE = "198.51.100.1", "198.51.100.2", "10.9.9.9"
HOSTS = {"pkgs.example": PUBLIC, "other.example": PUBLIC, "localhost": "127.0.0.1"}
TRAPS = {"loop.example": "127.0.0.1", "inner.example": PRIVATE, "self.example": OURS}
SERVE = """
import http.server as h, ssl, threading
plain, secure = (h.ThreadingHTTPServer(("", port), h.SimpleHTTPRequestHandler) for port in (80, 443))
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("../server.crt", "../server.key")
secure.socket = context.wrap_socket(secure.socket, server_side=True)
threading.Thread(target=secure.serve_forever, daemon=True).start()
print(flush=True)
plain.serve_forever()
"""


def tarball(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


def registries():
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("greet.py", "print('hello from python')")
        archive.writestr("greet-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n")
        archive.writestr("greet-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("greet-1.0.dist-info/RECORD", "")
    package = {"name": "greet", "version": "1.0.0"}
    module = {"package/package.json": json.dumps(package), "package/index.js": "console.log('hello from node')"}
    manifest = '[package]\nname = "greet"\nversion = "1.0.0"\n'
    crate = tarball({"greet-1.0.0/Cargo.toml": manifest, "greet-1.0.0/src/lib.rs": "pub const A: u8 = 1;"})
    indexed = {"name": "greet", "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(crate).hexdigest()}
    versions = {"1.0.0": package | {"dist": {"tarball": "http://pkgs.example/npm/greet.tgz"}}}
    return {
        "hello": b"hello",
        "simple/greet/greet-1.0-py3-none-any.whl": wheel.getvalue(),
        "npm/greet.tgz": tarball(module | {"package/test/key.pem": "", "package/.github/workflows/ci.yml": ""}),
        "npm/greet": json.dumps({"name": "greet", "dist-tags": {"latest": "1.0.0"}, "versions": versions}).encode(),
        "crates/config.json": b'{"dl": "http://pkgs.example/crates/{crate}.crate"}',
        "crates/gr/ee/greet": json.dumps(indexed).encode(),
        "crates/greet.crate": crate,
    }


@pytest.fixture(scope="module")
def internet(tmp_path_factory):
    """Gives the file that logs its requests, beside its certificate."""
    folder = tmp_path_factory.mktemp("internet")
    for name, content in registries().items():
        (folder / "www" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "www" / name).write_bytes(content)
    (folder / "hosts").write_text("".join(f"{address} {name}\n" for name, address in (HOSTS | TRAPS).items()))

    def shell(script):
        subprocess.run(f"set -e; PATH=$PATH:/usr/sbin; {script}", shell=True, cwd=folder, check=True)

    shell(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout server.key -out server.crt "
        "-subj /CN=pkgs.example -addext subjectAltName=DNS:pkgs.example 2>/dev/null; "
        "mount --bind hosts /etc/hosts; ip link set lo up"
    )
    with open(folder / "log", "w") as log:
        argv = ["unshare", "--net", sys.executable, "-c", SERVE]
        server = subprocess.Popen(argv, cwd=folder / "www", stdout=subprocess.PIPE, stderr=log)
    try:
        server.stdout.readline()
        there = f"nsenter --net --target {server.pid} ip"
        shell(
            f"ip link add near type veth peer name far netns {server.pid}; ip addr add {OURS}/24 dev near; "
            f"ip link set near up; {there} addr add {PUBLIC}/24 dev far; {there} addr add {PRIVATE}/32 dev far; "
            f"{there} link set far up; ip route add {PRIVATE} via {PUBLIC}"
        )
        yield folder / "log"
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def world(internet, world):
    return world


def fetch(url):
    return f"curl -sS --noproxy '' {url}"


def test_a_new_host_asks_once_and_always_opens_it_for_the_team(world, internet):
    shutil.copy(internet.with_name("server.crt"), world.project)
    world.swarm("create", "--sandbox")
    secure = fetch("--cacert server.crt https://pkgs.example/hello")
    world.model.script("alice", call("Bash", command=f"{secure} & {secure} & {secure}; wait"), say("Done"))
    world.team.spawn("alice", "Go")
    request = world.request()
    assert "--always adds: Network(pkgs.example)" in world.swarm("requests").stdout
    assert world.team.requests() == [request]
    world.swarm("approve", request.id, "--always")
    assert world.calls("alice", 2).results[0]["content"] == "hello" * 3
    assert world.commands("bob", fetch("http://pkgs.example/hello")) == ["hello"]
    (around,) = world.commands("bob", f"curl -sS --noproxy '*' http://{PUBLIC}/hello")
    assert around.failed


@pytest.mark.parametrize("name", [*TRAPS, "localhost", "2130706433", "0x7f.1"])
def test_an_allowed_name_does_not_lead_to_a_private_address(world, internet, name):
    world.swarm("create", "--sandbox", "--allow", "Network(*)", "--allow", f"Network({name})")
    world.model.script("alice", call("Bash", command=fetch(f"http://{name}/trap")), say("Done"))
    world.team.spawn("alice", "Go")
    request = world.request()
    assert request.rules == [f"Network({TRAPS.get(name, '127.0.0.1')}:80)"]
    world.team.deny(request.id)
    assert "was refused" in world.calls("alice", 2).results[0]["content"]
    assert "/trap" not in internet.read_text()


def test_a_private_address_that_a_rule_spells_out_is_reached(world):
    world.swarm("create", "--sandbox", "--allow", "Network(*.example)", "--allow", f"Network({PRIVATE})")
    assert world.commands("alice", fetch("http://inner.example/hello")) == ["hello"]


def test_a_command_in_the_background_asks_while_its_agent_goes_on(world):
    world.swarm("create", "--sandbox")
    world.commands("alice", "(sleep 0.3; curl -s http://other.example/hello > got) &>/dev/null &")
    request = world.request()
    assert world.commands("alice", "echo on") == ["on"]
    world.team.approve(request.id)
    until(lambda: (world.project / "got").read_text() == "hello")


def test_the_persons_own_proxy_is_used(world, internet, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://me:hunter2@{PUBLIC}:80")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    world.env |= os.environ
    world.swarm("create", "--sandbox", "--allow", "Network(unknown.example)")
    assert "hunter2" not in world.commands("alice", fetch("http://unknown.example/far"), "env")[1]
    assert "GET http://unknown.example/far" in internet.read_text()


def installs(world, files, *commands):
    world.write(files)
    world.swarm("create", "--sandbox", "--allow", "Network(pkgs.example)")
    results = world.commands("alice", *commands)
    assert not any(result.failed or "The sandbox:" in result for result in results), results
    return results[-1]


def test_pip_install(world):
    settings = {
        "../home/.config/pip/pip.conf": "[global]\nindex-url=http://pkgs.example/simple\ntrusted-host=pkgs.example"
    }
    commands = [f"{sys.executable} -m venv .venv", ".venv/bin/pip install -q greet", ".venv/bin/python -m greet"]
    assert installs(world, settings, *commands) == "hello from python"


def test_uv_sync(world):
    project = '[project]\nname = "x"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["greet"]\n'
    project += '[[tool.uv.index]]\nurl = "http://pkgs.example/simple"\ndefault = true\n'
    assert installs(world, {"pyproject.toml": project}, "uv sync", "uv run -q python -m greet") == "hello from python"


def test_npm_install(world):
    files = {"package.json": "{}", "../home/.npmrc": "registry=http://pkgs.example/npm/"}
    assert installs(world, files, "npm install greet", "npm ci", "node -e 'require(\"greet\")'") == "hello from node"


@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
@pytest.mark.parametrize("is_fetched", [False, True], ids=["downloads", "has the person's crates"])
def test_cargo_build(world, monkeypatch, is_fetched):
    argv, home = ["rustc", "--print", "sysroot"], pwd.getpwuid(os.getuid()).pw_dir
    sysroot = subprocess.run(argv, env={"PATH": REAL_PATH, "HOME": home}, capture_output=True, text=True).stdout.strip()
    monkeypatch.setenv("PATH", f"{sysroot}/bin:{os.environ['PATH']}")
    world.env |= os.environ
    mirror = '[source.crates-io]\nreplace-with = "ours"\n[source.ours]\nregistry = "sparse+http://pkgs.example/crates/"'
    files = {
        "Cargo.toml": '[package]\nname = "x"\nversion = "1.0.0"\nedition = "2021"\n[dependencies]\ngreet = "1"',
        "src/main.rs": 'fn main() { println!("{}", greet::A) }',
        "../home/.cargo/config.toml": mirror,
    }
    if is_fetched:
        world.write(files)
        subprocess.run(["cargo", "fetch", "-q"], check=True)
    assert installs(world, files, "cargo build -q" + " --offline" * is_fetched, "target/debug/x") == "1"
