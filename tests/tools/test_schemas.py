"""Which failures of a schema are sure enough to refuse a call for, and which schemas are not tried."""

import json

import pytest

from mcp_guard.arguments.refusals import Refusal
from mcp_guard.tools.schemas import OutputSchema, Schema
from mcp_guard.wire import codec
from tests.arguments.calls import INTEGER, check, one

TOLERATED = [
    ({"v": 1, "extra": 2}, one(INTEGER, additionalProperties=False)),
    ({"v": 1, "extra": 2}, one(INTEGER, unevaluatedProperties=False)),
    ({"extra": 2}, {"type": "object", "additionalProperties": False}),
    ({"v": None}, one(INTEGER, required=False)),
    ({"v": None}, one({"$ref": "#/$defs/e"}, required=False, **{"$defs": {"e": {"enum": [1]}}})),
    ({"v": None}, one({"anyOf": [INTEGER, {"type": "string"}]}, required=False)),
    (
        {"v": [{"v": None}]},
        one({"anyOf": [{"type": "array", "items": one(INTEGER, required=False)}, INTEGER]}),
    ),
    ({}, one({**INTEGER, "default": 5})),
    ({}, one({"$ref": "#/$defs/n"}, **{"$defs": {"n": {**INTEGER, "default": 5}}})),
    ({}, one({**INTEGER, "readOnly": True})),
    ({"v": "#FF00aa"}, one({"pattern": "^#[0-9a-f]{6}$"})),
]
DOUBTFUL = [
    ({"v": "abc"}, one({"pattern": "^[[:alnum:]]+$"})),
    ({"v": 0.1 + 0.2}, one({"multipleOf": 0.1})),
    ({"v": {"é": 1}}, one({"propertyNames": {"pattern": r"^\w+$"}})),
    ({"v": None}, one({**INTEGER, "nullable": True})),
    ({"v": [None]}, one({"items": {**INTEGER, "nullable": True}})),
    ({"v": None}, one({**INTEGER, "default": None})),
    ({"v": "größe"}, one({"pattern": r"^\w+$"})),
    ({"v": "no date"}, one({"format": "date"}, **{"$schema": "http://json-schema.org/draft-07/schema#"})),
    (
        {"v": "@"},
        one({"contentEncoding": "base64"}, **{"$schema": "http://json-schema.org/draft-07/schema#"}),
    ),
]


@pytest.mark.parametrize(("arguments", "schema"), TOLERATED)
def test_what_most_servers_accept_is_forwarded_unless_strict(arguments, schema):
    assert check(arguments, schema) is None
    assert isinstance(check(arguments, schema, validate="strict"), Refusal)


@pytest.mark.parametrize(("arguments", "schema"), DOUBTFUL)
def test_what_cannot_be_judged_is_forwarded(arguments, schema):
    assert check(arguments, schema, validate="strict") is None


@pytest.mark.parametrize(
    ("arguments", "schema"),
    [
        ({"v": None}, one(INTEGER)),
        ({"v": 0.35}, one({"multipleOf": 0.1})),
        ({"v": {"a b": 1}}, one({"propertyNames": {"pattern": r"^\w+$"}})),
        ({"v": ".a", "body": "x, " * 30_000}, one({"pattern": r"^(?!\.)"})),
        ({"v": [10**25, 10**25]}, one({"uniqueItems": True})),
        ({"v": [None]}, one({"items": INTEGER}, required=False)),
        ({"v": "a b"}, one({"pattern": r"^\w+$"})),
        ({"v": 10**20 + 1}, one({"maximum": 10**20})),
        ({"v": {"v": {"v": 1}}}, one({"$ref": "#"}, required=False)),
    ],
)
def test_what_is_surely_wrong_is_refused_unless_validation_is_off(arguments, schema):
    assert isinstance(check(arguments, schema), Refusal)
    assert check(arguments, schema, validate="off") is None


def doubling(levels):
    definitions = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(levels)}
    return {"$ref": "#/$defs/d0", "$defs": {**definitions, f"d{levels}": INTEGER}}


@pytest.mark.parametrize(
    "schema",
    [
        one({"required": True}),
        one({"minimum": 0, "exclusiveMinimum": True}),
        one({"pattern": "(?P=n)"}),
        one({"$ref": "#/nowhere"}),
        one({"$ref": "http://127.0.0.1:9/schema.json"}),
        one({"$ref": "file:///etc/hostname"}),
        one(INTEGER, **{"$schema": "http://127.0.0.1:9/dialect"}),
        {"$ref": "#"},
        doubling(60),
        "not a schema",
    ],
)
def test_a_schema_that_cannot_be_used_says_why_and_refuses_nothing(schema):
    assert Schema(json.dumps(schema).encode()).problem
    assert check({}, schema) is None


def test_a_validation_that_would_take_for_ever_is_not_begun():
    forks = {"anyOf": [{"type": "array", "items": {"$ref": "#"}}] * 2}
    assert isinstance(check(b"[[1]]", forks), Refusal)
    assert check(b"[" * 90 + b"1" + b"]" * 90, forks) is None
    assert check({"v": "a" * 60 + "!"}, one({"pattern": r"^(a*)*\1$"})) is None
    assert check({"v": "a" * 60_000}, one({"pattern": r"(?=.*\d)(?=.*[A-Z])"})) is None
    assert check({"v": [10**25 + n % 9000 for n in range(9001)]}, one({"uniqueItems": True})) is None


def test_too_many_values_go_unvalidated_but_commas_in_a_string_are_no_values(monkeypatch):
    monkeypatch.setattr("mcp_guard.tools.schemas.MOST_VALUES", 10)
    assert check({"v": [0] * 11}, one(INTEGER)) is None
    assert isinstance(check({"v": ['\\",' * 50]}, one(INTEGER)), Refusal)


@pytest.mark.parametrize(("count", "is_validated"), [(10, True), (400, True), (600, False)])
def test_the_limit_on_steps_holds_at_every_size(monkeypatch, count, is_validated):
    monkeypatch.setattr("mcp_guard.tools.schemas.MAX_STEPS", 1000)
    assert bool(Schema(b'{"items":{"type":"string"}}').faults(codec.dumps([0] * count))) is is_validated


@pytest.mark.parametrize("keyword", ["const", "enum"])
def test_a_value_that_looks_like_a_schema_stays_a_value(keyword):
    value = {"pattern": "(?=a)", "$ref": "#/a"}
    schema = {keyword: value if keyword == "const" else [value]}
    assert check({"v": value}, one(schema), validate="strict") is None
    assert json.loads(bytes(OutputSchema(codec.raw(schema)).widened))["anyOf"][0] == schema


def test_a_property_with_the_name_of_a_keyword_is_still_a_schema():
    schema = {"anyOf": [INTEGER, {"properties": {"enum": {"$ref": "#/anyOf/0"}}}]}
    [moved, _] = json.loads(bytes(OutputSchema(codec.raw(schema)).widened))["anyOf"]
    assert moved["anyOf"][1]["properties"]["enum"] == {"$ref": "#/anyOf/0/anyOf/0"}
