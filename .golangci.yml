version: "2"

run:
  build-tags: [aws, cluster, karpenter, nodes, peers, release, slow]

linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, lll, misspell, modernize, nilerr, nolintlint, revive, unconvert, unparam, usetesting]
  settings:
    lll:
      line-length: 160
    modernize:
      disable: [stringsbuilder]
    misspell:
      ignore-rules: [cancelled]
    # The order of the packages in internal/ is checked by test/layers.
    depguard:
      rules:
        no-test-code-in-the-provider:
          files: ["**/internal/**", "**/main.go", "!**/test/**", "!$test"]
          deny:
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/test, desc: never linked into the provider}
        stand-ins-share-no-code-with-the-provider:
          files: ["**/test/lab/**", "**/test/awsproxy/**", "**/test/nodes/standin/**"]
          deny:
            - {pkg: github.com/kubecycle/terraform-provider-kubecycle/internal, desc: or both could be wrong together}
        terraform-types-stop-at-resources:
          files: ["**/internal/**", "!**/internal/provider/**", "!**/internal/resources/**"]
          deny:
            - {pkg: github.com/hashicorp/terraform-plugin, desc: engines take options and return data}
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
