package karpenter

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhichClaimsHaveDrifted(t *testing.T) {
	says := func(reason string) func(*target, *NodeClaim) {
		return func(_ *target, claim *NodeClaim) {
			claim.Status.Conditions = append(claim.Status.Conditions, metav1.Condition{Type: "Drifted", Status: metav1.ConditionTrue, Reason: reason})
		}
	}
	for name, test := range map[string]struct {
		change func(*target, *NodeClaim)
		want   string
	}{
		"none":              {func(*target, *NodeClaim) {}, ""},
		"the pool":          {func(now *target, _ *NodeClaim) { now.pool.Annotations[poolHash] = "2" }, "drifted: NodePoolDrifted"},
		"the class":         {func(now *target, _ *NodeClaim) { now.class.Annotations[classHash] = "2" }, "drifted: NodeClassDrift"},
		"the AMI":           {func(now *target, _ *NodeClaim) { now.class.Status.AMIs[1].ID = "ami-2" }, "drifted: AMIDrift: ami-1, want ami-2"},
		"another's AMI":     {func(now *target, _ *NodeClaim) { now.class.Status.AMIs[0].ID = "ami-2" }, ""},
		"a requirement":     {func(_ *target, claim *NodeClaim) { claim.Labels["generation"] = "4" }, "drifted: RequirementsDrifted: generation"},
		"a security group":  {says("SecurityGroupDrift"), "drifted: SecurityGroupDrift"},
		"a reverted change": {says(amiDrifted), ""},
		"another way to hash": {func(now *target, _ *NodeClaim) {
			now.pool.Annotations = map[string]string{poolHash: "2", poolHash + versionSuffix: "v4"}
		}, ""},
		"another cloud's class": {func(now *target, claim *NodeClaim) {
			now.class = nil
			says(classDrifted)(now, claim)
		}, "drifted: NodeClassDrift"},
	} {
		now := target{
			pool: parsed[*NodePool](t, `
metadata: {annotations: {karpenter.sh/nodepool-hash: "1"}}
spec: {template: {spec: {requirements: [{key: generation, operator: Gte, values: ["5"]}, {key: beta.kubernetes.io/arch, operator: Exists}]}}}`),
			class: parsed[*EC2NodeClass](t, `
metadata: {annotations: {karpenter.k8s.aws/ec2nodeclass-hash: "1"}}
status: {amis: [{id: ami-arm, requirements: [{key: kubernetes.io/arch, operator: In, values: [arm64]}]}, {id: ami-1}]}`),
		}
		claim := parsed[*NodeClaim](t, `
metadata:
  labels: {generation: "5", kubernetes.io/arch: amd64}
  annotations: {karpenter.sh/nodepool-hash: "1", karpenter.k8s.aws/ec2nodeclass-hash: "1"}
status: {imageID: ami-1, conditions: [{type: Launched, status: "True"}]}`)
		test.change(&now, claim)
		machine := now.machineOf(claim)
		require.Equal(t, test.want, machine.Drift, name)
		require.False(t, test.want != "" && now.launches(machine.Launch), "%s: a retry would be taken for a revert", name)
	}
}
