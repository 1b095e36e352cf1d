import pytest
from logic import calculate, city_info


@pytest.mark.parametrize(("operation", "expected"), [("add", 24), ("subtract", 12), ("multiply", 108), ("divide", 3)])
def test_calculates(operation, expected):
    assert calculate(18, 6, operation) == expected


def test_refuses_to_divide_by_zero():
    with pytest.raises(ArithmeticError, match="zero"):
        calculate(1, 0, "divide")


def test_refuses_to_overflow():
    with pytest.raises(ArithmeticError, match="too large"):
        calculate(1e308, 1e308, "add")


@pytest.mark.parametrize(
    ("chinese", "english", "sight"),
    [("杭州", "Hangzhou", "西湖"), ("北京", "beijing", "故宫"), ("上海", " SHANGHAI ", "外滩")],
    ids=["hangzhou", "beijing", "shanghai"],
)
def test_knows_a_city_by_either_name(chinese, english, sight):
    assert sight in city_info(chinese)
    assert city_info(english) == city_info(chinese)


def test_says_when_a_city_is_unknown():
    assert city_info("Atlantis") == "Nothing is known about Atlantis."
