import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from swarm.cli import build
from swarm.config.settings import Config, parse_toml
from swarm.config.templates import Template, Workflow

ROOT = Path(__file__).parents[2]
PAGES = [page for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")) if page.name != "commands.md"]


def test_the_command_reference_has_not_drifted():
    printed = subprocess.check_output([sys.executable, ROOT / "scripts/reference.py"], text=True)
    assert printed == (ROOT / "docs/commands.md").read_text(), "Run `make reference`."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_files_and_links_of_a_page_are_real(page):
    text = page.read_text()
    for line in re.findall(r"^swarm .*", "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)), re.MULTILINE):
        command, words = typer.main.get_command(build()), shlex.split(line, comments=True)[1:]
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("swarm", words)
    shapes = {"config.toml": Config, "team.toml": Template, "release.toml": Workflow}
    for name, body in re.findall(r"```toml\n# \S*?(\w+\.toml)\n(.*?)```", text, re.DOTALL):
        parse_toml(body, page, shapes[name])
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
