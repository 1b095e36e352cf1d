import json
import random
import time
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from mcp_layers.engine.saved.learning import pattern_of, shape_of, shortened
from mcp_layers.engine.saved.patterns import differences, fits
from mcp_layers.engine.saved.times import Times

ONE, TWO, THREE = (str(uuid.UUID(int=random.Random(seed).getrandbits(128))) for seed in range(3))


@pytest.mark.parametrize(
    ("seen", "pattern", "fitting", "other"),
    [
        ([f"Made {ONE}.", f"Made {TWO}."], "Made {uuid}.", f"Made {THREE}.", "Made 7."),
        (["ord_x1Y is new", "ord_9zz is new"], "ord_{id} is new", "ord_q is new", "ord_q is old"),
        ([{"n": 1, "m": 2}, {"n": 5, "m": 2}], {"n": "{number}", "m": 2}, {"n": 0.5, "m": 2}, {"n": "1", "m": 2}),
        (["Key: a+b/c= ok", "Key: zzz ok"], "Key: {any} ok", "Key: ++ ok", "Key: ++ bad"),
        ([["a", "b"], ["b", "a"]], ["{any order}", "a", "b"], ["b", "a"], ["a", "a"]),
        ([[1], [1, 2]], ["{each}", "{number}"], [], ["1"]),
        ([{ONE: "tea"}, {TWO: "tea"}], {"{other keys}": ["tea"]}, {THREE: "tea"}, {THREE: "milk"}),
        (["/items/{id}"] * 2, "/items/{id}", "/items/{id}", "/things/{id}"),
        ([{"ok": True}] * 2, {"ok": True}, {"ok": True}, {"ok": 1}),
        ([{"a": 1}] * 2, {"a": 1}, {"a": 1.0}, {"a": 1, "b": 2}),
    ],
)
def test_only_what_varies_is_left_open(seen, pattern, fitting, other):
    assert pattern_of(seen) == pattern
    assert fits(pattern, fitting)
    assert not fits(pattern, other)


def test_things_in_the_order_of_their_random_ids_keep_their_values():
    seen = [
        [{"id": ONE, "title": "tea"}, {"id": TWO, "title": "jam"}],
        [{"id": THREE, "title": "jam"}, {"id": TWO, "title": "tea"}],
    ]
    pattern = pattern_of([*seen, [{"id": ONE, "title": "jam"}, {"id": THREE, "title": "tea"}]])
    assert pattern == ["{any order}", {"id": "{uuid}", "title": "jam"}, {"id": "{uuid}", "title": "tea"}]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%S.%f%z",
        "%Y-%m-%d %H:%M:%S",
        "%a %b %d %Y %H:%M:%S GMT+0000 (Coordinated Universal Time)",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %e %H:%M:%S %Y +0000",
        "%B %d, %Y at %I:%M %p",
        "%m/%d/%Y, %I:%M:%S %p",
        "%d.%m.%Y",
        "backup_%Y%m%d_%H%M%S.zip",
        "notes/%Y-%m-%d.md",
        "%A",
        "%H:%M",
        "(c) %Y",
        "%s",
    ],
)
def test_a_time_that_was_seen_once_fits_on_any_day(form):
    now = datetime.now(UTC)
    pattern = Times("").masked(f"At {now.strftime(form)}: tea")
    for days in range(1, 800, 37):
        later = (now + timedelta(days=days, hours=days, minutes=days)).strftime(form)
        assert fits(pattern, f"At {later}: tea"), pattern
        assert not fits(pattern, f"At {later}: jam")
    assert not fits(pattern, "At None: tea")


def test_numbers_that_count_time_are_left_open_and_others_are_not():
    result = {"at": int(time.time() * 1000), "elapsed_ms": 0, "items": 3, "isbn": 9780000000002, "said": "took 0 ms for 1234"}
    assert Times("").masked(result) == result | {"at": "{time}", "elapsed_ms": "{number}", "said": "took {time} for 1234"}


def test_a_date_that_follows_from_the_arguments_is_kept():
    times = Times(json.dumps({"start": "2071-01-15", "days": 1}))
    assert times.masked(["2071-01-16", datetime.now(UTC).date().isoformat()]) == ["2071-01-16", "{date}"]


def test_a_shape_holds_no_data():
    shape = shape_of([{"commits": [{"subject": "Fix", "files": {"a.py": 1}}], "env": {"HOME": "/x"}, "clean": True}])
    assert not any(word in json.dumps(shape) for word in ("Fix", "a.py", "HOME"))
    assert fits(shape, {"commits": [], "env": {}, "clean": False})
    assert not fits(shape, {"commits": [{"title": "Fix", "files": {}}], "env": {}, "clean": False})


@pytest.mark.parametrize(("long", "changed"), [(list(range(500)), [*range(499), 0]), ("ab " * 900, "ab " * 899 + "ac ")])
def test_a_long_result_is_short_in_the_file_and_still_compared_whole(long, changed):
    pattern = shortened(long)
    assert len(json.dumps(pattern)) < 300
    assert fits(pattern, long)
    assert not fits(pattern, changed)


def test_a_difference_names_its_place():
    (found,) = differences({"items": [{"stock": 5}]}, {"items": [{"stock": 4}]})
    assert (found.place, found.saved, found.now) == (("items", 0, "stock"), "5", "4")
    (found,) = differences(["a", "b"], ["a", "c", "b"])
    assert (found.saved, found.now) == ("2 items", '3 items, with "c"')


def test_whatever_was_seen_fits_what_was_learned():
    draw = random.Random(1)

    def value(depth):
        kind = draw.randrange(6 if depth else 4)
        if kind == 4:
            return [value(depth - 1) for _ in range(draw.randrange(3))]
        if kind == 5:
            return {draw.choice("ab"): value(depth - 1) for _ in range(draw.randrange(3))}
        words = "".join(draw.choices(["a", "1", "-", ".", " ", "\n", "{id}", "(", "é", "x_"], k=draw.randrange(5)))
        return [draw.randrange(3), draw.choice([True, None]), words, words][kind]

    for _ in range(3000):
        seen = [value(2) for _ in range(2)]
        pattern = pattern_of(seen)
        assert all(fits(pattern, one) and fits(shape_of(seen), one) for one in seen), (seen, pattern)


@pytest.mark.parametrize(
    "result",
    [
        lambda at, last: f"At {at} {'ab ' * 300}{last}",
        lambda at, last: [{"at": at, "n": n} for n in [*range(40), last]],
        lambda at, last: [*(f"{n} {'ab ' * 150}" for n in range(20)), last],
    ],
    ids=["a text with a time", "a list with times", "many long lines"],
)
def test_the_end_of_a_long_result_is_compared(result):
    pattern = shortened(result("{date}", 7))
    assert fits(pattern, result("2030-01-02", 7))
    assert not fits(pattern, result("2030-01-02", 9))


def test_a_date_of_long_ago_is_data_if_every_play_has_it():
    now = datetime.now(UTC)
    old, touched, ago = (f"{now - timedelta(days=days):%Y-%m-%d}" for days in (2000, 2100, 5 * 365))
    result = {"old": old, "touched": touched, "ago": ago, "year": 1965, "this_year": now.year}
    times = Times("").keeping_the_past_in([result, result | {"touched": "2001-02-03"}])
    assert times.masked(result) == result | {"touched": "{date}", "ago": "{date}", "this_year": "{number}"}
