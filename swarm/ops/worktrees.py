"""Giving a member a worktree that is ready to work in, and removing it without losing anything."""

import os
import random
import shutil
import socket
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from swarm import ops
from swarm.config.settings import load_config
from swarm.ops.models import for_commands
from swarm.ops.policy import team_policy
from swarm.permissions.access import Roots, Target
from swarm.permissions.paths import PathJudge
from swarm.state.members import all_agents, get_member
from swarm.workspace import environments, submodules, worktree
from swarm.workspace.edits import EditLog
from swarm.workspace.git import attempt, checkout_of, current_branch, has_commit, is_ancestor
from swarm.workspace.processes import end_descendants, run_script
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import locked, make_private_folder, read_file, replace_file, with_room
from swarm_teamfiles.names import derived_id, new_id
from swarm_teamfiles.schema import AgentMember, Member, Worktree
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import headline, some_of

SETUP_TIMEOUT = 1800
_PORTS = range(20_000, 32_000)  # below those that systems hand out for outgoing connections


def edit_log(store: Store) -> EditLog:
    return EditLog(store.paths.root / "history", store.paths.home / "edits.lock")


def git_lock(store: Store) -> AbstractContextManager[int]:
    return locked(store.paths.home / "git.lock", 600)


def all_worktrees(store: Store) -> dict[str, Worktree]:
    return {member.name: member.worktree for member in all_agents(store) if member.worktree}


def worktree_around(store: Store, folder: str | Path) -> Worktree | None:
    """A subagent works in its parent's, and a worktree may branch from another."""
    if not Path(folder).is_relative_to(store.paths.worktrees):
        return None
    return next((tree for tree in all_worktrees(store).values() if Path(folder).is_relative_to(tree.path)), None)


def worktree_of(store: Store, member: Member) -> Worktree | None:
    """The one that it works in."""
    return (member.worktree if member.is_agent else None) or worktree_around(store, store.read().cwd_of(member))


def create_worktree(
    store: Store, name: str, folder: Path, setup: str | None, base: str | None
) -> tuple[Worktree, Path]:
    """A worktree of `base`, or of the commit that a folder is at, and the same folder within it."""
    checkout, branch = checkout_of(folder), f"swarm/{store.name}/{name}"
    start = attempt(
        checkout, "rev-parse", "--verify", "--end-of-options", f"{base or 'HEAD'}^{{commit}}"
    ).stdout.strip()
    if not start:
        raise SwarmError(f"{checkout} has no branch, tag or commit {headline(str(base))!r}.")
    tree = Worktree(
        path=str(store.paths.worktrees / name),
        branch=f"{branch}-{new_id('')}" if has_commit(checkout, f"refs/heads/{branch}") else branch,
        start=start,
        checkout=str(checkout),
        checkout_branch=current_branch(checkout),
        setup=setup or store.read().worktree_setup or load_config(store.paths.home).worktree_setup,
    )
    cwd = Path(tree.path) / folder.relative_to(checkout)
    make(store, tree, cwd)
    if not tree.setup and base is None and (donor := donor_for(store, tree)):
        for environment, source in environments.of_worktree(donor).items():
            environments.replace_environment(
                Path(tree.path), environment, source, {donor.path: tree.path}, may_share=False
            )
    return tree, cwd


def _packages(tree: Worktree) -> str:
    """A digest of those that the checkout has, where the worktree's environments came from."""
    return derived_id("", [environments.packages_in(path) for path in environments.originals(tree).values()])


def _donor_file(store: Store, tree: Worktree) -> Path:
    return store.paths.merges / derived_id(".donor-", tree.checkout)


def note_new_packages(store: Store, tree: Worktree) -> bool:
    """Work that changed the list of packages has landed. Says whether its worktree has any that the checkout lacks."""
    originals = environments.originals(tree)
    if all(
        name in originals and environments.packages_in(own) == environments.packages_in(originals[name])
        for name, own in environments.of_worktree(tree).items()
    ):
        return False
    replace_file(_donor_file(store, tree), f"{_packages(tree)} {Path(tree.path).name}")
    return True


