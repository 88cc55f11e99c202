//go:build cluster

package scenarios

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// make cluster exports a workspace's environment into a shell that may have proxy settings of its own. Go exempts loopback
// from a proxy unasked, so Python stands for the programs that do not.
func TestTheLabsEnvironmentReachesLoopbackBehindAProxy(t *testing.T) {
	c := labtest.NewWithAWS(t)
	workspace, err := c.NewWorkspace(t.TempDir(), lab.Applier)
	c.Must(err)
	python, err := lab.Tool("env", "python")
	c.Must(err)
	command := exec.CommandContext(
		t.Context(),
		python,
		"-c",
		`import os, boto3; print(boto3.client("sts", os.environ["AWS_REGION"]).get_caller_identity()["Account"])`,
	)
	command.Env = append([]string{"http_proxy=http://127.0.0.1:1", "no_proxy=.corp.example", "AWS_MAX_ATTEMPTS=1"}, workspace.Env...)
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), awsproxy.Account)
}
