// What the tools do. It knows nothing of MCP, so its tests need no server.

export const OPERATIONS = ["add", "subtract", "multiply", "divide"] as const;
export type Operation = (typeof OPERATIONS)[number];

export function calculate(a: number, b: number, operation: Operation): number {
  if (operation === "divide" && b === 0) {
    throw new RangeError("Cannot divide by zero.");
  }
  const result = { add: a + b, subtract: a - b, multiply: a * b, divide: a / b }[operation];
  // JSON cannot carry infinity.
  if (!Number.isFinite(result)) {
    throw new RangeError("The result is too large.");
  }
  return result;
}

export function cityInfo(city: string): string {
  switch (city.trim().toLowerCase()) {
    case "杭州":
    case "hangzhou":
      return "杭州是浙江省的省会。最有名的景点是西湖 (West Lake)。";
    case "北京":
    case "beijing":
      return "北京是中国的首都。最有名的景点是故宫 (Forbidden City)。";
    case "上海":
    case "shanghai":
      return "上海是中国最大的港口城市。最有名的景点是外滩 (the Bund)。";
    default:
      return `Nothing is known about ${city}.`;
  }
}
