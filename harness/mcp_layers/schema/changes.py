"""What a change to a schema takes away from clients. Inputs may widen, and outputs may narrow.

Both are one question: does every value that the sender may produce still suit the receiver? For an input the old
schema sends and the new one receives. For an output the new one sends and the old one receives.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations, product
from typing import Any, Literal

from mcp_layers.model.problem import show
from mcp_layers.schema.forms import Bound, Form, Tangled, forms, key_of
from mcp_layers.schema.tree import References, walk

Side = Literal["input", "output"]

_STEP_LIMIT = 20_000
_DEPTH_LIMIT = 60
_NOUNS = {"string": "a string", "number": "a number", "integer": "an integer", "object": "an object", "array": "an array"}
_SIZES = {"string": "Length", "array": "Items", "object": "Properties"}

# Keywords that we compare only as text, by the type that they constrain. Dropping one of the first kind only widens.
_RESTRICTING = {
    "any": ("not", "if", "then", "else", "$dynamicRef", "$recursiveRef"),
    "object": ("dependencies", "dependentRequired", "dependentSchemas", "propertyNames", "unevaluatedProperties"),
    "array": ("contains", "minContains", "maxContains", "unevaluatedItems"),
}
_RESHAPING = {"object": ("patternProperties",), "array": ("prefixItems", "additionalItems")}


@dataclass(frozen=True)
class Loss:
    path: str
    """The field, such as filter.tags[]. Empty for the whole value."""
    text: str
    certain: bool = True
    """False when we cannot tell whether the change breaks clients."""


def losses(old: Any, new: Any, side: Side) -> list[Loss]:
    if key_of(old) == key_of(new):
        return []
    sender, receiver = (old, new) if side == "input" else (new, old)
    try:
        return list(dict.fromkeys(_Comparison(sender, receiver, side).schemas([sender], [receiver], "")))
    except Tangled as error:
        return [Loss("", f"changed, and is too complex to compare: {error}", certain=False)]


class _Comparison:
    def __init__(self, sender: Any, receiver: Any, side: Side) -> None:
        self.sender, self.receiver = References(sender), References(receiver)
        self.is_input = side == "input"
        self.open: set[tuple[tuple[int, ...], ...]] = set()
        self.steps = 0

    def schemas(self, sent: Sequence[Any], taken: Sequence[Any], path: str) -> list[Loss]:
        pair = tuple(map(id, sent)), tuple(map(id, taken))
        if pair in self.open:  # a recursive model, whose first visit reports for all
            return []
        if len(self.open) > _DEPTH_LIMIT:
            raise Tangled(f"it is nested deeper than the limit of {_DEPTH_LIMIT} levels")
        self.open.add(pair)
        takers = forms(taken, self.receiver)
        found = [loss for form in forms(sent, self.sender) for loss in self.alternative(form, takers, path)]
        self.open.remove(pair)
        return found

    def alternative(self, sent: Form, takers: list[Form], path: str) -> Iterator[Loss]:
        able = [form for form in takers if form.type == sent.type or (form.type, sent.type) == ("number", "integer")]
        verb = "no longer takes" if self.is_input else "may now be"
        if sent.values is not None:
            refused = []
            for key, value in sent.values.items():
                if fitting := [form for form in able if form.values is None or key in form.values]:
                    yield from self.closest(_only(sent, key, value), fitting, path)
                else:
                    refused.append(show(value, 60))
            if refused:
                yield Loss(path, f"{verb} {', '.join(refused[:10])}")
        elif free := [form for form in able if form.values is None]:
            yield from self.closest(sent, free, path)
        elif able:
            listed = show([value for form in able for value in (form.values or {}).values()], 120)
            yield Loss(path, f"now takes only {listed}" if self.is_input else f"is no longer limited to {listed}")
        else:
            fraction = sent.type == "number" and any(form.type == "integer" for form in takers)
            yield Loss(path, f"{verb} {'a fraction' if fraction else _NOUNS[sent.type]}")

    def closest(self, sent: Form, takers: list[Form], path: str) -> list[Loss]:
        attempts = []
        for taken in [form for form in takers if not _tagged_apart(sent, self.sender, form, self.receiver)] or takers[:1]:
            self.steps += sent.values is None
            if self.steps > _STEP_LIMIT:
                raise Tangled(f"it takes more steps than the limit of {_STEP_LIMIT:,}")
            attempts.append([*self.limits(sent, taken, path), *self.contents(sent, taken, path), *self.rest(sent, taken, path)])
            if not attempts[-1]:
                return []
        return min(attempts, key=lambda found: (sum(loss.certain for loss in found), len(found)))

    def went(self, path: str, what: str, sent: str, taken: str, *, certain: bool = True) -> Loss:
        old, new = (sent, taken) if self.is_input else (taken, sent)
        return Loss(path, f"changed its {what} from {old or 'none'} to {new or 'none'}", certain)

    def limits(self, sent: Form, taken: Form, path: str) -> Iterator[Loss]:
        if sent.type in ("number", "integer"):
            for keyword, sign in (("minimum", 1), ("maximum", -1)):
                ours, theirs = sent.bound(keyword), taken.bound(keyword)
                if (sign * ours[0], ours[1]) < (sign * theirs[0], theirs[1]):
                    yield self.went(path, keyword, _bound(ours), _bound(theirs))
            steps = [*_steps(sent), *([Fraction(1)] if sent.type == "integer" else [])]
            for step in _steps(taken):
                if not any(own % step == 0 for own in steps) and "0" not in (sent.values or {}):
                    yield self.went(path, "multipleOf", str(steps[0]) if steps else "", str(step))
        if what := _SIZES.get(sent.type):
            (least, most), (fewest, largest) = sent.sizes(what), taken.sizes(what)
            if least < fewest:
                yield self.went(path, f"min{what}", str(least), str(fewest))
            if most > largest:
                yield self.went(path, f"max{what}", _bound((most, False)), str(largest))
        if sent.type == "string":
            for keyword in ("pattern", "format"):
                own = sent.each(keyword, str)
                for demand in (demand for demand in taken.each(keyword, str) if demand not in own):
                    certain = keyword == "pattern" and not own and sent.values is None
                    yield self.went(path, keyword, show(own[0]) if own else "", show(demand), certain=certain)
        if sent.type == "array" and True in taken.each("uniqueItems") and True not in sent.each("uniqueItems"):
            yield self.went(path, "uniqueItems", "false", "true")

    def contents(self, sent: Form, taken: Form, path: str) -> Iterator[Loss]:
        if sent.type == "array" and (items := taken.each("items", dict, bool)):
            yield from self.schemas(sent.each("items", dict, bool), items, f"{path}[]")
        if sent.type != "object":
            return
        prefix = f"{path}." if path else ""
        old, new = (set(sent.names), set(taken.names)) if self.is_input else (set(taken.names), set(sent.names))
        others = taken.each("additionalProperties", dict, bool)
        for name in sorted(old - new):
            yield Loss(prefix + name, "is gone")
        for name in sorted(set(taken.required) - set(sent.required) - (old - new)):
            yield Loss(prefix + name, "is now required" if self.is_input else "is no longer always present")
        # A new field takes nothing away, unless it carves a name out of a map.
        carved = new - old if any((sent if self.is_input else taken).each("additionalProperties", dict)) else set()
        for name in sorted(old & new | carved):
            yield from self.schemas(sent.field(name), taken.field(name), prefix + name)
        own = sent.each("additionalProperties", dict, bool)
        if False not in others:
            yield from self.schemas(own, others, f"{prefix}*") if others else ()
        elif self.is_input and False not in own:
            yield Loss(path, "no longer takes fields that it does not declare")

    def rest(self, sent: Form, taken: Form, path: str) -> Iterator[Loss]:
        ours, theirs = _opaque(sent, self.sender), _opaque(taken, self.receiver)
        reshaped = ours.keys() & {*_RESHAPING.get(sent.type, ()), "items"}
        if ours != theirs and (theirs or reshaped):
            changed = sorted(keyword for keyword in ours.keys() | theirs.keys() if ours.get(keyword) != theirs.get(keyword))
            yield Loss(path, f"changed in `{'`, `'.join(changed)}`", certain=False)


def _only(form: Form, key: str, value: Any) -> Form:
    """The form of one enumerated value, with the bounds that the value itself implies."""
    implied: dict[str, Any] = {}
    if form.type in ("number", "integer"):
        implied = {"minimum": value, "maximum": value, "multipleOf": abs(value)}
    elif what := _SIZES.get(form.type):
        implied = {f"min{what}": len(value), f"max{what}": len(value)}
    return Form(form.type, (*form.parts, implied), {key: value})


def _steps(form: Form) -> list[Fraction]:
    return [Fraction(str(step)) for step in form.each("multipleOf", int, float) if 0 < step < math.inf]


def _bound(bound: Bound) -> str:
    return "" if abs(bound[0]) == math.inf else f"{bound[0]}{' (exclusive)' if bound[1] else ''}"


def _opaque(form: Form, references: References) -> dict[str, list[str]]:
    """The keywords of the form that we cannot reason about, each with the text of all that it depends on."""
    found = {
        word: form.each(word) for word in (*_RESTRICTING["any"], *_RESTRICTING.get(form.type, ()), *_RESHAPING.get(form.type, ()))
    }
    found["items"] = form.each("items", list) if form.type == "array" else []
    found["oneOf"] = [branches for branches in form.each("oneOf", list) if _overlap(branches, references)]
    found["$ref"] = [part["$ref"] for part in form.parts if "$ref" in part and references.locate(part) is None]
    return {word: [_with_targets(word, value, references) for value in values] for word, values in found.items() if values}


def _with_targets(keyword: str, value: Any, references: References) -> str:
    reached: dict[str, Any] = {}
    pending = [{keyword: value}]
    while pending:
        for _, node in walk(pending.pop()):
            if (pointer := references.locate(node)) is not None and pointer not in reached:
                reached[pointer] = references.target(node)
                pending.append(reached[pointer])
    return key_of([value, reached])


def _overlap(branches: list[Any], references: References) -> bool:
    """Whether a value might fit two branches, and so be refused by `oneOf`."""

    def apart(one: Form, other: Form) -> bool:
        return _values_apart([one], [other]) or _tagged_apart(one, references, other, references)

    alternatives = [forms([branch], references) for branch in branches]
    if len(branches) > 30:  # too many to take in pairs: apart only if they list distinct values
        values = [key for found in alternatives for form in found for key in form.values or ("", "")]
        return len(set(values)) < len(values)
    return not all(apart(*pair) for first, second in combinations(alternatives, 2) for pair in product(first, second))


def _values_apart(ones: list[Form], others: list[Form]) -> bool:
    return all(
        not one.values.keys() & other.values.keys()
        if one.values and other.values
        else one.type != other.type and {one.type, other.type} != {"number", "integer"}
        for one, other in product(ones, others)
    )


def _tagged_apart(one: Form, ones: References, other: Form, others: References) -> bool:
    """Whether a field such as `type` tells two objects apart."""
    if one.type != "object":
        return False
    for name in set(one.names) & set(other.names):
        tags = forms(one.field(name), ones), forms(other.field(name), others)
        if all(form.values for found in tags for form in found) and _values_apart(*tags):
            return True
    return False
