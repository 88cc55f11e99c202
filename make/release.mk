.PHONY: test-clis test-release

MAIN_SCENARIOS := TestMigration|TestCNIUpgrade|TestTemplateChange|TestSavedPlan|TestAPrecondition

test-clis: .tools/env .tools/jq .tools/terraform15 .tools/opentofu build
	go test -tags cluster -count=1 -parallel 3 -timeout 25m ./test/scenarios -run '$(MAIN_SCENARIOS)' -cli terraform15/terraform
	go test -tags cluster -count=1 -parallel 3 -timeout 25m ./test/scenarios -run '$(MAIN_SCENARIOS)' -cli opentofu/tofu

test-release: .tools/env .tools/opentofu .tools/release build
	go test -count=1 -tags release -timeout 90m ./test/release
