"""A new worktree runs the project's tests at once, on its own code, and leaves the checkout's environment alone."""

import json
import shutil
import socket
import subprocess
import venv
from pathlib import Path

import pytest

from swarm.testing import call, say

SANDBOXES = [(), pytest.param(("--sandbox",), marks=pytest.mark.skipif(not shutil.which("bwrap"), reason="no bwrap"))]
PYPROJECT = '[project]\nname = "shop"\nversion = "1"\n[build-system]\nrequires = ["hatchling"]\n'
FINDER = """import sys
from importlib.util import spec_from_file_location
MAPPING = {{'shop': {path!r}}}
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return spec_from_file_location(name, MAPPING[name] + '/__init__.py') if name in MAPPING else None
sys.meta_path.append(Finder)
"""
CHANGE = "echo 'PRICE = 2' > src/shop/__init__.py"


def python_project(world, where=".venv", *, hook=False, editable=True, files=None):
    """With a virtualenv as pip leaves it after an editable install. Its `prices` imports the project."""
    sources = {"src/shop/__init__.py": "PRICE = 1\n", "pyproject.toml": PYPROJECT, ".gitignore": "_version.py\n*.pyc\n"}
    world.repository(sources | (files or {}))
    world.write({"src/shop/_version.py": "VERSION = 'built'\n"})
    prefix = (world.project / where).resolve()
    venv.create(prefix, symlinks=True)
    (site,) = prefix.glob("lib/*/site-packages")
    if hook:
        (site / "__editable___shop_finder.py").write_text(FINDER.format(path=f"{world.project}/src/shop"))
        (site / "__editable__.shop.pth").write_text("import __editable___shop_finder\n")
    elif editable:
        (site / "shop.pth").write_text(f"{world.project}/src\n")
    (site / "shop-1.dist-info").mkdir()
    record = {"url": world.project.as_uri(), "dir_info": {"editable": True} if editable else {}}
    (site / "shop-1.dist-info/direct_url.json").write_text(json.dumps(record))
    (site / "library.py").write_text("NAME = 'library'\n")
    script = "import library, shop, shop._version as v\nprint(library.NAME, shop.PRICE, v.VERSION)\n"
    (prefix / "bin/prices").write_text(f"#!{prefix}/bin/python\n{script}")
    (prefix / "bin/prices").chmod(0o755)
    return prefix


