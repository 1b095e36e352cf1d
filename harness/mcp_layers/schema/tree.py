"""Finding one's way in a JSON Schema: its subschemas, and what its references point at. Nothing is ever fetched."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urljoin

Schema = dict[str, Any]

_HOLD_SCHEMAS = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contentSchema"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
}
_NAME_SCHEMAS = {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
REFERENCE_KEYWORDS = ("$ref", "$dynamicRef", "$recursiveRef")

# Relative ids need a base of a scheme that urljoin knows. The .invalid domain belongs to nobody.
_BASE = "https://schema.invalid/"


def escape(name: object) -> str:
    """A name as one step of a JSON pointer."""
    return str(name).replace("~", "~0").replace("/", "~1")


def pointer_to(path: Iterable[object]) -> str:
    return "".join(f"/{escape(step)}" for step in path)


def children(schema: Schema) -> Iterator[tuple[str, str, Any]]:
    """The keyword, relative pointer and value of each direct subschema."""
    for keyword, held in schema.items():
        found: list[tuple[str, Any]] = []
        if keyword in _NAME_SCHEMAS and isinstance(held, dict):
            found = [(f"/{escape(name)}", child) for name, child in held.items()]
        elif keyword in _HOLD_SCHEMAS:
            found = [(f"/{index}", child) for index, child in enumerate(held)] if isinstance(held, list) else [("", held)]
        yield from ((keyword, f"/{keyword}{step}", child) for step, child in found if isinstance(child, dict | bool))


def walk(schema: Any) -> Iterator[tuple[str, Any]]:
    """The JSON pointer and value of the schema ("") and of each subschema, in the order written.

    Data such as `default` and `enum` is not entered, and references are not followed. `true` and `false` are left out.
    """
    pending = [("", schema)]
    while pending:
        pointer, node = pending.pop()
        if isinstance(node, dict):
            yield pointer, node
            pending.extend(reversed([(pointer + step, child) for _, step, child in children(node)]))


def follow(document: Any, pointer: str) -> Any:
    """The value at a JSON pointer, or None."""
    for step in pointer.split("/")[1:]:
        if isinstance(document, dict):
            document = document.get(step.replace("~1", "/").replace("~0", "~"))
        elif isinstance(document, list) and step.isdecimal() and len(step) < 10 and int(step) < len(document):
            document = document[int(step)]
        else:
            return None
    return document


class References:
    """Resolves the references within one schema: by pointer, `$id` or anchor."""

    def __init__(self, root: Any) -> None:
        self.root = root
        self.subschemas: dict[str, Schema] = {}
        """By pointer. It includes those that only a reference makes a schema, as under OpenAPI's `components`."""
        self._bases: dict[int, str] = {}
        self._named: dict[str, str] = {_BASE: ""}
        self._index("", root, _BASE)
        pending = list(self.subschemas.values())
        while pending:
            node = pending.pop()
            for keyword in REFERENCE_KEYWORDS:
                if (pointer := self.locate(node, keyword)) is not None:
                    pending += self._index(pointer, follow(root, pointer), self._bases[id(node)])

    def _index(self, start: str, top: Any, top_base: str) -> list[Schema]:
        added, pending = [], [(start, top, top_base)]
        while pending:
            pointer, node, base = pending.pop()
            if not isinstance(node, dict) or pointer in self.subschemas:
                continue
            if isinstance(name := node.get("$id"), str):
                address, fragment = _join(base, name)
                base = address
                self._named.setdefault(f"{address}#{fragment}" if fragment else address, pointer)
            for keyword in ("$anchor", "$dynamicAnchor"):
                if isinstance(node.get(keyword), str):
                    self._named.setdefault(f"{base}#{node[keyword]}", pointer)
            self.subschemas[pointer], self._bases[id(node)] = node, base
            added.append(node)
            pending.extend(reversed([(pointer + step, child, base) for _, step, child in children(node)]))
        return added

    def locate(self, node: Schema, keyword: str = "$ref") -> str | None:
        """The pointer of the schema that this subschema refers to, or None if there is none in the document."""
        if not isinstance(reference := node.get(keyword), str):
            return None
        address, fragment = _join(self._bases.get(id(node), _BASE), reference)
        if fragment and not fragment.startswith("/"):
            return self._named.get(f"{address}#{fragment}")
        # Generators put a `$id` on a subschema and go on referring from the root, which most clients take.
        for start in (self._named.get(address), "" if reference.startswith("#") else None):
            if start is not None and isinstance(follow(self.root, start + fragment), dict | bool):
                return start + fragment
        return None

    def target(self, node: Schema, keyword: str = "$ref") -> Any:
        """The schema that this subschema refers to, or None."""
        pointer = self.locate(node, keyword)
        return None if pointer is None else follow(self.root, pointer)


def _join(base: str, reference: str) -> tuple[str, str]:
    address, _, fragment = reference.partition("#")
    with suppress(ValueError):
        address = urljoin(base, address) if address else base
    return address, unquote(fragment)
