<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="4" failures="1" errors="0" time="0.971">
  <testsuite name="calculator" errors="0" failures="1" skipped="1" timestamp="2026-12-25T20:09:16" time="0.678" tests="4">
    <testcase classname="calculator adds" name="calculator adds" time="0.007">
    </testcase>
    <testcase classname="calculator multiplies" name="calculator multiplies" time="0.003">
      <failure>Error: expect(received).toBe(expected) // Object.is equality

Expected: 126
Received: 25
    at Object.toBe (/project/calc.test.js:3:43)
    at runTest (/project/node_modules/jest-runner/build/index.js:315:7)</failure>
    </testcase>
    <testcase classname="calculator divides" name="calculator divides" time="0">
      <skipped/>
    </testcase>
    <testcase classname="calculator knows 杭州" name="calculator knows 杭州" time="0.003">
    </testcase>
  </testsuite>
</testsuites>