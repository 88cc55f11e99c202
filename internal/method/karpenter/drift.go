package karpenter

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
)

const (
	poolHash      = group + "/nodepool-hash"
	classHash     = awsGroup + "/ec2nodeclass-hash"
	versionSuffix = "-version"
)

// The reasons of the condition Drifted that the objects themselves show.
const (
	poolDrifted         = "NodePoolDrifted"
	requirementsDrifted = "RequirementsDrifted"
	classDrifted        = "NodeClassDrift"
	amiDrifted          = "AMIDrift"
)

// target is what a NodePool would launch now. Pool is nil if that is gone, and class unless it has an EC2NodeClass.
type target struct {
	pool  *NodePool
	class *EC2NodeClass
}

func (m Method) targetOf(ctx context.Context, pool string) (t target, err error) {
	if t.pool, err = m.nodePool(ctx, pool); t.pool != nil && t.pool.class().Group == awsGroup {
		t.class, err = m.api.EC2NodeClass(ctx, t.pool.class().Name)
	}
	return t, err
}

// drift has Karpenter's reason, and is empty for a claim that is up to date. Karpenter sets and clears its condition late, so that
// counts only for what cannot be compared here, such as subnets and security groups.
func (t target) drift(claim *NodeClaim) (reason, detail string) {
	var compared []string
	if t.pool != nil {
		compared = append(compared, poolDrifted, requirementsDrifted)
		if hashDiffers(poolHash, t.pool.ObjectMeta, claim.ObjectMeta) {
			return poolDrifted, ""
		}
		if unmet := t.pool.requirements().unmet(claim.Labels); len(unmet) > 0 && meta.IsStatusConditionTrue(claim.Status.Conditions, "Launched") {
			return requirementsDrifted, unmet[0].Key
		}
	}
	if t.class != nil {
		compared = append(compared, classDrifted, amiDrifted)
		if hashDiffers(classHash, t.class.ObjectMeta, claim.ObjectMeta) {
			return classDrifted, ""
		}
		if wanted := t.class.amisFor(claim); len(wanted) > 0 && claim.Status.ImageID != "" && !slices.Contains(wanted, claim.Status.ImageID) {
			return amiDrifted, fmt.Sprintf("%s, want %s", claim.Status.ImageID, strings.Join(wanted, " or "))
		}
	}
	drifted := meta.FindStatusCondition(claim.Status.Conditions, "Drifted")
	if drifted == nil || drifted.Status != metav1.ConditionTrue || slices.Contains(compared, drifted.Reason) {
		return "", ""
	}
	return drifted.Reason, ""
}

// hashDiffers compares only hashes that were made in the same way.
func hashDiffers(key string, source, claim metav1.ObjectMeta) bool {
	a, b := source.Annotations, claim.Annotations
	return a[key] != "" && b[key] != "" && a[key+versionSuffix] == b[key+versionSuffix] && a[key] != b[key]
}

// amisFor returns the first that suits the claim's instance type, or else all.
func (c *EC2NodeClass) amisFor(claim *NodeClaim) (ids []string) {
	for _, image := range c.Status.AMIs {
		if len(image.Requirements.unmet(claim.Labels)) == 0 {
			return []string{image.ID}
		}
		ids = append(ids, image.ID)
	}
	return slices.Compact(ids)
}

func (t target) machineOf(claim *NodeClaim) selection.Machine {
	pool := claim.Labels[kube.NodePoolLabel]
	machine := selection.Machine{
		ID: claim.Name, Group: pool, Terminating: claim.DeletionTimestamp != nil,
		Launch: record.Launch{TemplateName: pool, Version: claim.Annotations[poolHash] + "/" + claim.Annotations[classHash], Image: claim.Status.ImageID},
	}
	reason, detail := t.drift(claim)
	if reason != "" {
		machine.Drift = strings.TrimSuffix("drifted: "+reason+": "+detail, ": ")
	}
	if !slices.Contains([]string{"", poolDrifted, classDrifted, amiDrifted}, reason) { // no later target can be shown to be this one again
		machine.Launch.Version += "/" + reason
	}
	return machine
}

// launches reports a launch that the target would make again.
func (t target) launches(launch record.Launch) bool {
	if t.pool == nil {
		return false
	}
	if t.class == nil {
		return launch.Version == t.pool.Annotations[poolHash]+"/"
	}
	hasImage := slices.ContainsFunc(t.class.Status.AMIs, func(image ami) bool { return image.ID == launch.Image })
	return hasImage && launch.Version == t.pool.Annotations[poolHash]+"/"+t.class.Annotations[classHash]
}
