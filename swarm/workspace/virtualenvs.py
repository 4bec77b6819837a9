"""Python's environments: finding the one in use and its editable installs, and making a copy work in its new place."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from swarm.workspace.copying import Relocation

_COMPILED = re.compile(r"\.(dylib|so(\.[\d.]+)?)$")
_QUOTED_PATH = re.compile(r"""["'](/[^"'\n]+)["']""")
_SHEBANG = re.compile(rb"#!(/.*/bin/(?:python|pypy)[\w.]*)(.*)\n")
_LONGEST_SHEBANG = 127
_LARGEST_COPIED_LIBRARY = 100_000_000  # bytes. A few larger ones make up most of a virtualenv of gigabytes


def is_virtualenv(folder: Path) -> bool:
    return os.path.isfile(folder / "pyvenv.cfg")


def is_compiled(name: str) -> bool:
    return bool(_COMPILED.search(name))


def can_share(file: os.DirEntry[str]) -> bool:
    """Bytecode, which Python checks against its source, and huge libraries. Neither is ever written in place."""
    return file.name.endswith(".pyc") or (is_compiled(file.name) and file.stat().st_size > _LARGEST_COPIED_LIBRARY)


def site_packages(prefix: Path) -> list[Path]:
    return sorted(folder for folder in prefix.glob("lib/*/*-packages") if folder.resolve() == folder)


def prefix_in_use(env: Mapping[str, str]) -> Path | None:
    """The environment of the `python` that a command would run."""
    path = env.get("PATH", os.defpath)
    program = shutil.which("python", path=path) or shutil.which("python3", path=path)
    return Path(program).parent.parent.resolve() if program else None


def sites_in_use(prefix: Path) -> list[Path]:
    """Where that Python may find packages. It is not asked, since it would run whatever a `.pth` file holds."""
    if is_virtualenv(prefix):
        return site_packages(prefix)
    others = [*prefix.glob("versions/*"), prefix / "local", Path.home() / ".local"]  # pyenv, Debian, `pip --user`
    return [folder for other in (prefix, *others) for folder in site_packages(other)]


def base_installation(virtualenv: Path) -> Path | None:
    """None if its link, which an agent may have made, leads to no Python."""
    top = (virtualenv / "bin/python").resolve().parent.parent
    return top if any(top.glob("lib*/p*y*/os.py")) else None


def _pointers(site: Path) -> list[Path]:
    """The files through which an editable install leads to its source."""
    names = [name for name in os.listdir(site) if name.endswith((".pth", ".egg-link")) or re.match(r"_.*\.py$", name)]
    return [site / name for name in sorted(names) if (site / name).is_file()]


def editable_roots(sites: Iterable[Path], checkout: Path) -> list[Path]:
    """The folders of the checkout from which editable installs are imported."""
    roots: list[Path] = []
    for pointer in (file for site in sites for file in _pointers(site)):
        text = os.fsdecode(pointer.read_bytes())
        if pointer.suffix == ".py":  # an import hook, which names each package
            roots += [Path(path.removesuffix("/__init__.py")).parent for path in _QUOTED_PATH.findall(text)]
        else:
            roots += [Path(line.rstrip()) for line in text.splitlines() if line.startswith("/")]
    return sorted({root.resolve() for root in roots if root.resolve().is_relative_to(checkout)})


def _installed_from_folders(site: Path) -> Iterator[tuple[Path, dict[str, object], Path]]:
    """Each record of such an install, its content, and the folder."""
    for file in site.glob("*.dist-info/direct_url.json"):
        with suppress(ValueError, KeyError, TypeError, OSError):  # not as the standard has it, so no installer uses it
            record = json.loads(file.read_bytes())
            if "dir_info" in record and file.resolve() == file:
                yield file, record, Path(unquote(urlsplit(record["url"]).path))


def frozen_installs(sites: Iterable[Path], checkout: Path) -> list[str]:
    """The checkout's packages that were installed as a copy, which no edit reaches."""
    return [
        file.parent.name.partition("-")[0]
        for site in sites
        for file, record, folder in _installed_from_folders(site)
        if record["dir_info"] != {"editable": True} and folder.resolve().is_relative_to(checkout)
    ]


def relocate(copy: Path, original: Path, relocation: Relocation) -> None:
    """Point a copy's scripts and editable installs at the new place."""
    for script in (copy / "bin").iterdir() if not (copy / "bin").is_symlink() else ():
        if script.is_symlink() and script.name.startswith(("python", "pypy")):
            if os.path.isabs(interpreter := os.readlink(original / "bin" / script.name)):
                script.unlink()
                script.symlink_to(interpreter)  # it has not moved, even if it is kept in the checkout
        else:
            relocation.rewrite(script)
            _mend_shebang(script)
    for site in site_packages(copy):
        for pointer in _pointers(site):
            relocation.rewrite(pointer)
        for file, record, folder in _installed_from_folders(site):
            file.write_text(json.dumps(record | {"url": Path(relocation.of(str(folder))).as_uri()}))


def _mend_shebang(script: Path) -> None:
    """The kernel takes no interpreter whose path is long or has a space, so sh must start such a one."""
    if script.is_symlink() or not script.is_file():
        return
    with open(script, "rb") as file:
        shebang = _SHEBANG.fullmatch(file.readline(5000))
        if not shebang or (b" " not in shebang[1] and len(shebang[0]) <= _LONGEST_SHEBANG):
            return
        rest = file.read()
    python = shlex.quote(os.fsdecode(shebang[1])) + os.fsdecode(shebang[2])
    script.write_bytes(os.fsencode(f"#!/bin/sh\n'''exec' {python} \"$0\" \"$@\"\n' '''\n") + rest)
