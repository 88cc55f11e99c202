# The real hashicorp/aws provider against the local AWS. It takes 1.3 GB, so make test leaves it out.
.PHONY: test-aws test-aws-main test-modules

AWS_TESTS ?= TestExamples|TestOneDestroy|TestEKSModule|RealAWSProvider
AWS_TEST   = go test -count=1 -vet=off -ldflags '-s -w' -tags cluster,aws -parallel 3 -timeout 90m ./test/scenarios

test-aws-main: AWS_TESTS = TestExamples|TestOneDestroyLeaves|TestEKSModule

test-aws test-aws-main: .tools/env .tools/aws build
	$(AWS_TEST) -run '$(AWS_TESTS)'

# The tests of terraform-aws-modules/eks, with that module in place of its stand-in.
test-modules: .tools/env .tools/aws .tools/modules build
	$(if $(KUBECYCLE_TEST_MODULES),,$(error Set KUBECYCLE_TEST_MODULES to a folder with checkouts of terraform-aws-modules' eks, kms and vpc))
	$(AWS_TEST) -run TestEKSModule
