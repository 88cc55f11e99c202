# Real kubelets, Docker and containerd. These targets need root, and Debian 12's packages.
.PHONY: test-nodes test-nodes-main node-tools

NODE_TESTS ?= .

test-nodes-main: NODE_TESTS = ^Test(Control|Migration|InPlace)

test-nodes test-nodes-main:
	@[ "$$(id -u)" = 0 ] || { echo "make $@ needs root." >&2; exit 1; }
	$(MAKE) --no-print-directory --jobs 3 node-tools
	go test -vet=off -tags nodes -count=1 -parallel 2 -timeout 25m -exec "$(CURDIR)/test/nodes/isolate.sh" -run '$(NODE_TESTS)' ./test/nodes $(NODE_TEST_FLAGS)

node-tools: .tools/env .tools/prometheus .tools/kubernetes-1.23 .tools/node-root build
	go build -ldflags '-s -w' -o .tools/standin ./test/nodes/standin

# One conda at a time, since they share a package cache.
.tools/kubernetes-1.23: | .tools/prometheus

.tools/node-root: test/nodes/make-root.sh
	$< $@ bash busybox-static containerd containernetworking-plugins coreutils dash dbus-daemon dbus-system-bus-common \
		docker.io grep iproute2 iptables jq mount nftables runc sed systemd util-linux
