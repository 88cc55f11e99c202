# The layout that the Terraform and OpenTofu registries expect.
version: 2
project_name: terraform-provider-kubecycle

builds:
  - &provider
    id: provider
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    binary: "{{ .ProjectName }}_v{{ .Version }}"
  - <<: *provider
    id: kubectl
    main: ./cmd/kubectl-kubecycle
    binary: kubectl-kubecycle

archives:
  - id: provider
    ids: [provider]
    formats: [zip]
    name_template: "{{ .ProjectName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    files: [LICENSE]
  - id: kubectl
    ids: [kubectl]
    formats: [tar.gz]
    name_template: "kubectl-kubecycle_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    files: [LICENSE]

# The manifest has the checksums of the plugin's archives. The release workflow attaches it.
krews:
  - name: kubecycle
    ids: [kubectl]
    homepage: https://github.com/kubecycle/terraform-provider-kubecycle
    short_description: Check node drains, and watch and steer node rolls
    description: >-
      Shows what a drain of some nodes would block, take down or lose. Shows the progress and the history of
      the rolls of terraform-provider-kubecycle, and stops or aborts them, or has them skip a node.
    repository: {owner: kubecycle, name: terraform-provider-kubecycle}
    skip_upload: true

checksum:
  ids: [provider]
  algorithm: sha256
  name_template: "{{ .ProjectName }}_{{ .Version }}_SHA256SUMS"
  extra_files: &manifest
    - glob: terraform-registry-manifest.json
      name_template: "{{ .ProjectName }}_{{ .Version }}_manifest.json"

signs:
  - artifacts: checksum
    args: [--batch, --local-user, "{{ .Env.GPG_FINGERPRINT }}", --output, "${signature}", --detach-sign, "${artifact}"]

snapshot:
  version_template: 0.3.0

release:
  github: {owner: kubecycle, name: terraform-provider-kubecycle}
  extra_files: *manifest

changelog:
  disable: true
