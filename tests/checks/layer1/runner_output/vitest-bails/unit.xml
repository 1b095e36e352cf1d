<?xml version="1.0" encoding="UTF-8" ?>
<testsuites name="vitest tests" tests="3" failures="1" errors="0" time="0.023150153">
    <testsuite name="a.test.js" timestamp="2026-12-27T05:39:21.646Z" hostname="vm" tests="3" failures="1" errors="0" skipped="0" time="0.023150153">
        <testcase classname="a.test.js" name="a" time="0.001269748">
        </testcase>
        <testcase classname="a.test.js" name="b" time="0.008149441">
            <failure message="process.exit unexpectedly called with &quot;0&quot;" type="Error">
Error: process.exit unexpectedly called with &quot;0&quot;
 ❯ a.test.js:1:75
            </failure>
        </testcase>
        <testcase classname="a.test.js" name="c" time="0">
        </testcase>
    </testsuite>
</testsuites>