def donor_for(store: Store, tree: Worktree) -> Worktree | None:
    """The worktree that has the packages which the branch now needs, until the person installs them too."""
    if not (file := _donor_file(store, tree)).exists():
        return None
    packages, name = read_file(file).decode().split()
    donor = all_worktrees(store).get(name)
    return donor if donor and Path(donor.path).is_dir() and _packages(donor) == packages else None


def make(store: Store, tree: Worktree, cwd: Path) -> None:
    """Make the worktree that a record describes, and complete the record. If that fails, nothing is left."""
    folder, checkout = Path(tree.path), Path(tree.checkout)
    if folder.exists():
        raise SwarmError(f"There is already a worktree {folder}. Choose another name, or remove it.")
    make_private_folder(store.paths.worktrees)
    tree.port = _free_port({other.port for other in all_worktrees(store).values()})
    paths = PathJudge(team_policy(store, checkout), Roots(checkout, store.paths.home, store.paths.scratch))

    def is_denied(path: str) -> bool:
        target, judges = Target(Path(path), Path(path)), (paths, paths.with_ask_rules_denying)
        return paths.hides_files and any(judge.denial("Read", target, by_path_only=True) for judge in judges)

    def add() -> None:
        with git_lock(store):
            worktree.add_worktree(tree)

    provisioner = environments.Provisioner(tree, worktree_around(store, checkout), is_denied)
    with environments.drafts_beside(folder) as drafts, ThreadPoolExecutor(1) as beside:
        copying = None if tree.setup else beside.submit(provisioner.copy_environments, drafts)
        with_room(folder, add)
        try:
            cwd.mkdir(parents=True, exist_ok=True)
            submodules.check_out(folder, checkout)
            if copying:
                copying.result()
                provisioner.install_environments()
            provisioner.include_files(environments.wanted_files(checkout, cwd.relative_to(folder)))
            if tree.setup:
                _set_up(store, tree.setup, cwd, tree, provisioner.setup_variables(os.environ))
            provisioner.redirect_imports()
            if tree.setup or tree.included:
                worktree.note_set_up(tree)
        except BaseException:
            remove(tree)
            raise


def _free_port(taken: Collection[int | None]) -> int | None:
    for port in random.sample(_PORTS, 100):
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            if port not in taken:
                return port
    return None


def _set_up(store: Store, command: str, cwd: Path, tree: Worktree, variables: dict[str, str]) -> None:
    env = for_commands(store) | variables
    env |= {"SWARM_CHECKOUT": tree.checkout, "SWARM_PORT": str(tree.port or "")}
    launch = (command, SETUP_TIMEOUT, "", str(cwd), env, _owner_of_set_up(tree))
    if store.read().sandbox and worktree_around(store, tree.checkout):  # whose commits nobody has approved
        status, printed = ops.sandboxes.for_set_up(store, tree, cwd).run_script(*launch)
    else:
        status, printed = run_script(*launch)
    if status != 0:
        how = "did not end within 30 minutes" if status is None else f"exited with status {status}"
        lines = printed.split("\n")
        shown = lines if len(lines) <= 20 else [*lines[:10], "…", *lines[-10:]]
        raise SwarmError("\n".join([f"The worktree's set-up command, `{command}`, {how}.", *shown]).strip())


def _owner_of_set_up(tree: Worktree) -> str:
    """What a set-up leaves running lasts as long as the worktree."""
    return derived_id("w", tree.path)


def owner_of_check(tree: Worktree) -> str:
    return derived_id("c", tree.path)


def check_worktree_for(store: Store, tree: Worktree) -> Worktree:
    """The record that the check's worktree begins with. Worktrees that were made alike share one."""
    path = store.paths.worktrees / derived_id(".check-", tree.checkout, tree.setup)
    return Worktree(path=str(path), branch="", start=tree.start, checkout=tree.checkout, setup=tree.setup)


