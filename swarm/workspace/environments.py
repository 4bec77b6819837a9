"""What a worktree needs that git does not hold: virtualenvs, node_modules, and the files of .worktreeinclude.

Each is copied, so that nothing that is done in the worktree reaches the checkout's own.
"""

import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from swarm.permissions.paths import is_secret
from swarm.workspace import copying, virtualenvs
from swarm.workspace.copying import Relocation
from swarm.workspace.git import attempt, listing
from swarm_teamfiles.errors import explain
from swarm_teamfiles.files import is_full
from swarm_teamfiles.schema import Worktree
from swarm_teamfiles.text import some_of

INCLUDE_FILE = ".worktreeinclude"
_LARGEST_BUILT_FILE = 10_000_000  # bytes. A larger one is more likely to be the person's data
_PATH_VARIABLES = ("PATH", "PYTHONPATH", "NODE_PATH", "VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")
_MANIFEST = re.compile(
    r"(.*/)?(package\.json|.*-lock\.(json|yaml)|.*\.lock|pyproject\.toml|setup\.(py|cfg)|Pipfile|requirements.*\.(txt|in))"
)
_LOCK_FILES = {
    "virtualenv": ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock"),
    "node_modules": ("package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock"),
}


def untracked(folder: Path) -> list[str]:
    """Ignored or not. A folder with no tracked file is one entry."""
    return [name.removesuffix("/") for name in listing(folder, "ls-files", "-z", "--others", "--directory")]


def find(folder: Path, names: list[str], *, follow_links: bool) -> dict[str, Path]:
    """The environments among a folder's untracked entries, each with where it really is."""
    holders = [
        folder / name for name in names if "env" in Path(name).name and not virtualenvs.is_virtualenv(folder / name)
    ]
    inner = [str(file.parent.relative_to(folder)) for holder in holders for file in holder.glob("*/pyvenv.cfg")]
    paths = {
        name: folder / name for name in names + inner if follow_links or (folder / name).resolve() == folder / name
    }
    return {
        name: path.resolve()
        for name, path in paths.items()
        if virtualenvs.is_virtualenv(path) or (path.name == path.resolve().name == "node_modules" and path.is_dir())
    }


def declares_packages(names: Iterable[str]) -> bool:
    return any(map(_MANIFEST.fullmatch, names))


def packages_in(environment: Path) -> list[object]:
    """It is equal for two environments that have the same packages."""
    if virtualenvs.is_virtualenv(environment):
        return [sorted(set(os.listdir(site)) - {"__pycache__"}) for site in virtualenvs.site_packages(environment)]
    names = sorted(path.name for path in environment.glob("[!.]*"))
    records = [environment / name for name in (".package-lock.json", ".pnpm/lock.yaml", ".yarn-integrity")]
    return [names, *(record.read_bytes() for record in records if record.is_file())]


def copy_environment(source: Path, draft: Path, relocation: Relocation, *, may_share: bool) -> None:
    """With `may_share`, the files that `virtualenvs.can_share` names are links to the originals."""
    if virtualenvs.is_virtualenv(source):
        copying.copy(str(source), str(draft), relocation, is_shared=lambda e: may_share and virtualenvs.can_share(e))
        virtualenvs.relocate(draft, source, relocation)
    else:
        caches = (f"{source}/.cache", f"{source}/.vite")  # which hold the checkout's code, compiled
        copying.copy(str(source), str(draft), relocation, is_left_out=caches.__contains__)
        for script in (draft / ".bin").glob("*") if not (draft / ".bin").is_symlink() else ():
            relocation.rewrite(script)
    copying.remove(draft / ".gitignore")
    (draft / ".gitignore").write_text("*\n")


def is_free(folder: Path, name: str) -> bool:
    """Whether something can be put there without going through a link or replacing anything."""
    path = folder / name
    return path.parent.resolve() == path.parent and not os.path.lexists(path)


@contextmanager
def drafts_beside(folder: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder.parent) as drafts:
        yield Path(drafts)


