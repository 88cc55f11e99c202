# Karpenter's own controllers, with the kwok cloud. They listen on every address, so the tests get a network namespace.
.PHONY: test-karpenter bench-karpenter

KARPENTER_TESTS ?= .
KARPENTER_TEST = go test -count=1 -vet=off -tags karpenter -exec 'unshare --map-root-user --net' -timeout 25m ./test/karpenter

test-karpenter: .tools/env .tools/karpenter build
	$(KARPENTER_TEST) -parallel 4 -run '$(KARPENTER_TESTS)'

bench-karpenter: .tools/env .tools/karpenter
	$(KARPENTER_TEST) -run '^$$' -bench . -benchtime 1x

.tools/karpenter: tools/karpenter/go.mod
	rm -rf $@ && mkdir -p $@.partial/crds
	go -C tools/karpenter build -ldflags '-s -w' -o "$(CURDIR)/$@.partial/bin/karpenter" sigs.k8s.io/karpenter/kwok
	source=$$(go -C tools/karpenter list -m -f '{{.Dir}}' sigs.k8s.io/karpenter) && install -m 644 "$$source"/pkg/apis/crds/* "$$source"/kwok/apis/crds/* $@.partial/crds
	mv $@.partial $@
