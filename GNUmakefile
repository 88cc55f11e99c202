VERSION  := 0.3.0
PLATFORM  = $(shell go env GOOS)_$(shell go env GOARCH)
PLUGIN    = registry.terraform.io/kubecycle/kubecycle/$(VERSION)/$(PLATFORM)/terraform-provider-kubecycle_v$(VERSION)
# Terraform and OpenTofu both search this folder.
PLUGINS  ?= $(HOME)/.terraform.d/plugins
# kubectl finds its plugins on PATH.
BIN      ?= $(or $(shell go env GOBIN),$(shell go env GOPATH)/bin)
CONDA    ?= $(firstword $(shell command -v micromamba; command -v mamba; command -v conda; true))

export CGO_ENABLED := 0
export CHECKPOINT_DISABLE := 1
export AWS_EC2_METADATA_DISABLED := true
export AWS_ENDPOINT_URL := http://127.0.0.1:1

ifeq ($(shell command -v go; true),)
$(error Go is missing: install Go 1.26 or later from https://go.dev/dl)
endif

.PHONY: build kubectl-plugin install demo cluster test test-slow test-unit test-race test-race-cluster lint docs docs-check

build:
	go build -ldflags '-s -w -X main.version=$(VERSION)' -o .tools/mirror/$(PLUGIN) .

kubectl-plugin:
	go build -ldflags '-s -w -X main.version=$(VERSION)' -o .tools/bin/kubectl-kubecycle ./cmd/kubectl-kubecycle

install: build kubectl-plugin
	mkdir -p "$(BIN)"
	install .tools/bin/kubectl-kubecycle "$(BIN)/"
	mkdir -p "$(PLUGINS)/$(dir $(PLUGIN))"
	cp .tools/mirror/$(PLUGIN) "$(PLUGINS)/$(PLUGIN)"

demo: .tools/env build kubectl-plugin
	@go build -o .tools/demo ./test/demo && .tools/demo

cluster: .tools/env .tools/aws build kubectl-plugin
	@go build -o .tools/demo ./test/demo && .tools/demo -stay

# These each have a target that runs them in full. Without their flags they run a sample.
SAMPLED := ./test/outcomes ./test/histories/live ./test/production ./test/upgrade ./test/faults ./test/scheduler

# A scenario starts Terraform and the provider dozens of times. These cover each family of types, and test-slow has the others.
CORE_SCENARIOS := ^Test(Migration|CNIUpgrade|TemplateChange|OnlyAPlannedAndAllowed|ReleasedState|SIGTERM)

# The tests mostly wait for controllers, so more of them run at once than there are cores.
CLUSTER_TEST := go test -count=1 -vet=off -ldflags '-s -w' -timeout 25m
SCENARIOS    := $(CLUSTER_TEST) -tags cluster ./test/scenarios

# Runs two commands side by side, and fails if either does. What both need is compiled first, and so only once.
beside = go build ./test/labtest || exit; ( $(1) ) & first=$$!; $(2); second=$$?; wait $$first && exit $$second

# Every test that needs a cluster is behind a build tag.
UNIT_TEST := go test -count=1 -vet=off -ldflags '-s -w' ./...

test-unit:
	$(UNIT_TEST) -short

test: .tools/env .tools/prometheus build
	$(call beside,$(SCENARIOS) -parallel 2 -run '$(CORE_SCENARIOS)' && $(UNIT_TEST),$(CLUSTER_TEST) -tags cluster -parallel 6 ./test/cluster)

test-slow: .tools/env .tools/prometheus .tools/jq .tools/helm3 .tools/helm4 build kubectl-plugin
	$(call beside,$(SCENARIOS) -parallel 4 -skip '$(CORE_SCENARIOS)',\
		$(CLUSTER_TEST) -tags slow -parallel 4 ./test/cluster && $(CLUSTER_TEST) -tags cluster -p 2 -parallel 8 $(SAMPLED))

RACE_TEST := CGO_ENABLED=1 go test -race -count=1 -vet=off -timeout 60m

test-race:
	$(RACE_TEST) ./internal/rollout/... ./internal/fence ./internal/wait ./test/histories/simulated -short

test-race-cluster: .tools/env .tools/prometheus .tools/helm3 .tools/helm4 build
	$(RACE_TEST) -tags cluster,slow -parallel 4 ./test/cluster

# The linter's cache holds paths, so each checkout needs its own.
lint: .tools/lint .tools/actionlint
	go vet -tags cluster,slow ./...
	GOLANGCI_LINT_CACHE="$(CURDIR)/.tools/lint/cache" .tools/lint/bin/golangci-lint run
	.tools/actionlint/bin/actionlint .github/workflows/*.yml

docs: .tools/env
	PATH="$(CURDIR)/.tools/env/bin:$$PATH" go -C tools tool tfplugindocs generate --provider-dir .. --provider-name kubecycle

docs-check: docs
	@test -z "$$(git status --porcelain docs)" || { git status --short docs; echo "docs/ is out of date: run make docs and commit the result"; exit 1; }

# One conda at a time, since they share a package cache.
.tools/prometheus: | .tools/env

# Each tools/NAME.txt pins the conda-forge packages of one environment.
.tools/%: tools/%.txt
	$(if $(CONDA),,$(error micromamba is missing: see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html, or put conda on PATH))
	rm -rf $@
	$(CONDA) create --yes --quiet --prefix "$(CURDIR)/$@" --override-channels --channel conda-forge --file $< || { rm -rf $@; exit 1; }
	touch $@

include make/*.mk
