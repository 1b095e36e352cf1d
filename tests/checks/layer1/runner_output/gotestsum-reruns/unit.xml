<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="4" failures="1" errors="0" time="0.434462">
	<testsuite tests="4" failures="1" time="0.006000" name="it" timestamp="2026-12-27T05:39:24Z">
		<properties>
			<property name="go.version" value="go1.26.8 linux/amd64"></property>
		</properties>
		<testcase classname="it" name="TestFlaky" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestFlaky&#xA;    a_test.go:3: first&#xA;--- FAIL: TestFlaky (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="it" name="TestExit" time="0.000000"></testcase>
		<testcase classname="it" name="TestLast" time="0.000000"></testcase>
		<testcase classname="it" name="TestFlaky" time="0.000000"></testcase>
	</testsuite>
</testsuites>