"""What the tools do. It knows nothing of MCP, so its tests need no server."""

import math
import operator
from collections.abc import Callable
from typing import Literal

Operation = Literal["add", "subtract", "multiply", "divide"]

OPERATIONS: dict[Operation, Callable[[float, float], float]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
}


def calculate(a: float, b: float, operation: Operation) -> float:
    if operation == "divide" and b == 0:
        raise ArithmeticError("Cannot divide by zero.")
    result = OPERATIONS[operation](a, b)
    if not math.isfinite(result):  # JSON cannot carry infinity.
        raise ArithmeticError("The result is too large.")
    return result


def city_info(city: str) -> str:
    match city.strip().lower():
        case "杭州" | "hangzhou":
            return "杭州是浙江省的省会。最有名的景点是西湖 (West Lake)。"
        case "北京" | "beijing":
            return "北京是中国的首都。最有名的景点是故宫 (Forbidden City)。"
        case "上海" | "shanghai":
            return "上海是中国最大的港口城市。最有名的景点是外滩 (the Bund)。"
        case _:
            return f"Nothing is known about {city}."
