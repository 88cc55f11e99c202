# Other projects' own programs, built from source. They listen on every address, so the tests get a network namespace.
.PHONY: test-peers test-controllers

PEER_TESTS ?= .

test-peers: test-controllers test-network

test-controllers: .tools/env .tools/load-balancer-controller .tools/karpenter-aws build
	go test -count=1 -vet=off -tags peers -exec 'unshare --map-root-user --net' -timeout 25m ./test/peers -parallel 3 -run '$(PEER_TESTS)'

BALANCER_CONTROLLER := sigs.k8s.io/aws-load-balancer-controller/v3

.tools/load-balancer-controller: tools/load-balancer-controller/go.mod
	rm -rf $@ && mkdir -p $@.partial/crds
	go -C $(<D) build -ldflags '-s -w' -o "$(CURDIR)/$@.partial/bin/controller" $(BALANCER_CONTROLLER)
	install -m 644 "$$(go -C $(<D) list -m -f '{{.Dir}}' $(BALANCER_CONTROLLER))"/config/crd/bases/* $@.partial/crds
	mv $@.partial $@

KARPENTER_AWS := github.com/aws/karpenter-provider-aws

.tools/karpenter-aws: tools/karpenter-newest/go.mod
	rm -rf $@ && mkdir -p $@.partial/crds
	go -C $(<D) build -ldflags '-s -w' -o "$(CURDIR)/$@.partial/bin/karpenter" $(KARPENTER_AWS)/cmd/controller
	install -m 644 "$$(go -C $(<D) list -m -f '{{.Dir}}' $(KARPENTER_AWS))"/pkg/apis/crds/* $@.partial/crds
	mv $@.partial $@
