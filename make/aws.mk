# The real hashicorp/aws provider against the local AWS. It takes 1.3 GB, so make test leaves it out.
.PHONY: test-aws test-aws-main

AWS_TESTS ?= TestExamples|TestOneDestroy|RealAWSProvider

test-aws-main: AWS_TESTS = TestExamples|TestOneDestroy

test-aws test-aws-main: .tools/env .tools/aws build
	go test -count=1 -vet=off -tags cluster,aws -parallel 3 -run '$(AWS_TESTS)' -timeout 90m ./test/scenarios
