<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="4" failures="1" skipped="1">
	<testsuite name="calc/calc" tests="4" failures="1" errors="0" id="0" hostname="host" skipped="1" time="0.003" timestamp="2026-12-25T20:09:31Z">
		<testcase name="TestAdds" classname="calc/calc" time="0.000"></testcase>
		<testcase name="TestMultiplies" classname="calc/calc" time="0.000">
			<failure message="Failed"><![CDATA[    calc_test.go:4: multiplying
    calc_test.go:4: expected 126, got 25]]></failure>
		</testcase>
		<testcase name="TestDivides" classname="calc/calc" time="0.000">
			<skipped message="Skipped"><![CDATA[    calc_test.go:5: later]]></skipped>
		</testcase>
		<testcase name="TestKnows杭州" classname="calc/calc" time="0.000"></testcase>
	</testsuite>
	<testsuite name="calc/empty" tests="0" failures="0" errors="0" id="1" hostname="host" time="0.000" timestamp="2026-12-25T20:09:31Z"></testsuite>
</testsuites>
