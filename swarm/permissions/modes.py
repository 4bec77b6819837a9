"""The order of the permission modes."""

from typing import get_args

from swarm_teamfiles.schema import Mode

MODES: tuple[Mode, ...] = get_args(Mode)


def is_wider(mode: Mode, than: Mode) -> bool:
    return MODES.index(mode) > MODES.index(than)


def narrowest(*modes: Mode) -> Mode:
    return min(modes, key=MODES.index)
