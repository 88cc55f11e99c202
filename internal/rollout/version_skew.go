package rollout

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// checkVersion finds a wanted kubelet version that the API server's does not allow.
func (s Spec) checkVersion(ctx context.Context, client *kube.Client, p *Plan) error {
	wanted, ok := selection.Find[selection.KubeletVersion](s.Criteria)
	if !ok {
		return nil
	}
	server, err := client.ServerVersion(ctx)
	if err != nil {
		return wait.Fail("Cannot read the API server's version", err)
	}
	p.Findings.add(VersionSkew, versionSkew(wanted.Want, server)...)
	return nil
}

// versionSkew follows Kubernetes' policy: a kubelet is never newer than the API server, and up to three minor versions
// older, or two if it is older than 1.25.
func versionSkew(wanted *cri.Constraint, server *version.Version) wait.Problems {
	oldest := int(server.Minor()) - 3
	if oldest < 25 {
		oldest++
	}
	admitsMinors := func(first, last int) bool {
		const mostPatches = 100
		for minor := first; minor <= last; minor++ {
			for patch := range mostPatches {
				if wanted.Admits(fmt.Sprintf("%d.%d.%d", server.Major(), minor, patch)) {
					return true
				}
			}
		}
		return false
	}
	if admitsMinors(oldest, int(server.Minor())) {
		return nil
	}
	remedy := "Upgrade the control plane first. If the same apply does, make the roll depend on the cluster."
	if admitsMinors(0, oldest) {
		remedy = "Ask for a later version."
	}
	return wait.Problems{{
		Code: "kubelet_version_skew", Object: "kubelet_version (" + wanted.String() + ")",
		Cause:  fmt.Sprintf("admits none of %[1]d.%[2]d to %[1]d.%[3]d, which an API server of %[1]d.%[3]d allows", server.Major(), oldest, server.Minor()),
		Remedy: remedy,
	}}
}
