//go:build cluster

package scenarios

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// outputOf decodes an output of the last apply.
func outputOf[T any](tf *labtest.Terraform, name string) (value T) {
	tf.T.Helper()
	require.NoError(tf.T, json.Unmarshal([]byte(tf.Run("output", "-json", name)), &value))
	return value
}

type lastRun struct {
	StartedAt  time.Time `json:"started_at"`
	FinishedAt time.Time `json:"finished_at"`
	Nodes      map[string]int
}

// The plan is saved before a certain minute and applied after it. At that minute one window opens, and the other closes.
func TestSavedPlanAppliesOnTheOtherSideOfAWindow(t *testing.T) {
	c := labtest.NewWithAWS(t)
	for _, group := range []string{"opens", "closes"} {
		c.Must(c.CreateGroup(t.Context(), lab.Group{Name: group, Size: 1, Image: lab.Containerd}))
	}
	c.Settled(2)
	berlin, err := time.LoadLocation("Europe/Berlin")
	c.Must(err)
	configuration := func(change time.Time) string {
		daily := func(at time.Time) string { return fmt.Sprintf("%d %d * * *", at.Minute(), at.Hour()) }
		return fmt.Sprintf(`
resource "kubecycle_node_rollout" "this" {
  for_each = {
    opens  = { start = %q, duration = "2h", time_zone = "Europe/Berlin" }
    closes = { start = %q, duration = "1h", time_zone = "UTC" }
  }
  launch_template_drift = true
  method                = "auto_scaling"
  label_selector        = "lab/group in (${each.key})"
  windows               = [each.value]
}
output "complete" { value = { for key, roll in kubecycle_node_rollout.this : key => roll.complete } }
output "last_run" { value = { for key, roll in kubecycle_node_rollout.this : key => roll.last_run } }`,
			daily(change.In(berlin)), daily(change.UTC().Add(-time.Hour)))
	}
	tf := c.Terraform(configuration(time.Now()))
	tf.Apply()
	require.Equal(t, map[string]bool{"opens": true, "closes": true}, outputOf[map[string]bool](tf, "complete"))
	for _, group := range []string{"opens", "closes"} {
		c.Must(c.SetImage(t.Context(), group, lab.Containerd2))
	}

	change := time.Now().Add(70 * time.Second).Truncate(time.Minute)
	tf.Configure(configuration(change))
	requirePhrases(t, tf.Plan("-out=plan"), "A node is started only while one of the windows is open", "~ complete = false -> (known after apply)")
	t.Logf("the plan was saved %s before the change", time.Until(change))
	time.Sleep(time.Until(change))

	requirePhrases(t, tf.Run("apply", "plan"), "The roll waits for a maintenance window (lab/group in (closes))",
		"The next one opens at "+change.UTC().Add(23*time.Hour).Format(time.RFC3339))
	require.Equal(t, map[string]int{lab.Containerd.Runtime: 1, lab.Containerd2.Runtime: 1}, c.Runtimes())
	require.Equal(t, map[string]bool{"opens": true, "closes": false}, outputOf[map[string]bool](tf, "complete"))
	runs := outputOf[map[string]lastRun](tf, "last_run")
	require.Contains(t, runs["opens"].Nodes, "ip-10-0-1-11")
	require.False(t, runs["opens"].StartedAt.Before(change) || runs["opens"].FinishedAt.Before(runs["opens"].StartedAt))
	require.Empty(t, runs["closes"].Nodes)
	require.Contains(t, tf.Plan(), "0 to add, 1 to change")
}

func TestCompleteAndLastRunChangeOnlyWithAnUpdate(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "a", "b")
	onDelete := strings.Replace(lab.Agent, "  template:", "  updateStrategy: {type: OnDelete}\n  template:", 1)
	c.Install(onDelete)
	c.Settled(2)
	tf := c.Terraform(`
variable "revision" { default = 1 }
variable "cap" { default = null }
resource "terraform_data" "release" { input = var.revision }
resource "kubecycle_node_rollout" "this" {
  daemonsets          = ["monitoring/agent"]
  method              = "restart_pods"
  max_nodes_per_apply = var.cap
  triggers            = { chart = terraform_data.release.output }
}
resource "terraform_data" "next" {
  lifecycle {
    precondition {
      condition     = kubecycle_node_rollout.this.complete
      error_message = "The roll is not complete."
    }
  }
}
output "last_run" { value = kubecycle_node_rollout.this.last_run }`)
	tf.Apply()
	tf.EmptyPlan()

	// The chart changes between plan and apply, as its release would during the apply.
	tf.Env = append(tf.Env, "TF_VAR_revision=2")
	requirePhrases(t, tf.Plan("-var=cap=1", "-out=plan"), "Up to 1 node planned for renewal", "~ complete = true -> (known after apply)")
	c.Install(strings.Replace(onDelete, "agent:1", "agent:2", 1))
	c.Settled(2)
	require.Contains(t, tf.Fails("apply", "plan"), "The roll is not complete.")

	output := tf.Apply()
	require.NotRegexp(t, "will be renewed|now:", output)
	require.Equal(t, []string{"b"}, slices.Collect(maps.Keys(outputOf[lastRun](tf, "last_run").Nodes)))
	tf.EmptyPlan()
}

