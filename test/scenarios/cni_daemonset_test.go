//go:build cluster

package scenarios

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func adopting(arguments string) string {
	return "resource \"kubecycle_cni_daemonset\" \"this\" {\n name = \"aws-node\"\n" + arguments + "\n}"
}

func TestASavedPlanRestartsNoMorePodsThanItSaid(t *testing.T) {
	for name, adopted := range map[string]bool{"an update": true, "an adoption": false} {
		t.Run(name, func(t *testing.T) {
			c := labtest.New(t)
			c.AddNodes(lab.Docker, "a", "b")
			c.Install(strings.Replace(lab.CNI, "type: RollingUpdate", "type: OnDelete", 1))
			c.Settled(2)
			tf := c.Terraform(adopting(""))
			if adopted {
				tf.Apply()
			}
			tf.Configure(adopting(`update_strategy = "RollingUpdate"`))
			requirePhrases(t, tf.Plan("-out=plan"), "No healthy pod restarts.")
			watcher := c.Watch(labtest.Promises{CNI: labtest.CNISelector})
			_, err := c.Kube.AppsV1().DaemonSets("kube-system").Patch(t.Context(), "aws-node", types.JSONPatchType,
				[]byte(`[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"example.com/cni:2"}]`), metav1.PatchOptions{})
			c.Must(err)

			c.Gateway.Reset()
			require.Regexp(t, "could restart more pods than the plan said|invalid new value for .ref", tf.Fails("apply", "plan"))
			require.Empty(t, c.Changes())
			watcher.Kept()
			requirePhrases(t, tf.Apply(), "The rolling update restarts 2 pods, on a, b.")
			tf.EmptyPlan()
		})
	}
}

func TestEveryApplyFailsUntilTheRollingUpdateIsReady(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "a")
	c.Install(lab.CNI)
	c.Settled(1)
	rollingTo := func(tag, timeout string) string {
		return adopting(fmt.Sprintf(`update_strategy = "RollingUpdate"
images   = { aws-node = "example.com/cni%s" }
timeouts = { create = %[2]q, update = %[2]q }`, tag, timeout))
	}
	tf := c.Terraform("")
	for _, working := range []string{":2", ":3"} { // as an adoption, and as an update
		tf.Configure(rollingTo(lab.BrokenTag, "6s"))
		tf.Fails("apply", "-auto-approve")
		c.Eventually("the new pod has failed", func() bool {
			status := c.DaemonSets()["aws-node"].Status
			return status.UpdatedNumberScheduled == 1 && status.NumberReady == 0
		})
		requirePhrases(t, tf.Fails("apply", "-auto-approve"), "did not finish", "CrashLoopBackOff")
		tf.Configure(rollingTo(working, "5m"))
		tf.Apply()
		tf.EmptyPlan()
	}
}

func TestTheDestroyPlanSaysThatAnAgentStaysOnDelete(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "a")
	c.Install(lab.CNI)
	c.Settled(1)
	watcher := c.Watch(labtest.Promises{CNI: labtest.CNISelector})
	tf := c.Terraform(adopting(`container_runtime = "containerd"`))
	tf.Apply()
	requirePhrases(t, readOnly(c, tf, tf.Plan, "-destroy"), "stays OnDelete", `update_strategy = "RollingUpdate"`, "No pod is stale, so none restarts.")

	tf.Configure(adopting("container_runtime = \"containerd\"\nupdate_strategy = \"RollingUpdate\""))
	tf.Apply()
	require.NotContains(t, tf.Plan("-destroy"), "stays OnDelete")
	watcher.Kept()
}

func TestThePlanThatReplacesAHookSaysThatItRunsAgain(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Containerd, "a")
	tf := c.Terraform("resource \"kubecycle_node_hook\" \"this\" {\n name = \"setup\"\n image = \"example.com/setup:1\"\n}")
	tf.Apply()
	tf.EmptyPlan()
	const notice = `+ notice = "The hook runs on every selected node, also where it has run before."`
	requirePhrases(t, tf.Plan("-replace=kubecycle_node_hook.this"), notice)
	tf.Run("taint", "kubecycle_node_hook.this")
	requirePhrases(t, tf.Apply(), notice)
}
