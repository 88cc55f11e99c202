.PHONY: test-aws

# The real hashicorp/aws provider against the local AWS. It is a download of 1.3 GB, so make test leaves it out.
test-aws: .tools/env .tools/aws build
	go test -count=1 -tags aws -run RealAWSProvider -timeout 30m ./test/scenarios
