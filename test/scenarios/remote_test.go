//go:build cluster

package scenarios

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

// No workspace has PATH or HOME. This one has no kubeconfig or AWS key either.
func TestSavedPlanOnARemoteWorker(t *testing.T) {
	c, configuration := readyToMigrate(t, 2, lab.Containerd)
	c.Must(c.CreateEKSCluster(t.Context(), "prod"))
	configuration += `provider "kubecycle" { eks = { cluster_name = "prod" } }`
	planner, applier := c.Terraform(configuration), c.Terraform(configuration)
	for _, worker := range []*lab.Workspace{planner.Workspace, applier.Workspace} {
		token := filepath.Join(worker.Dir, "token")
		c.Must(os.WriteFile(token, []byte("an-oidc-token"), 0o600))
		worker.Env = append(slices.DeleteFunc(worker.Env, func(variable string) bool {
			return strings.Contains(variable, "_KEY") || strings.HasPrefix(variable, "KUBE_")
		}),
			"PATH=", "AWS_WEB_IDENTITY_TOKEN_FILE="+token, "AWS_ROLE_ARN=arn:aws:iam::"+awsproxy.Account+":role/run")
	}

	saved := filepath.Join(applier.Dir, "plan")
	planner.Plan("-out=" + saved)
	c.Must(os.RemoveAll(planner.Dir))
	applier.Run("apply", saved)

	require.Equal(t, map[string]int{lab.Containerd.Runtime: 2}, c.Runtimes())
	require.True(t, slices.ContainsFunc(c.AWS.Calls(), func(call *awsproxy.Call) bool { return call.Action == "AssumeRoleWithWebIdentity" }))
}
