<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="2" failures="1" errors="0" time="0.003876">
	<testsuite tests="2" failures="1" time="0.004000" name="it" timestamp="2026-12-27T05:39:26Z">
		<properties>
			<property name="go.version" value="go1.26.8 linux/amd64"></property>
		</properties>
		<testcase classname="it" name="TestExit" time="-0.000000">
			<failure message="Failed" type="">=== RUN   TestExit&#xA;</failure>
		</testcase>
		<testcase classname="it" name="TestFlaky" time="0.000000"></testcase>
	</testsuite>
</testsuites>