def replace_environment(folder: Path, name: str, source: Path, moves: dict[str, str], *, may_share: bool) -> None:
    """Give a worktree a copy of another environment, unless its own has the same packages."""
    path = folder / name
    if path.parent.resolve() != path.parent or not path.parent.is_dir() or path.is_symlink():
        return
    if path.is_dir() and packages_in(path) == packages_in(source):
        return
    with drafts_beside(folder) as drafts:
        copy_environment(source, drafts / "new", Relocation(moves), may_share=may_share)
        if path.exists():
            path.rename(drafts / "old")
        (drafts / "new").rename(path)


def of_worktree(tree: Worktree) -> dict[str, Path]:
    return find(Path(tree.path), untracked(Path(tree.path)), follow_links=False)


def originals(tree: Worktree) -> dict[str, Path]:
    """The environments that a worktree's were copied from, and that are still there."""
    sources = {os.path.relpath(new, tree.path): Path(old) for old, new in tree.moved.items()}
    return {name: sources[name] for name in tree.environments if name in sources and sources[name].is_dir()}


def wanted_files(checkout: Path, folder: Path) -> list[str]:
    """The untracked entries that .worktreeinclude names, which is looked for from the top down to a folder."""
    if not any((checkout / step / INCLUDE_FILE).is_file() for step in (folder, *folder.parents)):
        return []
    wanted = ("--others", "--ignored", "--directory", f"--exclude-per-directory={INCLUDE_FILE}")
    return listing(checkout, "ls-files", "-z", *wanted)


