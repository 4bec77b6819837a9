"""Cost over time, as stacked areas in a box of 100 by 100."""

import math
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from swarm import Team
from swarm_teamfiles.clock import timestamp

_STEPS = 60
_MOST_BANDS = 6


@dataclass(frozen=True)
class Band:
    name: str
    total: Decimal
    points: str


@dataclass(frozen=True)
class Chart:
    start: str
    end: str
    top: float  # dollars
    bands: list[Band]  # from the bottom


def _round_up(amount: float) -> float:
    power = 10.0 ** math.floor(math.log10(amount))
    return next(step * power for step in (1, 2, 4, 6, 8, 10) if step * power >= amount)


def cost_chart(team: Team, since: str) -> Chart | None:
    """Those who cost least are one band."""
    start = datetime.fromisoformat(max(since, team.info.created)).timestamp()
    end = max(math.ceil(datetime.now().timestamp()), start + 1)
    moments = [timestamp(round((start + (end - start) * step / _STEPS) * 1e9)) for step in range(_STEPS + 1)]
    totals = team.spent_at(moments)
    names = sorted((name for name, total in totals[-1].items() if total), key=lambda name: -totals[-1][name])
    if not names:
        return None
    groups = {name: [name] for name in names}
    if len(names) > _MOST_BANDS:
        rest = names[_MOST_BANDS - 1 :]
        groups = {name: [name] for name in names[: _MOST_BANDS - 1]} | {f"{len(rest)} others": rest}
    top, below, bands = _round_up(float(sum(totals[-1].values()))), [0.0] * len(moments), []
    for label, members in groups.items():
        own = [sum((at[name] for name in members), Decimal(0)) for at in totals]
        above = [floor + float(amount) for floor, amount in zip(below, own, strict=True)]
        outline = [*enumerate(above), *reversed([*enumerate(below)])]
        points = " ".join(f"{100 * step / _STEPS:.2f},{100 - 100 * amount / top:.2f}" for step, amount in outline)
        bands.append(Band(label, own[-1], points))
        below = above
    return Chart(moments[0], moments[-1], top, bands)
