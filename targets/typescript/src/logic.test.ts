import assert from "node:assert/strict";
import { test } from "node:test";

import { calculate, cityInfo } from "./logic.js";

test("adds", () => assert.equal(calculate(18, 6, "add"), 24));
test("subtracts", () => assert.equal(calculate(18, 6, "subtract"), 12));
test("multiplies", () => assert.equal(calculate(18, 6, "multiply"), 108));
test("divides", () => assert.equal(calculate(18, 6, "divide"), 3));

test("refuses to divide by zero", () => {
  assert.throws(() => calculate(1, 0, "divide"), /zero/);
});

test("refuses to overflow", () => {
  assert.throws(() => calculate(1e308, 1e308, "add"), /too large/);
});

for (const [chinese, english, sight] of [
  ["杭州", "Hangzhou", "西湖"],
  ["北京", "beijing", "故宫"],
  ["上海", " SHANGHAI ", "外滩"],
]) {
  test(`knows ${chinese} by either name`, () => {
    assert.match(cityInfo(chinese), new RegExp(sight));
    assert.equal(cityInfo(english), cityInfo(chinese));
  });
}

test("says when a city is unknown", () => {
  assert.equal(cityInfo("Atlantis"), "Nothing is known about Atlantis.");
});
