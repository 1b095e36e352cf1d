<?xml version="1.0" encoding="utf-8"?>
<testsuites>
	<testsuite name="calculator" time="0.004572" disabled="0" errors="0" tests="4" failures="1" skipped="1" hostname="host">
		<testcase name="adds" time="0.001017" classname="test"/>
		<testcase name="multiplies" time="0.001488" classname="test" failure="Expected values to be strictly equal:25 !== 126">
			<failure type="testCodeFailure" message="Expected values to be strictly equal:25 !== 126">
Error [ERR_TEST_FAILURE]: Expected values to be strictly equal:

25 !== 126

    at async Promise.all (index 0) {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: AssertionError [ERR_ASSERTION]: Expected values to be strictly equal:
  
  25 !== 126
  
      at TestContext.&lt;anonymous> (file:///project/calc.test.mjs:4:35)
      at async Test.processPendingSubtests (node:internal/test_runner/test:526:7) {
    generatedMessage: true,
    code: 'ERR_ASSERTION',
    actual: 25,
    expected: 126,
    operator: 'strictEqual'
  }
}
			</failure>
		</testcase>
		<testcase name="divides" time="0.000228" classname="test">
			<skipped type="skipped" message="true"/>
		</testcase>
		<testcase name="knows 杭州" time="0.000160" classname="test"/>
	</testsuite>
	<!-- tests 4 -->
	<!-- suites 1 -->
	<!-- pass 2 -->
	<!-- fail 1 -->
	<!-- cancelled 0 -->
	<!-- skipped 1 -->
	<!-- todo 0 -->
	<!-- duration_ms 140.416249 -->
</testsuites>
