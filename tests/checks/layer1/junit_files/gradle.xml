<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="CalculatorTest" tests="4" skipped="1" failures="1" errors="0" timestamp="2026-12-25T20:09:45.990Z" hostname="host" time="0.077">
  <properties/>
  <testcase name="knows杭州()" classname="CalculatorTest" time="0.024"/>
  <testcase name="adds()" classname="CalculatorTest" time="0.004"/>
  <testcase name="multiplies()" classname="CalculatorTest" time="0.022">
    <failure message="org.opentest4j.AssertionFailedError: expected: &lt;126&gt; but was: &lt;25&gt;" type="org.opentest4j.AssertionFailedError">org.opentest4j.AssertionFailedError: expected: &lt;126&gt; but was: &lt;25&gt;
	at CalculatorTest.multiplies(CalculatorTest.java:4)
</failure>
  </testcase>
  <testcase name="divides()" classname="CalculatorTest" time="0.0">
    <skipped/>
  </testcase>
  <system-out><![CDATA[]]></system-out>
  <system-err><![CDATA[]]></system-err>
</testsuite>
