# The real hashicorp/aws provider against the local AWS. It takes 1.3 GB, so make test leaves it out.
.PHONY: test-aws test-examples

AWS_TESTS ?= RealAWSProvider

test-examples: AWS_TESTS = TestExamples

test-aws test-examples: .tools/env .tools/aws build
	go test -count=1 -vet=off -tags aws -run '$(AWS_TESTS)' -timeout 30m ./test/scenarios
