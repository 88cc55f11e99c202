.PHONY: test-scheduler test-production

# Compares placement with the real kube-scheduler on 500 generated clusters. make test-slow runs a sample of them.
test-scheduler: .tools/env
	go test -tags cluster -count=1 -vet=off -v -timeout 60m ./test/scheduler -clusters 500

# Rolls the cluster that is like a real one with kubectl drain too, and prints the downtime of each roll.
test-production: .tools/env build
	go test -tags cluster -count=1 -vet=off -v -timeout 30m ./test/production -run 'TestRoll|TestControl' -control
