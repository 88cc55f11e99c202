# Real CNIs, kube-proxy and CoreDNS on the real nodes. Each image is a folder in .tools/images.
.PHONY: test-network network-tools

NETWORK_TESTS ?= ^TestNetwork

FLANNEL := github.com/flannel-io/flannel@v0.28.11
CILIUM  := github.com/cilium/cilium@v1.20.6

# Gives the folder of a module's source.
source_of = $$(cd / && go mod download $(1) && echo "$$(go env GOMODCACHE)/$(1)")

test-network: network-tools
	go test -vet=off -tags nodes,peers -count=1 -parallel 2 -timeout 60m -exec "$(CURDIR)/test/nodes/isolate.sh" -run '$(NETWORK_TESTS)' ./test/nodes $(NODE_TEST_FLAGS)

network-tools: .tools/helm3 .tools/images/coredns .tools/images/flannel .tools/images/cilium node-tools

.tools/images/coredns: .tools/coredns
	install -D $</bin/coredns $@/coredns

# Two backends are left out: one needs an SDK of its own, and the other cgo.
.tools/images/flannel: test/nodes/flannel-plugin.sh
	rm -rf $@ $@.source && mkdir -p $(@D)
	cp -r --no-preserve=mode "$(call source_of,$(FLANNEL))" $@.source
	sed -i '\|backend/tencentvpc"|d; \|backend/udp"|d' $@.source/main.go
	test/nodes/make-root.sh $@.new busybox-static coreutils iptables
	go -C $@.source build -ldflags '-s -w' -o "$(CURDIR)/$@.new/opt/bin/flanneld" .
	go -C $@.source build -ldflags '-s -w' -o "$(CURDIR)/$@.new/opt/bin/install-conf" ./cmd/install_conf
	install $< $@.new/flannel
	cp $@.source/Documentation/kube-flannel.yml $@.new/
	rm -rf $@.source && mv $@.new $@

CILIUM_BUILD = go -C "$(call source_of,$(CILIUM))" build -tags ipam_provider_operator \
	-ldflags "-s -w -X 'github.com/cilium/cilium/pkg/version.ciliumVersion=$(lastword $(subst @v, ,$(CILIUM))) 0000000 2026-01-01T00:00:00+00:00'"

.tools/images/cilium:
	rm -rf $@ && mkdir -p $(@D)
	test/nodes/make-root.sh $@.new bash bpftool busybox-static clang-19 coreutils dash grep iproute2 ipset iptables kmod mount util-linux
	ln -s clang-19 $@.new/usr/bin/clang
	$(CILIUM_BUILD) -o "$(CURDIR)/$@.new/usr/bin/cilium-agent" ./daemon
	$(CILIUM_BUILD) -o "$(CURDIR)/$@.new/usr/bin/cilium-dbg" ./cilium-dbg
	$(CILIUM_BUILD) -o "$(CURDIR)/$@.new/usr/bin/cilium-operator-generic" ./operator
	$(CILIUM_BUILD) -o "$(CURDIR)/$@.new/usr/bin/cilium-mount" ./tools/mount
	$(CILIUM_BUILD) -o "$(CURDIR)/$@.new/usr/bin/cilium-sysctlfix" ./tools/sysctlfix
	$(CILIUM_BUILD) -o "$(CURDIR)/$@.new/opt/cni/bin/cilium-cni" ./plugins/cilium-cni
	mkdir -p $@.new/var/lib/cilium
	cd "$(call source_of,$(CILIUM))" && cp -r --no-preserve=mode bpf "$(CURDIR)/$@.new/var/lib/cilium/" && \
		cp -r --no-preserve=mode install/kubernetes/cilium "$(CURDIR)/$@.new/chart" && \
		install images/cilium/init-container.sh plugins/cilium-cni/*.sh "$(CURDIR)/$@.new/"
	mv $@.new $@
