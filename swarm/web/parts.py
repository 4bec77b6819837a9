"""Drawing a template as named parts, so that only those that change are sent and replaced.

In a template, `{% call part("name") %}<one-element>{% endcall %}` makes a part. Parts may hold parts.
"""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from swarm import Team
from swarm.display import diffs, labels, phrases
from swarm.providers.usage import dollars
from swarm.web import markup
from swarm_teamfiles.text import headline, plural, visible, visible_output


def link(team: str, *path: str, **query: object) -> str:
    given = urlencode({key: value for key, value in query.items() if value})
    return "#/" + "/".join(quote(part, safe="") for part in ("team", team, *path)) + (f"?{given}" if given else "")


def route(team: str, *path: str) -> str:
    return "/" + "/".join(quote(part, safe="") for part in path) + f"?{urlencode({'team': team})}"


@pass_context
def _part(context: Context, *name: object, caller: Callable[[], str]) -> Markup:
    key = "/".join(quote(str(word), errors="backslashreplace") for word in name)
    context["parts"][key] = str(caller()).strip()
    return Markup('<template data-part="{}"></template>').format(key)


def _safe(value: object) -> object:
    """Whatever a template prints has its control characters spelt out."""
    return visible(value) if type(value) is str else value


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_safe,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {"part": _part, "link": link, "route": route, "trouble_of": Team.trouble_of}
_TEMPLATES.globals |= {"diffs": diffs, "labels": labels, "phrases": phrases, "plural": plural}
_TEMPLATES.filters |= {"markdown": markup.markdown, "output": visible_output, "coloured": markup.coloured}
_TEMPLATES.filters |= {"headline": headline, "dollars": dollars}


def draw(template: str, values: dict[str, Any]) -> dict[str, str]:
    """The parts by name. Each comes after those that it holds."""
    parts: dict[str, str] = {}
    _TEMPLATES.get_template(f"{template}.html").render(values, parts=parts)
    return parts
