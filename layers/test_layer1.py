"""Layer 1: the logic, with no server. Each sample's own suite also runs, as `unit` in mcp-layers.toml says."""

import pytest

pytestmark = [pytest.mark.layer1, pytest.mark.mcp_target("python-stdio", "python-http")]


def test_dividing_undoes_multiplying(logic):
    assert logic.calculate(logic.calculate(18, 7, "multiply"), 7, "divide") == 18


def test_a_city_has_the_same_facts_in_both_languages(logic):
    assert logic.city_info("杭州") == logic.city_info("Hangzhou")
