version: "2"

run:
  build-tags: [aws, nodes, release]

linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, misspell, modernize, nilerr, nolintlint, revive, unconvert, unparam, usetesting]
  settings:
    modernize:
      disable: [stringsbuilder]
    misspell:
      ignore-rules: [cancelled]
    # A package imports only from the rows below its own. Tests may reach further.
    depguard:
      rules:
        no-test-code-in-the-provider:
          files: ["**/internal/**", "**/main.go", "!**/test/**", "!$test"]
          deny:
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/test, desc: never linked into the provider}
        terraform-types-stop-at-resources:
          files: ["**/internal/**", "!**/internal/provider/**", "!**/internal/resources/**"]
          deny:
            - {pkg: github.com/hashicorp/terraform-plugin, desc: engines take options and return data}
        resources:
          files: ["**/internal/resources/**", "!$test"]
          deny:
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/provider}
        clients:
          files: ["**/internal/clients/**", "!$test"]
          deny:
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/provider}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/resources}
        rollout-teardown:
          files: ["**/internal/rollout/**", "**/internal/teardown/**", "!$test"]
          deny:
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/provider}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/resources}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/clients}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/rollout}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/teardown}
        vpccni-hook:
          files: ["**/internal/vpccni/**", "**/internal/hook/**", "!$test"]
          deny:
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/provider}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/resources}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/clients}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/rollout}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/teardown}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/vpccni}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/hook}
        daemonset-drain-sweep:
          files: ["**/internal/daemonset/**", "**/internal/drain/**", "**/internal/sweep/**", "!$test"]
          deny:
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/provider}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/resources}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/clients}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/rollout}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/teardown}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/vpccni}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/hook}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/drain}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/sweep}
        kube-cloud:
          files: ["**/internal/kube/**", "**/internal/cloud/**", "!$test"]
          deny:
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/provider}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/resources}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/clients}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/rollout}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/teardown}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/vpccni}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/hook}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/drain}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/sweep}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/kube}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/cloud}
        cri-wait:
          files: ["**/internal/cri/**", "**/internal/wait/**", "!$test"]
          deny:
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/provider}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/resources}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/clients}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/rollout}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/teardown}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/vpccni}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/hook}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/drain}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/sweep}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/kube}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/cloud}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/cri}
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal/wait}
  exclusions:
    generated: strict
    warn-unused: true

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/kubecycle/terraform-provider-kubecycle]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
