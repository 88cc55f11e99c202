go install github.com/kubecycle/terraform-provider-kubecycle/cmd/kubectl-kubecycle@latest
