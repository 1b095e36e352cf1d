"""The comparison of schemas, held against a validator: a change that it calls harmless refuses no value that worked."""

import copy
from random import Random

import jsonschema_rs
import pytest
from mcp_layers.schema.arguments import argument_cases
from mcp_layers.schema.changes import losses
from mcp_layers.schema.contract import changes, contract_of
from mcp_layers.schema.tree import walk

NAMES = ["a", "b", "c"]
SCALARS = [None, True, False, -3, 0, 1, 2, 5, 6, 10, 0.5, 2.5, "", "a", "b", "ab", "abcdef"]


def some_schema(random, depth=2):
    def maybe(**keywords):
        return {key: random.choice(values) for key, values in keywords.items() if random.random() < 0.3}

    kind = random.choice(
        ["string", "integer", "number", "boolean", "enum", "types", *["object", "array", "union", "ref"] * (depth > 0)]
    )
    match kind:
        case "string":
            return {"type": kind, **maybe(minLength=[1, 2], maxLength=[2, 5], pattern=["^a", "b$"])}
        case "integer" | "number":
            return {"type": kind, **maybe(minimum=[0, 1], exclusiveMinimum=[0, 0.5], maximum=[5, 6], multipleOf=[2, 5])}
        case "enum":
            return {"enum": random.sample(SCALARS, 3)}
        case "types":
            return {"type": random.sample(["string", "integer", "number", "null"], 2)}
        case "array":
            return {
                "type": kind,
                "items": some_schema(random, depth - 1),
                **maybe(minItems=[1], maxItems=[1, 2], uniqueItems=[True]),
            }
        case "union":
            return {random.choice(["anyOf", "anyOf", "oneOf", "allOf"]): [some_schema(random, depth - 1) for _ in range(2)]}
        case "ref":
            return {"$ref": "#/$defs/shared"}
        case "object":
            return some_object(random, depth)
    return {"type": kind}


def some_object(random, depth):
    names = random.sample(NAMES, random.randint(1, 3))
    closed = {"additionalProperties": False} if random.random() < 0.3 else {}
    fields = {name: some_schema(random, depth - 1) for name in names}
    return {"type": "object", "properties": fields, "required": names[: random.randint(0, 2)], **closed}


def some_root(random):
    return some_object(random, 3) | {"$defs": {"shared": some_schema(random, 0)}}


def changed(random, schema):
    schema = copy.deepcopy(schema)
    pointer, node = random.choice(list(walk(schema)))
    other = some_schema(random, 0 if "$defs" in pointer else 1)
    droppable = [key for key in node if key != "$defs" and (pointer or key != "type")]
    if "required" in node and random.random() < 0.5:
        node["required"] = random.sample(list(node["properties"]), random.randint(0, len(node["properties"])))
    elif not pointer or random.random() < 0.3:
        del node[random.choice(droppable)]
    elif random.random() < 0.5 and "properties" not in other:
        node.update(other)
    else:
        node.clear()
        node.update(other)
    return schema


def some_value(random, schema, root):
    """Near what the schema takes, with no field that it does not declare."""
    if "$ref" in schema:
        return some_value(random, root["$defs"]["shared"], root)
    if branches := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return some_value(random, random.choice(branches), root)
    if "properties" in schema:
        wanted = [name for name in schema["properties"] if name in schema.get("required", ()) or random.random() < 0.4]
        return {name: some_value(random, schema["properties"][name], root) for name in wanted}
    if schema.get("type") == "array":
        return [some_value(random, schema.get("items", {}), root) for _ in range(random.randint(0, 3))]
    fits = jsonschema_rs.validator_for(schema).is_valid
    return random.choice([value for value in SCALARS if fits(value)] or SCALARS)


@pytest.mark.slow
@pytest.mark.parametrize("side", ["input", "output"])
def test_a_change_without_losses_refuses_nothing_that_worked(side):
    random, harmless, harmful = Random(side), 0, 0
    for _ in range(1000):
        old = some_root(random)
        new = changed(random, old)
        if losses(old, new, side):
            harmful += 1
            continue
        harmless += 1
        sender, receiver = (old, new) if side == "input" else (new, old)
        sends, takes = jsonschema_rs.validator_for(sender).is_valid, jsonschema_rs.validator_for(receiver).is_valid
        for value in (some_value(random, sender, sender) for _ in range(15)):
            assert not sends(value) or takes(value) or adds_a_field(old, new), (old, new, value)
    assert min(harmless, harmful) > 200


def adds_a_field(old, new):
    """A new field counts as harmless, although a closed output schema refuses it: clients validate with the listed schema."""
    return any("/properties/" in pointer for pointer in dict(walk(new)).keys() - dict(walk(old)).keys())


def as_tool(schema):
    return {"name": "t", "inputSchema": schema, "outputSchema": schema}


@pytest.mark.slow
def test_there_is_a_change_exactly_when_the_contracts_differ():
    random = Random(1)
    for _ in range(300):
        schema = some_root(random)
        old, new = contract_of([as_tool(schema)]), contract_of([as_tool(changed(random, schema))])
        assert bool(changes(old, new)) == (old != new)


@pytest.mark.slow
def test_writing_a_schema_another_way_breaks_nothing():
    random = Random(2)
    for _ in range(300):
        old = some_root(random)
        name = random.choice(list(old["properties"]))
        moved = copy.deepcopy(old)
        moved["$defs"]["moved"] = moved["properties"][name] | {"description": "Moved."}
        moved["properties"][name] = random.choice([{"$ref": "#/$defs/moved"}, {"allOf": [{"$ref": "#/$defs/moved"}]}])
        found = changes(contract_of([as_tool(old)]), contract_of([as_tool(moved)]))
        assert [change.kind for change in found] == ["compatible"], (old, found)


@pytest.mark.slow
def test_a_new_optional_argument_is_harmless_and_a_required_one_is_not():
    random = Random(3)
    for _ in range(200):
        old = some_root(random)
        new = old | {"properties": old["properties"] | {"more": some_schema(random)}}
        assert losses(old, new, "input") == losses(old, new, "output") == []
        assert [loss.path for loss in losses(old, new | {"required": [*old["required"], "more"]}, "input")] == ["more"]


@pytest.mark.slow
def test_generated_arguments_are_as_valid_as_they_claim():
    random, kinds, served = Random(4), set(), 0
    for _ in range(300):
        schema = some_root(random)
        cases = argument_cases(schema)
        served += bool(cases)
        for case in cases:
            assert jsonschema_rs.is_valid(schema, case.arguments) == case.valid, (schema, case)
            kinds.add(case.kind)
    assert (len(kinds), served > 240) == (6, True)
