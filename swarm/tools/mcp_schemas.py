"""An MCP tool's schema as the API takes it. One bad schema would fail every request. The server still checks calls."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from swarm_teamfiles.names import derived_id

_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
_KEY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")


def _is_type(value: object) -> bool:
    names = value if isinstance(value, list) else [value]
    return bool(names) and all(name in _TYPES for name in names) and len(set(names)) == len(names)


def _is_pattern(value: Any) -> bool:
    try:
        return bool(re.compile(value))
    except (re.error, TypeError):
        return False


# The keywords that are kept, each if its value is one that JSON Schema 2020-12 allows.
_PLAIN: dict[str, Callable[[Any], bool]] = {
    "type": _is_type,
    "pattern": _is_pattern,
    "enum": lambda value: isinstance(value, list),
    **dict.fromkeys(("const", "default"), lambda _: True),
    **dict.fromkeys(("description", "format"), lambda value: isinstance(value, str)),
    **dict.fromkeys(("minimum", "maximum"), lambda value: type(value) in (int, float)),
    **dict.fromkeys(
        ("minLength", "maxLength", "minItems", "maxItems"), lambda value: type(value) is int and value >= 0
    ),
}


class ToolSchema:
    def __init__(self, given: dict[str, Any]) -> None:
        self._originals: dict[str, str] = {}  # of the keys that had to be renamed, such as `$filter`
        self._definitions = {**_object(given.get("definitions")), **_object(given.get("$defs"))}
        self._definitions |= {ref: target for ref in _references(given) if (target := _resolve(given, ref))}
        self.standard: dict[str, Any] = self._top(given)

    def arguments_for_server(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._originals.get(key, key): self.arguments_for_server(inner) for key, inner in value.items()}
        return [self.arguments_for_server(inner) for inner in value] if isinstance(value, list) else value

    def _key(self, name: str) -> str:
        if _KEY.fullmatch(name):
            return name
        renamed = f"{re.sub(r'[^a-zA-Z0-9_.-]', '', name)[:57]}_{derived_id('', name, length=4)}"
        self._originals[renamed] = name
        return renamed

    def _top(self, given: dict[str, Any]) -> dict[str, Any]:
        """An object with no alternatives: their properties are offered side by side."""
        kept: dict[str, Any] = self._standard(given)
        for branch in (branch for key in ("anyOf", "oneOf", "allOf") for branch in kept.pop(key, [])):
            kept["properties"] = _object(branch).get("properties", {}) | kept.get("properties", {})
        if self._definitions:
            kept["$defs"] = {self._key(name): self._standard(inner) for name, inner in self._definitions.items()}
        return kept | {"type": "object"}

    def _standard(self, schema: Any) -> Any:
        if not isinstance(schema, dict):
            return schema if isinstance(schema, bool) else {}
        kept = {key: schema[key] for key, is_valid in _PLAIN.items() if key in schema and is_valid(schema[key])}
        kept |= {key: self._standard(schema[key]) for key in ("items", "additionalProperties") if key in schema}
        if "properties" in schema:
            properties = _object(schema["properties"])
            kept["properties"] = {self._key(name): self._standard(inner) for name, inner in properties.items()}
        if isinstance(schema.get("required"), list):
            kept["required"] = [self._key(name) for name in dict.fromkeys(map(str, schema["required"]))]
        for key in ("anyOf", "oneOf", "allOf"):
            if isinstance(schema.get(key), list) and schema[key]:
                kept[key] = [self._standard(branch) for branch in schema[key]]
        if (target := re.sub(r"^#/(\$defs|definitions)/(?=[^/]*$)", "", str(schema.get("$ref")))) in self._definitions:
            kept["$ref"] = f"#/$defs/{self._key(target)}"
        return kept


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _references(value: object) -> Iterator[str]:
    """Those to other places than the definitions, such as `#/properties/from`. They become definitions too."""
    if isinstance(value, dict) and re.match(r"#/(?!\$defs/[^/]*$|definitions/[^/]*$)", str(value.get("$ref"))):
        yield value["$ref"]
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _references(inner)


def _resolve(schema: Any, reference: str) -> dict[str, Any]:
    for step in reference.split("/")[1:]:
        if isinstance(schema, list):
            schema = {str(index): item for index, item in enumerate(schema)}
        schema = _object(schema).get(step)
    return _object(schema)