def contents(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def teammate_runs(world, command, *options, env=None):
    world.swarm("create", "--mode", "bypassPermissions", *options, env=env)
    world.model.script("alice", call("Bash", command=command), say("Raise the price"))
    world.spawned = world.swarm("spawn", "alice", "Go", "--worktree", env=env).stdout
    world.settle()
    return world.results("alice")[0]["content"]


@pytest.mark.parametrize("options", SANDBOXES)
@pytest.mark.parametrize("hook", [False, True])
def test_an_editable_install_imports_the_worktrees_code_and_the_checkouts_stays_as_it_is(world, options, hook):
    prefix = python_project(world, hook=hook)
    before = contents(prefix)
    vandalise = "echo 'NAME = 0' >> .venv/lib/*/site-packages/library.py; touch .venv/bin/new"
    check = ("--check", "test \"$(.venv/bin/prices)\" = 'library 2 built'")
    printed = teammate_runs(world, f"{CHANGE}; .venv/bin/prices; {vandalise}; git status -s", *options, *check)
    assert printed == "library 2 built\n M src/shop/__init__.py"
    assert "Copied into it: .venv, src/shop/_version.py." in world.spawned
    world.swarm("merge", "alice")
    assert world.git("show", "--name-only", "--format=") == "src/shop/__init__.py\n"
    world.swarm("shutdown")
    world.swarm("delete")
    assert contents(prefix) == before


@pytest.mark.parametrize("options", SANDBOXES)
@pytest.mark.parametrize("where", [".venv", "../home/envs/shop", ".direnv/python"])
def test_an_activated_virtualenv_is_the_worktrees_own_there(world, options, where):
    prefix = python_project(world, where)
    env = {"PATH": f"{prefix}/bin:{world.env['PATH']}", "VIRTUAL_ENV": str(prefix)}
    command = f'{CHANGE}; prices; python -c "import shop; print(shop.PRICE)"; dirname "$VIRTUAL_ENV" | grep -c alice'
    assert teammate_runs(world, command, *options, env=env) == "library 2 built\n2\n1"


@pytest.mark.parametrize("options", SANDBOXES)
def test_uv_run_needs_no_network(world, options):
    python_project(world, files={"uv.lock": "version = 1\n"})
    assert teammate_runs(world, f"{CHANGE}; UV_OFFLINE=1 uv run prices", *options) == "library 2 built"


def test_a_script_runs_in_a_worktree_whose_path_has_a_space(world, monkeypatch):
    python_project(world)
    monkeypatch.setenv("SWARM_HOME", str(world.root / "my swarm"))
    world.swarm("create", "--no-console", env=(home := {"SWARM_HOME": str(world.root / "my swarm")}))
    tree = Path(world.json("spawn", "alice", "--worktree", env=home)["cwd"])
    assert subprocess.check_output(f"{CHANGE}; .venv/bin/prices", shell=True, cwd=tree) == b"library 2 built\n"


def test_a_set_up_takes_the_place_of_the_copies_and_imports_still_find_the_worktree(world):
    prefix = python_project(world)
    world.env["PATH"] = f"{prefix}/bin:{world.env['PATH']}"
    (world.root / "swarm").mkdir()
    (world.root / "swarm/config.toml").write_text('worktree_setup = "cp $SWARM_CHECKOUT/src/shop/_version.py src/shop"')
    assert teammate_runs(world, f"{CHANGE}; test ! -e .venv && prices") == "library 2 built"
    assert "is shared with the checkout" in world.spawned


def test_an_install_that_no_edit_reaches_is_named_at_the_spawn(world):
    python_project(world, editable=False)
    teammate_runs(world, "true")
    assert "Warning: .venv has shop installed as a copy" in world.spawned
    assert "installed as a copy" in world.model.seen("alice")[0].system
    (world.root / "swarm/worktrees/project/alice/a").touch()
    assert "may not have tested this work" in world.swarm("merge", "alice", "--check", "true").stdout


def test_built_data_in_a_package_is_copied_but_no_secret(world):
    python_project(world, files={"src/shop/locale/de.po": "", ".gitignore": "*.mo\n.env\n_version.py\n"})
    world.write({"src/shop/locale/de.mo": "", "src/shop/.env": "", "elsewhere.mo": ""})
    assert world.stopped_teammate("alice", worktree=True).worktree.included == [
        "src/shop/_version.py",
        "src/shop/locale/de.mo",
    ]


def test_a_missing_environment_is_named_at_the_spawn(world):
    world.repository({"package-lock.json": "{}"})
    teammate_runs(world, "true")
    assert "package-lock.json, but no node_modules" in world.spawned


def test_the_check_has_the_authors_packages_once_the_dependencies_change(world):
    python_project(world)
    install = "echo 'X = 1' > $(echo .venv/lib/*/site-packages)/extra.py"
    check = "set -o pipefail; .venv/bin/python -c 'import extra, shop; assert shop.PRICE == 2' 2>&1 | tail -1"
    teammate_runs(world, f"{CHANGE}; {install}", "--check", check)
    world.swarm("shutdown")
    assert "No module named 'extra'" in world.error("merge", "alice")
    (world.root / "swarm/worktrees/project/alice/requirements.txt").write_text("extra\n")
    assert "Install them in the checkout too" in world.swarm("merge", "alice").stdout


def test_packages_that_have_landed_reach_later_checks_and_worktrees(world):
    python_project(world)
    world.worktree("bob", "touch b")
    world.worktree("alice", "echo extra > requirements.txt; touch $(echo .venv/lib/*/site-packages)/extra.py")
    world.swarm("merge", "alice", "bob", "--check", ".venv/bin/python -c 'import extra'")
    world.worktree("carol", f"{CHANGE}; .venv/bin/python -c 'import extra, shop; assert shop.PRICE == 2'")


def test_a_set_up_cannot_reach_the_activated_virtualenv(world, monkeypatch):
    prefix = python_project(world)
    monkeypatch.setenv("PATH", f"{prefix}/bin:{world.env['PATH']}")
    monkeypatch.setenv("VIRTUAL_ENV", str(prefix))
    install = (
        'python3 -m venv --without-pip .venv && touch "$VIRTUAL_ENV/mark" "$(dirname "$(command -v python)")/tool"'
    )
    tree = world.worktree("alice", setup=install)
    assert [(top / name).exists() for top in (prefix, tree / ".venv") for name in ("mark", "bin/tool")] == [0, 0, 1, 1]


def test_a_virtualenv_in_a_folder_of_them_is_copied(world):
    python_project(world, ".venvs/dev")
    world.worktree("alice", f"{CHANGE}; .venvs/dev/bin/prices | grep 2")


def test_an_included_file_that_the_agent_changed_and_committed_stops_the_delete(world):
    world.repository({"part/.worktreeinclude": "settings\n", ".gitignore": "settings\n"})
    world.write({"part/settings": "mine\n"})
    work = "grep mine settings && echo hers > settings && git add -f settings && git commit -qm Settings"
    world.worktree("alice", work, cwd=world.project / "part")
    assert "Left out" in world.swarm("merge", "alice").stdout
    assert "brings them in: part/settings" in world.error("delete")


def node_project(world, main="index.js"):
    world.repository(
        {
            ".gitignore": "node_modules/\ndist/\n",
            "package.json": '{"workspaces": ["packages/*"], "scripts": {"test": "runner"}}',
            "packages/prices/package.json": json.dumps({"name": "@shop/prices", "version": "1.0.0", "main": main}),
            "packages/prices/index.js": "module.exports = 1\n",
        }
    )
    runner = "#!/usr/bin/env node\nconsole.log(require('@shop/prices'))\n"
    world.write({"node_modules/runner/cli.js": runner, "packages/prices/node_modules/own/index.js": ""})
    world.write({"packages/prices/dist/index.js": "module.exports = 'stale'\n"})
    (world.project / "node_modules/runner/cli.js").chmod(0o755)
    for link, target in ((".bin/runner", "../runner/cli.js"), ("@shop/prices", "../../packages/prices")):
        (world.project / "node_modules" / link).parent.mkdir()
        (world.project / "node_modules" / link).symlink_to(target)


@pytest.mark.skipif(not shutil.which("npm", path="/usr/bin:/usr/local/bin:/opt/homebrew/bin"), reason="needs npm")
@pytest.mark.parametrize("options", SANDBOXES)
def test_a_dependency_that_imports_a_workspace_gets_the_worktrees(world, options):
    node_project(world)
    before = contents(world.project / "node_modules")
    change = "echo 'module.exports = 2' > packages/prices/index.js; ls packages/prices/node_modules"
    command = f"{change}; npm --no-update-notifier test --silent; echo x >> node_modules/runner/cli.js"
    assert teammate_runs(world, command, *options) == "own\n2"
    assert contents(world.project / "node_modules") == before


def test_a_workspace_that_must_be_built_is_named_and_its_stale_build_left_behind(world):
    node_project(world, main="dist/index.js")
    assert teammate_runs(world, "ls packages/prices") == "index.js\nnode_modules\npackage.json"
    assert "packages/prices must be built" in world.spawned


@pytest.mark.parametrize("text", [".env\nconf/\n*.txt\n", "\ufeff# Mine\r\n.env  \r\n\r\n/conf\r\n*.txt"])
def test_worktreeinclude_brings_ignored_files_that_no_rule_guards(world, text):
    world.repository({".gitignore": ".env\nconf/\nother\n", ".worktreeinclude": text, "tracked.txt": "old"})
    world.write(dict.fromkeys((".env", "conf/a", "conf/private", "other", "loose.txt", "tracked.txt"), "mine\n"))
    listing = teammate_runs(world, "cat tracked.txt; echo; find . -type f | sort", "--deny", "Read(conf/private)")
    assert listing.split() == ["old", *"./.env ./.git ./.gitignore ./.worktreeinclude ./conf/a ./tracked.txt".split()]
    assert "conf/private: not copied" in world.spawned
    assert "loose.txt: not copied" in world.spawned
    world.swarm("shutdown")
    world.swarm("delete")


def test_what_was_copied_never_lands_even_if_the_agent_commits_it(world):
    python_project(world, files={".worktreeinclude": ".env\n", ".gitignore": ".env\n_version.py\n"})
    world.write({".env": "KEY=hunter2\n"})
    world.worktree("alice", f"{CHANGE}; git add -f .; git commit -qm All; rm .gitignore; touch b")
    assert [change["path"] for change in world.json("changes")] == [".gitignore", "b", "src/shop/__init__.py"]
    assert "Left out, as copies from the checkout: .env, " in world.swarm("merge", "alice").stdout
    landed = world.git("log", "--name-only", "--format=", "-2").split()
    assert landed == [".gitignore", "b", "src/shop/__init__.py"]
    assert (world.project / ".env").read_text() == "KEY=hunter2\n"
    world.swarm("delete")


def test_each_worktree_has_a_free_port_for_its_set_up_and_its_commands(world):
    world.repository({".gitignore": "port\n"})
    world.swarm("create", "--mode", "bypassPermissions")
    ports = []
    for name in ("alice", "bob"):
        world.model.script(name, call("Bash", command="cat port; echo $SWARM_PORT"))
        world.swarm("spawn", name, "Go", "--worktree", "--setup", "echo $SWARM_PORT > port")
        ports.append(world.calls(name, 2).new.split())
    assert [len(set(pair)) for pair in ports] == [1, 1]
    assert ports[0] != ports[1]
    with socket.socket() as server:
        server.bind(("127.0.0.1", int(ports[0][0])))


def test_a_set_up_gets_no_relative_path_for_a_virtualenv_made_with_copies(world, monkeypatch):
    prefix = python_project(world)
    real = (python := prefix / "bin/python").resolve()
    python.unlink()
    shutil.copy(real, python)
    monkeypatch.setenv("PATH", f"{prefix}/bin:{world.env['PATH']}")
    monkeypatch.setenv("VIRTUAL_ENV", str(prefix))
    tree = world.worktree("alice", setup='printf %s "$PATH" > path')
    assert (tree / "path").read_text() == f"{tree}/.venv/bin:{world.env['PATH']}"
