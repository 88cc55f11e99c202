terraform {
  required_providers {
    kubecycle = { source = "registry.terraform.io/kubecycle/kubecycle" }
  }
}

# Any cluster, from a kubeconfig.
provider "kubecycle" {
  kubernetes = { config_path = "~/.kube/config", config_context = "prod" }
}

# An EKS cluster by name, with no kubeconfig, aws CLI or token that expires.
provider "kubecycle" {
  alias = "eks"
  eks   = { cluster_name = "prod" }
  aws   = { region = "eu-west-1" }
}
