variable "ami" {
  description = "The AMI or alias in the EC2NodeClass"
  type        = string
}

resource "kubecycle_node_rollout" "karpenter" {
  method           = "karpenter"
  node_claim_drift = true
  triggers         = { ami = var.ami }
}
