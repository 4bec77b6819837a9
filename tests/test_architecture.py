"""The promises of docs/architecture.md that import-linter cannot check."""

import re
import shutil
from pathlib import Path

import pytest

from swarm.testing import call
from swarm.tools import PROMPTS, TOOLS, tools_of

ROOT = Path(__file__).parents[1]
SOURCES = {
    str(path.relative_to(ROOT)): path.read_text()
    for folder in ("swarm", "teamfiles", "mailbox", "panes")
    for path in ROOT.glob(f"{folder}/**/*.py")
}


def files_with(pattern):
    return sorted(name for name, text in SOURCES.items() if re.search(pattern, text))


def test_only_backends_know_which_kind_of_agent_a_member_is():
    asking = files_with(r"\b(member|agent|lead|recipient|target|by|m)\.(cli|program)\b(?!\))|isinstance\(.*Backend")
    assert [name for name in asking if not name.startswith("swarm/backends/")] == []


def test_only_the_lazy_tables_import_by_a_string():
    tables = [
        f"swarm/{folder}__init__.py" for folder in ("", "backends/", "cli/", "ops/", "providers/", "state/", "tools/")
    ]
    assert files_with(r"import_module|resolve_name|__import__") == sorted([*tables, "swarm/providers/anthropic_sdk.py"])


@pytest.mark.parametrize("role", PROMPTS)
def test_each_tool_has_the_name_that_the_table_gives_it(role):
    assert [tool.name for tool in tools_of(role)] == [name for name, _, roles in TOOLS if role in roles]


@pytest.fixture
def follow_recipe(world):
    """Do what a section of the architecture page says, to a copy of the source that the world then runs."""

    def follow(heading):
        section = (ROOT / "docs/architecture.md").read_text().split(f"### {heading}\n")[1].split("\n##")[0]
        (file, code), (table, line) = re.findall(r"```python\n# (\S+)\n(.*?)```", section, re.DOTALL)
        assert line.count("\n") == 1
        copy = world.root / "source"
        shutil.copytree(ROOT / "swarm", copy / "swarm")
        (copy / file).write_text(code)
        text, count = re.subn(
            r"(?m)^(PROVIDERS|BACKENDS|TOOLS) = .\n", lambda start: start[0] + line, (copy / table).read_text()
        )
        assert count == 1
        (copy / table).write_text(text)
        world.env["PYTHONPATH"] = str(copy)

    return follow


@pytest.mark.cold
def test_a_provider_is_one_file_and_one_line(world, follow_recipe):
    follow_recipe("A provider")
    done = world.swarm("run", "Go", "--model", "toy:small", env={"ANTHROPIC_API_KEY": None, "TOY_KEY": "secret"})
    assert done.stdout == "Hello from small.\n"


@pytest.mark.cold
def test_a_backend_is_one_file_and_one_line(world, follow_recipe):
    follow_recipe("A backend")
    world.swarm("create", "--no-console")
    world.swarm("spawn", "eve", "Go", "--cli", "toy", env={"ANTHROPIC_API_KEY": None})
    world.shows("eve", "I have been sent 1 message(s).")
    assert world.json("inbox", "--wait", "30")[0]["text"] == "I have been sent 1 message(s)."


@pytest.mark.cold
def test_a_tool_is_one_file_and_one_line(world, follow_recipe):
    follow_recipe("A tool")
    (result,) = world.run(call("CountWords", text="one two"), options=("--ask", "Bash", "--allow", "CountWords"))
    assert result["content"] == "2"
