terraform {
  required_providers {
    aws       = { source = "hashicorp/aws", version = "~> 6.0" }
    helm      = { source = "hashicorp/helm", version = "~> 3.0" }
    kubecycle = { source = "registry.terraform.io/kubecycle/kubecycle" }
  }
}

variable "teardown" {
  type    = bool
  default = false
}

locals {
  name   = "prod"
  region = "eu-west-1"
}

provider "aws" {
  region = local.region
}

# A plain name: an output of module.eks here would make a cycle through the sweep.
provider "kubecycle" {
  eks            = { cluster_name = local.name }
  aws            = { region = local.region }
  allow_teardown = var.teardown ? [local.name] : []
}

provider "helm" {
  kubernetes = {
    host                   = module.eks.cluster_endpoint
    cluster_ca_certificate = base64decode(module.eks.cluster_certificate_authority_data)
    exec = {
      api_version = "client.authentication.k8s.io/v1beta1"
      command     = "aws"
      args        = ["eks", "get-token", "--region", local.region, "--cluster-name", local.name]
    }
  }
}

# Destroyed last.
module "vpc" {
  source  = "terraform-aws-modules/vpc/aws"
  version = "~> 6.0"

  name               = local.name
  cidr               = "10.0.0.0/16"
  azs                = ["${local.region}a", "${local.region}b"]
  private_subnets    = ["10.0.0.0/20", "10.0.16.0/20"]
  public_subnets     = ["10.0.48.0/24", "10.0.49.0/24"]
  enable_nat_gateway = true
  single_nat_gateway = true
}

resource "kubecycle_network_sweep" "this" {
  cluster_name = local.name
  vpc_id       = module.vpc.vpc_id

  # The subnets and the gateways too must wait for the sweep.
  depends_on = [module.vpc]
}

module "eks" {
  source  = "terraform-aws-modules/eks/aws"
  version = "~> 21.0"

  name               = local.name
  kubernetes_version = "1.34"
  vpc_id             = kubecycle_network_sweep.this.vpc_id
  subnet_ids         = module.vpc.private_subnets

  endpoint_public_access                   = true
  enable_cluster_creator_admin_permissions = true

  addons = {
    vpc-cni                = { before_compute = true }
    eks-pod-identity-agent = { before_compute = true }
    kube-proxy             = {}
    coredns                = {}
  }

  eks_managed_node_groups = {
    system = { instance_types = ["m6i.large"], min_size = 2, desired_size = 2, max_size = 3 }
  }
}

module "karpenter" {
  source  = "terraform-aws-modules/eks/aws//modules/karpenter"
  version = "~> 21.0"

  cluster_name = module.eks.cluster_name
}

resource "kubecycle_eks_teardown_guard" "nodes" {
  cluster_name = local.name
  steps        = ["nodes"]

  # Whole modules: nothing else refers to the access entry or the NAT gateway.
  depends_on = [module.eks, module.vpc]
}

# The load balancer controller's release stands here too.
resource "helm_release" "karpenter" {
  name       = "karpenter"
  namespace  = "kube-system"
  repository = "oci://public.ecr.aws/karpenter"
  chart      = "karpenter"

  values = [yamlencode({
    settings = { clusterName = local.name, interruptionQueue = module.karpenter.queue_name }
  })]

  depends_on = [kubecycle_eks_teardown_guard.nodes, module.karpenter]
}

# Destroyed first, after any workloads, which depend on it.
resource "kubecycle_eks_teardown_guard" "controllers" {
  cluster_name = local.name
  steps        = ["load_balancers", "karpenter"]

  depends_on = [helm_release.karpenter]
}
