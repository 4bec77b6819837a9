"""Telling the files that a tool can make again from those that would be lost with their folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

_CACHE_NAME = re.compile(
    r"""__pycache__ | node_modules | \.DS_Store | \.coverage(\..*)? | .*\.(py[co]|egg-info|tsbuildinfo)
    | \.(pytest|mypy|ruff|import_linter|grimp)_cache | \.(parcel|sass)-cache | \.(eslint|stylelint)cache
    | \.(hypothesis|tox|nox|eggs|gradle|turbo|next|nuxt|svelte-kit|nyc_output|dart_tool)""",
    re.VERBOSE,
)
_CACHE_MARKS = ("pyvenv.cfg", "CACHEDIR.TAG")  # a virtualenv; a folder that says it is a cache, as cargo's target does


def files_but_caches(path: Path) -> Iterator[Path]:
    if _CACHE_NAME.fullmatch(path.name) or any(os.path.exists(path / mark) for mark in _CACHE_MARKS):
        return
    if path.is_symlink() or path.is_file():
        yield path
    elif path.is_dir():
        for child in sorted(path.iterdir()):
            yield from files_but_caches(child)
