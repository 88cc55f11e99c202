# Karpenter's own controllers, with the kwok cloud. They listen on every address, so the tests get a network namespace.
.PHONY: test-karpenter test-karpenter-newest test-karpenter-outcomes bench-karpenter

KARPENTER_TESTS ?= .
KARPENTER_TEST = go test -count=1 -vet=off -ldflags '-s -w' -tags karpenter -exec 'unshare --map-root-user --net' -timeout 90m ./test/karpenter

test-karpenter: .tools/env .tools/karpenter build
	$(KARPENTER_TEST) -parallel 4 -run '$(KARPENTER_TESTS)'

test-karpenter-newest: .tools/env .tools/karpenter-newest build
	$(KARPENTER_TEST) -parallel 4 -run '$(KARPENTER_TESTS)' -karpenter karpenter-newest

test-karpenter-outcomes: .tools/env .tools/karpenter-newest
	go test -count=1 -vet=off -tags cluster -exec 'unshare --map-root-user --net' -timeout 90m ./test/outcomes \
		-parallel 6 -run 'TestBadRolls|TestARevertAfter' -every-cell -karpenter karpenter-newest

bench-karpenter: .tools/env .tools/karpenter-newest build
	$(KARPENTER_TEST) -run '^$$' -bench . -benchtime 1x -karpenter karpenter-newest

# The oldest release that is tested, and the newest that builds with this project's Go.
.tools/karpenter .tools/karpenter-newest: .tools/%: tools/%/go.mod
	rm -rf $@ && mkdir -p $@.partial/crds
	go -C $(<D) build -ldflags '-s -w' -o "$(CURDIR)/$@.partial/bin/karpenter" sigs.k8s.io/karpenter/kwok
	source=$$(go -C $(<D) list -m -f '{{.Dir}}' sigs.k8s.io/karpenter) && install -m 644 "$$source"/pkg/apis/crds/* "$$source"/kwok/apis/crds/* $@.partial/crds
	mv $@.partial $@
