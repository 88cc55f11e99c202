package karpenter

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// nodesLimit counts NodeClaims.
const nodesLimit corev1.ResourceName = "nodes"

type resources struct {
	Requests corev1.ResourceList `json:"requests,omitempty"`
}

// largest takes each resource from the list that has most of it.
func largest(lists ...corev1.ResourceList) corev1.ResourceList {
	most := corev1.ResourceList{}
	for _, list := range lists {
		for name, quantity := range list {
			if quantity.Cmp(most[name]) > 0 {
				most[name] = quantity
			}
		}
	}
	return most
}

func withNodeCount(size corev1.ResourceList) corev1.ResourceList {
	return largest(size, corev1.ResourceList{nodesLimit: resource.MustParse("1")})
}

// leftOf goes by the claims, since the pool's status lags behind one that has just been made. Karpenter checks limits only
// for the claims that it makes itself.
func leftOf(limits corev1.ResourceList, claims []NodeClaim) corev1.ResourceList {
	left := limits.DeepCopy()
	for _, claim := range claims {
		size := withNodeCount(largest(claim.Status.Capacity, claim.Status.Allocatable, fieldOf[resources](claim.Spec, "resources").Requests))
		for name, quantity := range left {
			if claim.DeletionTimestamp == nil {
				quantity.Sub(size[name])
			}
			left[name] = quantity
		}
	}
	return left
}

// shortOf names a resource of which too little is left for one more node of this size.
func shortOf(left, size corev1.ResourceList) corev1.ResourceName {
	size = withNodeCount(size)
	for _, name := range slices.Sorted(maps.Keys(left)) {
		if quantity := left[name]; quantity.Cmp(size[name]) < 0 {
			return name
		}
	}
	return ""
}
