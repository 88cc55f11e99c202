//go:build cluster

package scenarios

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// block is one type with a value for each of its arguments. A JSON value is also an HCL
// expression, in which KEY stands for the instance's key.
type block struct {
	kind, name string
	arguments  map[string]json.RawMessage
}

// everyType fails when the schema has an argument that the fixture lacks.
func everyType(t *testing.T) []block {
	fixture, err := os.ReadFile(filepath.Join("testdata", "every_argument.json"))
	require.NoError(t, err)
	schema, err := os.ReadFile(filepath.Join(lab.Root(), "test", "compat", "testdata", "schema.tsv"))
	var kinds map[string]map[string]map[string]json.RawMessage
	require.NoError(t, errors.Join(err, json.Unmarshal(fixture, &kinds)))
	arguments := regexp.MustCompile(`(?m)^(\w+) (\w+)\.(\w+)\t.*(optional|required)`).FindAllStringSubmatch(string(schema), -1)
	require.NotEmpty(t, arguments)
	for _, argument := range arguments {
		require.Contains(t, kinds[argument[1]][argument[2]], argument[3], argument[2])
	}
	var blocks []block
	for kind, types := range kinds {
		for name, arguments := range types {
			blocks = append(blocks, block{kind, name, arguments})
		}
	}
	return blocks
}

func unknown(value json.RawMessage) string {
	return fmt.Sprintf(`jsondecode(terraform_data.late.id == "" ? "" : jsonencode(%s))`, value)
}

// unknownInside keeps a collection's shape, and any other value, known.
func unknownInside(value json.RawMessage) string {
	var list []json.RawMessage
	var fields map[string]json.RawMessage
	var text string
	switch {
	case json.Unmarshal(value, &list) == nil && list != nil:
		for _, element := range list {
			text += unknown(element) + ", "
		}
		return "[" + text + "]"
	case json.Unmarshal(value, &fields) == nil && fields != nil:
		for key, field := range fields {
			text += fmt.Sprintf("%q = %s, ", key, unknown(field))
		}
		return "{" + text + "}"
	}
	return string(value)
}

// repetition is a meta-argument, the key that it gives an instance, and the address of the first.
type repetition struct{ argument, key, first string }

var (
	once    = repetition{key: "0"}
	counted = repetition{"count = 2", "count.index", "[0]"}
	keyed   = repetition{`for_each = toset(["0", "1"])`, "each.key", `["0"]`}
)

// render passes one argument through hide, or all of them when only is empty.
func (b block) render(label string, repeat repetition, only string, hide func(json.RawMessage) string) string {
	var body string
	for name, value := range b.arguments {
		expression := string(value)
		if only == "" || only == name {
			expression = hide(value)
		}
		body += name + " = " + strings.ReplaceAll(expression, "KEY", repeat.key) + "\n"
	}
	if b.kind != "action" {
		return fmt.Sprintf("%s %q %q {\n%s\n%s}\n", b.kind, b.name, label, repeat.argument, body)
	}
	return fmt.Sprintf(`action %[1]q %[2]q {
%[3]s
config {
%[4]s}
}
resource "terraform_data" %[2]q {
triggers_replace = terraform_data.late.id
lifecycle {
action_trigger {
events  = [after_create]
actions = [action.%[1]s.%[2]s%[5]s]
}
}
}
`, b.name, label, repeat.argument, body, repeat.first)
}

// twoOfEverything is a cluster on which two instances of each type have nothing to disrupt.
func twoOfEverything(t *testing.T) (c *labtest.Cluster, preamble string) {
	c = labtest.NewWithAWS(t)
	network := c.EKS("prod", 0)
	for _, key := range []string{"0", "1"} {
		c.Must(c.CreateGroup(t.Context(), network.Group("group-"+key, 1)))
		c.Install(strings.ReplaceAll(lab.CNI, "aws-node", "agent-"+key))
	}
	c.Settled(2)
	return c, fmt.Sprintf(`
resource "terraform_data" "late" {}
locals {
  vpc            = %q
  security_group = %q
  steps          = ["karpenter", "nodes"]
}
`, network.VPC, network.NodeSecurityGroup)
}

