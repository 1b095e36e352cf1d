<?xml version="1.0" encoding="UTF-8" ?>
<testsuites name="vitest tests" tests="4" failures="1" errors="0" time="0.011386263">
    <testsuite name="calc.test.js" timestamp="2026-12-25T20:09:19.457Z" hostname="host" tests="4" failures="1" errors="0" skipped="1" time="0.011386263">
        <testcase classname="calc.test.js" name="calculator &gt; adds" time="0.001332204">
        </testcase>
        <testcase classname="calc.test.js" name="calculator &gt; multiplies" time="0.008377912">
            <failure message="expected 25 to be 126 // Object.is equality" type="AssertionError">
AssertionError: expected 25 to be 126 // Object.is equality

- Expected
+ Received

- 126
+ 25

 ❯ calc.test.js:3:43
            </failure>
        </testcase>
        <testcase classname="calc.test.js" name="calculator &gt; divides" time="0">
            <skipped/>
        </testcase>
        <testcase classname="calc.test.js" name="calculator &gt; knows 杭州" time="0.000367527">
        </testcase>
    </testsuite>
</testsuites>
