.PHONY: bench test-faults test-histories test-safeguards test-outcomes test-groups test-groups-main test-churn

BENCHMARKS ?= .

bench: .tools/env .tools/bench .tools/etcd build kubectl-plugin
	go test -tags cluster -p 1 -run '^$$' -bench '$(BENCHMARKS)' -benchtime 1x -timeout 120m ./...

# The etcd that Kubernetes 1.34 comes with. On conda-forge's, the API server cannot answer a list from its cache.
.tools/etcd: tools/etcd/go.mod
	go -C $(<D) build -ldflags '-s -w' -o "$(CURDIR)/$@/bin/etcd" go.etcd.io/etcd/server/v3
	touch $@

test-faults: .tools/env
	go test -tags cluster -count=1 -v -parallel 4 -timeout 90m ./test/faults -schedules 200 -clusters 4

test-histories: .tools/env build
	go test -count=1 -vet=off -timeout 90m ./test/histories/simulated -histories 10000
	go test -tags cluster -count=1 -vet=off -parallel 4 -timeout 90m ./test/histories/live -histories 50 -clusters 4

test-safeguards:
	go test -count=1 -vet=off -v -timeout 60m ./test/histories/safeguards -remove

test-outcomes: .tools/env
	go test -tags cluster -count=1 -vet=off -parallel 10 -timeout 90m ./test/outcomes -every-cell

GROUP_TESTS ?= .

test-groups-main: GROUP_TESTS = LosesNoRequest|NoRequestIsLost|KillAtEachWriteLeaves|GrownOnlyOnce

test-groups test-groups-main: .tools/env build
	$(CLUSTER_TEST) -tags cluster -parallel 6 ./test/groups -run '$(GROUP_TESTS)'

test-churn: .tools/env
	go test -count=1 -vet=off -timeout 60m -tags slow ./test/cluster -run TestChurn -runs 50
