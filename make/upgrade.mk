# Every step at which a release can have been stopped. make test-slow runs a sample of them.
.PHONY: test-upgrade

UPGRADE_CLUSTERS ?= 3

test-upgrade: .tools/env build
	go test -tags cluster -count=1 -vet=off -parallel $(UPGRADE_CLUSTERS) -timeout 45m ./test/upgrade -every-step -clusters $(UPGRADE_CLUSTERS)
