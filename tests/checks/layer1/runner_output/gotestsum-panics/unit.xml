<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="2" failures="1" errors="0" time="0.005824">
	<testsuite tests="2" failures="1" time="0.006000" name="it" timestamp="2026-12-27T05:39:25Z">
		<properties>
			<property name="go.version" value="go1.26.8 linux/amd64"></property>
		</properties>
		<testcase classname="it" name="TestExit" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestExit&#xA;--- FAIL: TestExit (0.00s)&#xA;panic: unexpected call to os.Exit(0) during test [recovered, repanicked]&#xA;&#xA;goroutine 7 [running]:&#xA;testing.tRunner.func1.2({0x550fc0, 0x594200})&#xA;&#x9;/go/src/testing/testing.go:1974 +0x232&#xA;testing.tRunner.func1()&#xA;&#x9;/go/src/testing/testing.go:1977 +0x349&#xA;panic({0x550fc0?, 0x594200?})&#xA;&#x9;/go/src/runtime/panic.go:860 +0x13a&#xA;os.Exit(0x0)&#xA;&#x9;/go/src/os/proc.go:67 +0x51&#xA;it.TestExit(0x14f5416d6488?)&#xA;&#x9;/project/a_test.go:4 +0x4e&#xA;testing.tRunner(0x14f5416d6488, 0x592e28)&#xA;&#x9;/go/src/testing/testing.go:2036 +0xea&#xA;created by testing.(*T).Run in goroutine 1&#xA;&#x9;/go/src/testing/testing.go:2101 +0x4c5&#xA;</failure>
		</testcase>
		<testcase classname="it" name="TestFlaky" time="0.000000"></testcase>
	</testsuite>
</testsuites>