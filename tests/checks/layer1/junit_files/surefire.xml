<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" version="3.0.2" name="CalculatorTest" time="0.138" tests="4" errors="0" skipped="1" failures="1" flakes="0">
  <properties>
  </properties>
  <testcase name="knows杭州" classname="CalculatorTest" time="0.043"/>
  <testcase name="adds" classname="CalculatorTest" time="0.003"/>
  <testcase name="multiplies" classname="CalculatorTest" time="0.017">
    <failure message="expected: &lt;126&gt; but was: &lt;25&gt;" type="org.opentest4j.AssertionFailedError"><![CDATA[org.opentest4j.AssertionFailedError: expected: <126> but was: <25>
	at CalculatorTest.multiplies(CalculatorTest.java:4)
]]></failure>
  </testcase>
  <testcase name="divides" classname="CalculatorTest" time="0.0">
    <skipped message="void CalculatorTest.divides() is @Disabled"/>
  </testcase>
</testsuite>