type problem struct{ Code, Object, Cause, Remedy string }

// previewIn reads the one data source of the plan that is saved as "plan", as a policy would.
func previewIn(tf *labtest.Terraform) (preview struct {
	Nodes                        []string
	Ready                        bool
	Blockers, Downtime, Warnings []problem
},
) {
	var shown struct {
		PriorState struct {
			Values struct {
				Root struct {
					Resources []struct {
						Mode   string
						Values json.RawMessage
					}
				} `json:"root_module"`
			}
		} `json:"prior_state"`
	}
	_, text := tf.Background("show", "-json", "plan").Wait()
	require.NoError(tf.T, json.Unmarshal([]byte(text), &shown), text)
	for _, resource := range shown.PriorState.Values.Root.Resources {
		if resource.Mode == "data" {
			require.NoError(tf.T, json.Unmarshal(resource.Values, &preview))
		}
	}
	return preview
}

func codesOf(problems []problem) (codes []string) {
	for _, each := range problems {
		codes = append(codes, each.Code)
	}
	return codes
}

func TestAPreconditionOnThePreviewFailsThePlan(t *testing.T) {
	c, _ := readyToMigrate(t, 2, lab.Containerd)
	c.Install(lab.Unevictable("db"))
	c.Settled(2)
	db := c.Pods("app=db")[0]
	example, err := os.ReadFile(filepath.Join(lab.Root(), "examples", "data-sources", "kubecycle_rollout_preview", "data-source.tf"))
	c.Must(err)
	tf := c.Terraform(string(example))

	requirePhrases(t, readOnly(c, tf, tf.Fails, "plan", "-out=plan"), "Resource precondition failed", db.Name+" on node "+db.Spec.NodeName+" can never be evicted")
	preview := previewIn(tf)
	require.False(t, preview.Ready)
	require.Equal(t, []string{"budget_needs_every_replica"}, codesOf(preview.Blockers))
	require.Contains(t, preview.Blockers[0].Remedy, "Scale up")
	require.Equal(t, "budget_needs_every_replica\n", command(c, tf, "blockers.sh"))
	require.ElementsMatch(t, c.NodeNames(), preview.Nodes)
	require.Equal(t, db.Spec.NodeName, preview.Nodes[1], "a node that is held up is not the canary")

	c.Install(strings.Replace(lab.Unevictable("db"), "minAvailable: 1", "minAvailable: 0", 1))
	c.Settled(2)
	tf.Plan("-out=plan")
	preview = previewIn(tf)
	require.True(t, preview.Ready)
	require.Contains(t, fmt.Sprint(preview.Downtime), "Deployment shop/db")
	require.Contains(t, codesOf(preview.Warnings), "socket_not_served")
}

func TestEveryPlanWarnsOfASelectorThatMatchesNothing(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Containerd, "a")
	tf := c.Terraform(`
resource "kubecycle_node_rollout" "typo" {
  method        = "external"
  node_selector = { "kubernetes.io/os" = "linus" }
}
resource "kubecycle_node_rollout" "too_new" {
  method          = "external"
  kubelet_version = ">= 1.99"
  order           = ["tier=canary"]
  topology_key    = "zone"
  label_selector  = "!gpu"
  paused          = true
}`)
	for _, output := range []string{tf.Apply(), tf.EmptyPlan()} {
		requirePhrases(t, output, "The selector (kubernetes.io/os=linus) matches no node", "order[0] (tier=canary) matches no selected node",
			"topology_key (zone) matches no label", "kubelet_version (>= 1.99) admits none of 1.31 to 1.34")
	}
}
