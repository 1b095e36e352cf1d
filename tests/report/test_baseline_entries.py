"""What a baseline takes from a result, keeps from before, and says that it cannot hold."""

import pytest
from made_results import finding, result, target, warning
from mcp_layers.model.result import Accepted
from mcp_layers.model.settings import Gate
from mcp_layers.report import baseline, files

KNOWN = {"some.check"}


@pytest.mark.parametrize(
    ("found", "taken"),
    [
        (finding(), True),
        (finding(effect="accepted"), True),
        (finding(layer="layer3"), True),
        (warning(), True),
        (warning(severity="note"), False),
        (finding(effect="stops"), False),
        (finding(layer="setup"), False),
        (finding(waivable=False), False),
        (finding(item=""), False),
    ],
)
def test_only_a_fault_of_a_running_server_is_taken(found, taken):
    entry = Accepted(target="calc", check=found.check, subject="calculate", layer=found.layer)
    assert baseline.acceptable(found) == taken
    assert baseline.entries(result(target("calc", found)), [], KNOWN) == [entry] * taken


def test_an_earlier_entry_stays_until_a_run_shows_it_to_be_gone():
    gone, unseen = (Accepted(target="calc", check="some.check", subject=layer, layer=layer) for layer in ("layer2", "layer3"))
    elsewhere = Accepted(target="other", check="some.check")
    # A note about the same thing is no sign that the entry is stale.
    run = result(target("calc", warning(severity="note", subject=unseen.title), only=["layer2"]), all_targets=["calc", "other"])
    assert baseline.entries(run, [gone, unseen, elsewhere], KNOWN) == [elsewhere, unseen]
    assert baseline.entries(result(target(only=["layer2"], baseline=[gone, unseen])), [], KNOWN) == [unseen]


def test_the_caveats_name_what_will_still_deny_the_pass():
    stale = Accepted(target="stale", check="some.check")
    run = result(
        target(
            "stopped", finding("stopped", effect="stops"), finding("stopped", effect="stops", check="later.one", message="later")
        ),
        target("blocked", finding("blocked", "layer1")),
        target("stale", baseline=[stale]),
        target("gated", only=["layer2"], gate=Gate(layers=["layer3"])),
        target("noted", warning("noted", severity="note")),
    )
    assert list(baseline.caveats(run)) == [
        "stopped: calls.as-declared cannot be accepted: calculate gave the wrong value",
        "blocked: layer 2 was blocked, so its findings are unknown. A run with --keep-going has them all.",
    ]


def test_the_file_is_sorted_and_has_each_entry_once(tmp_path):
    first, second = Accepted(target="a", check="some.check", subject="杭州"), Accepted(target="b", check="some.check")
    baseline.write(path := tmp_path / "known.json", [second, first, second])
    assert baseline.read(path) == [first, second]
    assert path.read_text(encoding="utf-8").splitlines()[3].endswith('"subject": "杭州", "layer": "layer2"},')
    path.write_text('{"format": 1}')
    with pytest.raises(files.BadFile, match=r'is not a baseline of .* "accepted"'):
        baseline.read(path)


def test_an_entry_for_a_check_that_is_gone_is_kept():
    entry = Accepted(target="calc", check="former.check")
    assert baseline.entries(result(target()), [entry], KNOWN) == [entry]