func TestEveryTypePlansWithAnyOneArgumentUnknown(t *testing.T) {
	c, configuration := twoOfEverything(t)
	for _, b := range everyType(t) {
		for name, value := range b.arguments {
			configuration += b.render("whole_"+name, once, name, unknown)
			if unknownInside(value) != string(value) {
				configuration += b.render("inside_"+name, once, name, unknownInside)
			}
		}
	}
	tf := c.Terraform(configuration)
	require.NotContains(t, readOnly(c, tf, tf.Plan), "Warning: Cannot")
}

func TestEveryTypeUnderCountAndForEachReadsOnlyAtPlanAndLeaksNoCredential(t *testing.T) {
	c, preamble := twoOfEverything(t)
	blocks := everyType(t)
	configuration := func(repeat repetition, hide func(json.RawMessage) string) string {
		text := preamble
		for _, b := range blocks {
			text += b.render("this", repeat, "", hide)
			if repeat == keyed && b.kind == "resource" {
				for key := range 2 {
					text += fmt.Sprintf("moved {\nfrom = %[1]s.this[%[2]d]\nto = %[1]s.this[\"%[2]d\"]\n}\n", b.name, key)
				}
			}
		}
		return text
	}
	tf, trace := c.Terraform(configuration(counted, unknown)), filepath.Join(t.TempDir(), "trace.log")
	secrets := []string{"the-secret-key", "the-session-token", c.Tokens[lab.Applier], c.Tokens[lab.Planner]}
	tf.Env = append(tf.Env, "AWS_SECRET_ACCESS_KEY="+secrets[0], "AWS_SESSION_TOKEN="+secrets[1], "TF_LOG=TRACE", "TF_LOG_PATH="+trace)
	nodes, watcher := c.NodeNames(), c.Watch(labtest.Promises{CNI: labtest.CNISelector, MinInService: 2})

	output := tf.Apply()
	require.Contains(t, output, "20 added")
	output += readOnly(c, tf, tf.Run, "plan", "-detailed-exitcode")
	tf.Env = append(tf.Env, "TF_LOG=")
	readOnly(c, tf, tf.Apply, "-refresh-only")

	// The arguments become unknown again, now on resources that exist.
	for _, hide := range []func(json.RawMessage) string{unknownInside, unknown} {
		tf.Configure(configuration(keyed, hide))
		readOnly(c, tf, tf.Plan, "-replace=terraform_data.late", "-out=plan")
		output += tf.Run("apply", "plan")
		tf.EmptyPlan()
	}
	watcher.Kept()
	require.Equal(t, nodes, c.NodeNames())

	tf.Env = append(tf.Env, "KUBECYCLE_ALLOW_TEARDOWN=prod")
	output += readOnly(c, tf, tf.Plan, "-destroy")
	requireNoLeak(t, tf, trace, output, secrets...)
}

func TestAnUnknownArgumentWidensWhatThePlanWarnsOf(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "worker")
	c.Must(c.Nodes.Add(t.Context(), lab.Machine{Name: "master", Image: lab.Docker, Labels: map[string]string{"node-role.kubernetes.io/control-plane": ""}}))
	c.Install(lab.CNI)
	c.Settled(2)
	plan := c.Terraform(`
resource "terraform_data" "late" { input = { yes = true, strategy = "RollingUpdate" } }
resource "kubecycle_cni_daemonset" "this" {
  name              = "aws-node"
  container_runtime = "containerd"
  update_strategy   = terraform_data.late.output.strategy
}
resource "kubecycle_node_runtime_migration" "this" {
  runtime               = "containerd"
  method                = "external"
  include_control_plane = terraform_data.late.output.yes
}`).Plan()
	requirePhrases(t, plan, "Up to 2 nodes planned for renewal", "/var/run/dockershim.sock -> /run/containerd/containerd.sock", "every pod may restart")
	require.NotContains(t, plan, "No healthy pod restarts")
}
