<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="1" failures="1" errors="0" time="0.46">
  <testsuite name="undefined" errors="0" failures="1" skipped="0" timestamp="2026-12-27T05:39:17" time="0.327" tests="1">
    <testcase classname=" x" name=" x" time="0.004">
      <failure>Error: thrown: 1
    at Array.map (&lt;anonymous&gt;)

[cause]: Error: thrown: 1
    at Object.test (/project/x.test.js:1:1)
    at runTest (/project/node_modules/jest-runner/build/index.js:315:7)</failure>
    </testcase>
  </testsuite>
</testsuites>