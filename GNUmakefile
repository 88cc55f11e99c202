VERSION  := 0.3.0
PLATFORM  = $(shell go env GOOS)_$(shell go env GOARCH)
PLUGIN    = registry.terraform.io/kubecycle/kubecycle/$(VERSION)/$(PLATFORM)/terraform-provider-kubecycle_v$(VERSION)
# Terraform and OpenTofu both search this folder.
PLUGINS  ?= $(HOME)/.terraform.d/plugins
CONDA    ?= $(firstword $(shell command -v micromamba; command -v mamba; command -v conda; true))

export CGO_ENABLED := 0
export CHECKPOINT_DISABLE := 1
export AWS_EC2_METADATA_DISABLED := true
export AWS_ENDPOINT_URL := http://127.0.0.1:1

ifeq ($(shell command -v go; true),)
$(error Go is missing: install Go 1.26 or later from https://go.dev/dl)
endif

.PHONY: build install demo cluster test test-slow test-unit test-race lint docs docs-check

build:
	go build -ldflags '-s -w -X main.version=$(VERSION)' -o .tools/mirror/$(PLUGIN) .

install: build
	mkdir -p "$(PLUGINS)/$(dir $(PLUGIN))"
	cp .tools/mirror/$(PLUGIN) "$(PLUGINS)/$(PLUGIN)"

demo: .tools/env build
	@go build -o .tools/demo ./test/demo && .tools/demo

cluster: .tools/env build
	@go build -o .tools/demo ./test/demo && .tools/demo -stay

# Those of the second line each have a target that runs them in full. Without their flags they run a sample.
SLOW := internal/cnimigration test/cni test/gates test/workloads \
	test/histories/live test/production test/upgrade test/faults test/scheduler

# A scenario starts Terraform and the provider dozens of times. These cover each family of types, and test-slow has the others.
CORE_SCENARIOS := ^Test(Migration|CNIUpgrade|TemplateChange|OnlyAPlannedAndAllowed|ReleasedState|SIGTERM)

# The longest go first.
LONG := internal/rollout internal/teardown internal/drain internal/daemonset internal/sweep internal/method/autoscaling test/acceptance
OTHERS = $(filter-out $(addprefix %/,$(SLOW) $(LONG) test/scenarios),$(shell go list ./...))

# The tests mostly wait for controllers, so more of them run at once than there are cores.
CLUSTER_TEST := go test -count=1 -vet=off -p 3 -parallel 4 -timeout 25m

# Runs the scenarios that the first argument picks beside the packages of the second, and fails if either does.
# What both need is compiled first, and so only once.
beside = go build ./test/labtest || exit; \
	$(CLUSTER_TEST) $(1) ./test/scenarios & scenarios=$$!; $(CLUSTER_TEST) $(2); others=$$?; wait $$scenarios && exit $$others

test: .tools/env .tools/prometheus build
	$(call beside,-parallel 2 -run '$(CORE_SCENARIOS)',$(addprefix ./,$(LONG)) $(OTHERS))

test-slow: .tools/env .tools/prometheus .tools/jq .tools/helm3 .tools/helm4 build
	$(call beside,-skip '$(CORE_SCENARIOS)',-p 2 $(addprefix ./,$(SLOW)))

# Linking takes longer than these tests do, so packages that have only cluster tests are left out.
UNIT_PACKAGES := ./internal/check ./internal/cloud ./internal/cnimigration ./internal/cri ./internal/daemonset ./internal/fence ./internal/forecast ./internal/gate ./internal/health ./internal/hook \
	./internal/kube ./internal/method/inplace ./internal/method/karpenter ./internal/placement ./internal/rollout ./internal/schedule ./internal/sweep ./internal/wait ./test/compat ./test/layers ./test/histories/simulated

test-unit:
	go test -short -count=1 -vet=off -ldflags '-s -w' $(UNIT_PACKAGES)

RACE_PACKAGES := ./internal/rollout ./internal/teardown ./internal/drain ./internal/kube ./internal/cloud ./internal/fence ./internal/wait \
	./test/histories/simulated ./test/workloads

test-race: .tools/env
	CGO_ENABLED=1 go test -race -count=1 -vet=off -p 3 -parallel 4 -timeout 25m $(RACE_PACKAGES)

# The linter's cache holds paths, so each checkout needs its own.
lint: .tools/lint .tools/actionlint
	go vet ./...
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