def describe_place(member: AgentMember) -> str:
    """For whoever has spawned it. Empty if it works in the team's folder."""
    if not (tree := member.worktree):
        return f"It works in {member.cwd}." if member.project else ""
    lines = [f"It works in {member.cwd}, on the branch {tree.branch}, from the commit {tree.start[:7]}."]
    if tree.checkout_branch and not is_ancestor(tree.checkout, tree.start, "HEAD"):
        lines.append(f"Its own commits will land on {tree.checkout_branch}, unless you merge with --into.")
    if copied := tree.environments + tree.included:
        lines.append(f"Copied into it: {some_of(copied)}.")
    return "\n".join(lines + [f"Warning: {warning}" for warning in tree.warnings])


def remove(tree: Worktree, *, keep_branch: bool = False) -> None:
    end_descendants(_owner_of_set_up(tree))
    if not tree.branch:
        end_descendants(owner_of_check(tree))
    worktree.remove_worktree(tree, keep_branch=keep_branch)


def left_behind(store: Store, tree: Worktree) -> str:
    """What a worktree holds that no merge brings in, in sentences. Empty if nothing."""
    if not (Path(tree.path).is_dir() and Path(tree.checkout).is_dir()):
        return ""
    written = [path for path, edits in edit_log(store).in_effect().items() if edits and path.startswith(tree.path)]
    sentences = []
    if files := worktree.leftover_files(tree, written):
        sentences.append(
            f"{tree.path} has files that git ignores or does not see, so no merge brings them in: {some_of(files)}. "
            "Move out those that you want."
        )
    if commits := worktree.leftover_commits(tree):
        sentences.append(
            f"{tree.path} has commits that are on none of your branches: {some_of(commits)}. "
            "Merge them there, or keep them with `git branch NAME COMMIT` (from a submodule, push that to origin)."
        )
    return " ".join(sentences)


def all_left_behind(store: Store, name: str | None) -> list[str]:
    members = [get_member(store, store.read(), name)] if name else all_agents(store)
    trees = [member.worktree for member in members if member.is_agent and member.worktree]
    return [text for tree in trees if (text := left_behind(store, tree))]


def with_unmerged_work(store: Store) -> dict[str, Worktree]:
    edit_log(store).recover()
    return {name: tree for name, tree in all_worktrees(store).items() if worktree.has_unmerged_work(tree)}


def check_nothing_is_lost(store: Store, kept: Collection[str]) -> None:
    """`kept` are the branches that will stay."""
    errors = []
    if unmerged := {name: tree for name, tree in with_unmerged_work(store).items() if tree.branch not in kept}:
        errors.append(f"The worktree of {', '.join(unmerged)} holds work that is not merged:")
        errors += [f"  {tree.path} (branch {tree.branch})" for tree in unmerged.values()]
        errors.append("Bring it in with `swarm merge NAME`, or leave it as branches with `--keep-branches`.")
    errors += all_left_behind(store, None)
    if errors:
        raise SwarmError("\n".join([*errors, "`swarm delete --force` discards all that."]))


def remove_all(store: Store, kept: Collection[str]) -> None:
    trees = list(all_worktrees(store).values())
    checks = {check.path: check for tree in trees if Path((check := check_worktree_for(store, tree)).path).exists()}
    nested_first = sorted(trees, key=lambda tree: not Path(tree.checkout).is_relative_to(store.paths.worktrees))
    for tree in [*checks.values(), *nested_first]:
        remove(tree, keep_branch=tree.branch in kept)
    for draft in store.paths.worktrees.glob(".draft-*"):  # of a spawn that was killed
        shutil.rmtree(draft, ignore_errors=True)
    if store.paths.worktrees.is_dir() and not any(store.paths.worktrees.iterdir()):
        store.paths.worktrees.rmdir()
