<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="1" failures="0" errors="0" time="0.462">
  <testsuite name="undefined" errors="0" failures="0" skipped="0" timestamp="2026-12-27T05:39:18" time="0.111" tests="1">
    <testcase classname=" flaky" name=" flaky" time="0.001">
    </testcase>
  </testsuite>
</testsuites>