class Provisioner:
    """Fills one new worktree, and notes in its record what was brought and what could not be."""

    def __init__(self, tree: Worktree, outer: Worktree | None, is_denied: Callable[[str], bool]) -> None:
        """`outer` is the worktree that this one branches from, if it is not the person's checkout."""
        self._tree, self._outer, self._is_denied = tree, outer, is_denied
        self._folder, self._checkout = Path(tree.path), Path(tree.checkout)
        self._untracked: list[str] = []
        self._drafts: dict[str, tuple[Path, Path]] = {}  # by name: the original, and the copy that waits
        self._in_use = virtualenvs.prefix_in_use(os.environ)
        tree.moved = {tree.checkout: tree.path}
        if outer:
            tree.moved |= {old: Relocation(tree.moved).of(new) for old, new in outer.moved.items()}
            tree.needs, tree.python_path = list(outer.needs), list(outer.python_path)

    def copy_environments(self, drafts: Path) -> None:
        """To a folder beside the worktree, so that it can be done while git writes that."""
        tree = self._tree
        self._untracked = untracked(self._checkout)
        found = find(self._checkout, self._untracked, follow_links=not self._outer)
        if not self._outer:
            found = self._activated(found) | found
        tree.moved |= {str(source): str(self._folder / name) for name, source in found.items()}
        for number, (name, source) in enumerate(found.items()):
            with self._noting_failure(name):
                copy_environment(source, drafts / str(number), Relocation(tree.moved), may_share=not self._outer)
                self._drafts[name] = (source, drafts / str(number))

    def _activated(self, found: dict[str, Path]) -> dict[str, Path]:
        """The virtualenv in use, if it is the project's though it is not where one is looked for."""
        prefix = self._in_use
        if not prefix or prefix in found.values() or not virtualenvs.is_virtualenv(prefix):
            return {}
        if self._checkout in prefix.parents:
            return {str(prefix.relative_to(self._checkout)): prefix}
        is_projects = virtualenvs.editable_roots(virtualenvs.site_packages(prefix), self._checkout)
        return {".venv": prefix} if is_projects and not prefix.is_relative_to(self._checkout) else {}

    @contextmanager
    def _noting_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if is_full(error):
                raise
            self._tree.warnings.append(f"{name} could not be copied from the checkout ({explain(error)}).")

    def install_environments(self) -> None:
        """Once the worktree is there."""
        tree = self._tree
        for name, (source, draft) in self._drafts.items():
            if not is_free(self._folder, name):
                tree.warnings.append(f"{name} was not copied from the checkout: the commit has a file in its place.")
                continue
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            draft.rename(self._folder / name)
            tree.environments.append(name)
            if virtualenvs.is_virtualenv(source) and not self._outer:
                tree.needs += map(str, filter(None, [source, virtualenvs.base_installation(source)]))
        for name in tree.environments:
            if virtualenvs.is_virtualenv(source := self._drafts[name][0]):
                self._complete_editable_installs(virtualenvs.site_packages(source), name)
            else:
                self._check_workspaces(self._folder / name)
        self._check_lock_files()

    def _complete_editable_installs(self, sites: list[Path], environment: str) -> None:
        """A build writes files into packages, such as a version module, translations or an extension."""
        warnings, roots = self._tree.warnings, virtualenvs.editable_roots(sites, self._checkout)

        def is_built(path: Path) -> bool:
            if path.suffix in (".so", ".dylib", ".egg-info"):
                return True
            folders = [folder for folder in path.parents if self._checkout in folder.parents]
            is_in_package = any((folder / "__init__.py").exists() for folder in folders)
            is_small = is_in_package and path.is_file() and path.stat().st_size < _LARGEST_BUILT_FILE
            return is_small and not (is_secret(path) or path.suffix == ".pyc" or path.name == ".DS_Store")

        paths = [path for name in self._untracked if is_built(path := self._checkout / name)]
        names = [str(path.relative_to(self._checkout)) for path in paths if any(map(path.is_relative_to, roots))]
        if compiled := [name for name in self._bring(self._ignored(names)) if virtualenvs.is_compiled(name)]:
            warnings.append(f"{some_of(compiled)}: compiled in the checkout. Build again after changing its sources.")
        relative = [str(root.relative_to(self._checkout)) for root in roots]
        if missing := [name for name in relative if not (self._folder / name).exists()]:
            warnings.append(f"{environment} imports from {some_of(missing)}, which git does not hold. Install again.")
        if frozen := virtualenvs.frozen_installs(sites, self._checkout):
            warnings.append(
                f"{environment} has {some_of(frozen)} installed as a copy, so tests may not import the worktree's "
                "code. Install it there with `pip install -e`."
            )

    def _check_workspaces(self, modules: Path) -> None:
        """What was built from the checkout's sources is left behind, since it would hide the worktree's changes."""
        links = [path for pattern in ("[!.@]*", "@*/*") for path in modules.glob(pattern) if path.is_symlink()]
        unbuilt = []
        for package in (link.resolve() for link in links):
            if package.is_relative_to(self._folder) and "node_modules" not in package.parts:
                name = package.relative_to(self._folder)
                entries = [name / entry for entry in _entry_points(package)]
                if any((self._checkout / e).exists() and not (self._folder / e).exists() for e in entries):
                    unbuilt.append(str(name))
        if unbuilt:
            self._tree.warnings.append(f"{some_of(unbuilt)} must be built before other packages can import from there.")

    def _check_lock_files(self) -> None:
        copied = {"node_modules" if name.endswith("node_modules") else "virtualenv" for name in self._tree.environments}
        for kind, names in _LOCK_FILES.items():
            if kind not in copied and (lock := next((name for name in names if (self._folder / name).exists()), None)):
                self._tree.warnings.append(f"There is a {lock}, but no {kind} to copy. Install the dependencies first.")

    def include_files(self, names: list[str]) -> None:
        """Of the wanted files, those that git ignores."""
        names = [n for n in names if not any(Path(n).is_relative_to(copied) for copied in self._tree.environments)]
        ignored = self._ignored(names)
        folders = [name for name in names if name.endswith("/") and name not in ignored]
        if folders:  # git may not ignore a folder, and yet all that is in it
            inner = listing(self._checkout, "--literal-pathspecs", "ls-files", "-z", "--others", "--", *folders)
            names = list(dict.fromkeys(name for name in names + inner if name not in folders))
            ignored = self._ignored(names)
        self._bring(ignored)
        if refused := sorted(set(names) - set(ignored)):
            self._tree.warnings.append(f"{some_of(refused)}: not copied for {INCLUDE_FILE}, as git does not ignore it.")

    def _ignored(self, names: list[str]) -> list[str]:
        if not names:
            return []
        marked = [f"{name.rstrip('/')}/" if _is_folder(self._checkout / name) else name for name in names]
        asked = attempt(self._folder, "check-ignore", "-z", "--stdin", stdin="\0".join(f"./{name}" for name in marked))
        return [name.removeprefix("./") for name in asked.stdout.split("\0")[:-1]]

    def _bring(self, names: list[str]) -> list[str]:
        tree, denied, brought = self._tree, [], []
        relocation = Relocation(tree.moved)

        def is_left_out(path: str) -> bool:
            if self._is_denied(path):
                denied.append(os.path.relpath(path, self._checkout))
                return True
            return False

        for name in (name.removesuffix("/") for name in names):
            if is_free(self._folder, name) and not is_left_out(str(source := self._checkout / name)):
                with self._noting_failure(name):
                    (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
                    copying.copy(str(source), str(self._folder / name), relocation, is_left_out=is_left_out)
                    if virtualenvs.is_virtualenv(source) and not source.is_symlink():
                        virtualenvs.relocate(self._folder / name, source, relocation)
                    brought.append(name)
        if denied:
            tree.warnings.append(f"{some_of(denied)}: not copied from the checkout, as a rule guards it.")
        tree.included += brought
        return brought

    def setup_variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """A set-up must not install into the project's activated virtualenv, so that is the one that it will make."""
        for name, prefix in self._activated({}).items():
            self._tree.moved[str(prefix)] = str(own := self._folder / name)
            instead = os.pathsep.join(f"{top}/bin" for top in (own, virtualenvs.base_installation(prefix)) if top)
            path = [instead if Path(entry).resolve() == prefix / "bin" else entry for entry in os.get_exec_path(env)]
            named = [key for key in ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT") if key in env]
            return dict.fromkeys(named, str(own)) | {"PATH": os.pathsep.join(path)}
        return {}

    def redirect_imports(self) -> None:
        """If the Python in use has no copy here and would import the checkout, put the worktree first on its path."""
        tree, prefix = self._tree, self._in_use
        if self._outer or not prefix or _moved(Relocation(tree.moved), str(prefix)) != str(prefix):
            return
        if roots := virtualenvs.editable_roots(virtualenvs.sites_in_use(prefix), self._checkout):
            tree.python_path = [str(root.relative_to(self._checkout)) for root in roots]
            tree.warnings.append(
                f"The Python in {prefix} is shared with the checkout. PYTHONPATH makes it import the worktree's code, "
                "but installing a package would change it for everyone."
            )


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _entry_points(package: Path) -> list[str]:
    found: list[str] = []
    with suppress(OSError, ValueError, AttributeError):  # then Node cannot import it in the checkout either
        manifest = json.loads((package / "package.json").read_bytes())
        pending = [manifest.get("main"), manifest.get("exports")]
        while pending:
            if isinstance(entry := pending.pop(), str):
                found.append(entry)
            elif isinstance(entry, dict):
                pending += [value for condition, value in entry.items() if condition != "types"]
    return found


def _moved(relocation: Relocation, path: str) -> str:
    return new if os.path.exists(new := relocation.of(path)) else path


def variables(tree: Worktree, env: Mapping[str, str]) -> dict[str, str]:
    """What must differ from the person's variables for a command to use the worktree, and not the checkout."""
    relocation = Relocation(tree.moved or {tree.checkout: tree.path})
    changed = {
        name: os.pathsep.join(_moved(relocation, path) for path in env[name].split(os.pathsep))
        for name in _PATH_VARIABLES
        if name in env
    }
    if tree.python_path:
        first = [str(Path(tree.path, name)) for name in tree.python_path]
        changed["PYTHONPATH"] = os.pathsep.join(filter(None, [*first, changed.get("PYTHONPATH")]))
    if any(virtualenvs.is_virtualenv(Path(tree.path, name)) for name in tree.environments):
        changed["UV_NO_SYNC"] = "1"  # or `uv run` would build the project again, which needs the network
    if tree.port:
        changed["SWARM_PORT"] = str(tree.port)
    return {name: value for name, value in changed.items() if value != env.get(name)}
