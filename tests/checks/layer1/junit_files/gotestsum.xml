<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="4" failures="1" errors="0" time="0.003950">
	<testsuite tests="4" failures="1" skipped="1" time="0.004000" name="calc/calc" timestamp="2026-12-25T20:09:31Z">
		<properties>
		</properties>
		<testcase classname="calc/calc" name="TestMultiplies" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestMultiplies&#xA;    calc_test.go:4: multiplying&#xA;    calc_test.go:4: expected 126, got 25&#xA;--- FAIL: TestMultiplies (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="calc/calc" name="TestDivides" time="0.000000">
			<skipped message="=== RUN   TestDivides&#xA;    calc_test.go:5: later&#xA;--- SKIP: TestDivides (0.00s)&#xA;"></skipped>
		</testcase>
		<testcase classname="calc/calc" name="TestAdds" time="0.000000"></testcase>
		<testcase classname="calc/calc" name="TestKnows杭州" time="0.000000"></testcase>
	</testsuite>
	<testsuite tests="0" failures="0" time="0.000000" name="calc/empty" timestamp="2026-12-25T20:09:31Z">
		<properties>
		</properties>
	</testsuite>
</testsuites>