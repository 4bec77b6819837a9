"""trust."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Option

from swarm import Grants, Team
from swarm.cli.options import Json
from swarm.cli.output import report, say, say_json
from swarm.tui.tables import paint
from swarm_teamfiles.errors import SwarmError

_STATES = {
    "trusted": ("trusted", "green"),
    "changed": ("changed since you trusted it", "red"),
    "untrusted": ("not trusted", "yellow"),
}


def _lines(grants: Grants) -> Iterator[str]:
    yield from (f"allows {rule}" for rule in grants.as_written)
    for hook in grants.hooks:
        moment = "before" if hook.event == "PreToolUse" else "after"
        yield f"runs {moment} {hook.matcher if hook.matcher.strip('*') else 'every call'}: {hook.command}"
    for name, server in grants.servers.items():
        yield (
            f"starts the MCP server {name}: {server.command_line}"
            if server.command
            else f"connects to the MCP server {name}: {server.url}"
        )
        yield from (f"  with {variable}={value}" for variable, value in server.env.items())
        yield from (f"  with the header {header}: {value}" for header, value in server.headers.items())
        yield from [f"  in {server.cwd}"] if server.cwd else []
    if not (grants.as_written or grants.hooks or grants.servers):
        yield "The hooks that you trusted were removed or turned off."
    if grants.scripts:
        yield f"Read these before you agree. Trust ends if they change: {', '.join(grants.scripts)}"


def trust(
    yes: Annotated[bool, Option("--yes", "-y", help="Agree without being asked.")] = False,
    revoke: Annotated[
        bool, Option("--revoke", help="Take back the trust in this folder's files, and in your own.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show what your Claude settings and this project would allow and run, and ask whether they may."""
    if revoke:
        paths = [str(path) for path in Team.revoke_trust(Path.cwd())]
        text = "\n".join(f"No longer trusted: {path}" for path in paths)
        return report(as_json, {"revoked": paths}, text or "Nothing here was trusted.")
    found = Team.grants(Path.cwd())
    waiting = [grants for grants in found if grants.state != "trusted"]
    if as_json:
        Team.trust(waiting if yes else [])
        return say_json([grants.public for grants in found])
    for grants in found:
        state, color = _STATES[grants.state]
        print(paint(f"{grants.path} ({state})", color))
        say("\n".join("  " + line.replace("\n", "\n      ") for line in _lines(grants)))
    if not waiting:
        return say(
            "All of this is trusted." if found else "There are no allow rules, hooks or MCP servers to trust here."
        )
    if not (yes or _agrees()):
        raise SwarmError("Nothing was trusted. To agree from a script, give --yes.")
    Team.trust(waiting)
    servers = " MCP servers are for agents that are spawned from now on." if any(one.servers for one in waiting) else ""
    return say(f"Trusted, until the content changes. Rules and hooks hold at once, in running teams too.{servers}")


def _agrees() -> bool:
    try:
        return input("Trust this? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        print()
        return False
