package labtest

import (
	"flag"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

var cli = flag.String("cli", "", "another CLI under .tools to run, such as opentofu/tofu")

// Terraform drives a real CLI and the built provider. Output comes back with every run of
// white space as one space, since the CLI wraps and aligns it.
type Terraform struct {
	*lab.Workspace
	T testing.TB
}

var rollBlock = regexp.MustCompile(
	`(?m)^(resource "kubecycle_node_(rollout|runtime_migration|group_guard)" "\w+" \{|action "kubecycle_roll_nodes" "\w+" \{\s+config \{)\n`)

// WithoutSoak spares a configuration that does not mention soak the canary's half minute. Terraform and Configure apply it,
// so a test of the default calls Write.
func WithoutSoak(configuration string) string {
	if strings.Contains(configuration, "soak") {
		return configuration
	}
	return rollBlock.ReplaceAllString(configuration, "${0}soak = \"0s\"\n")
}

// Terraform returns an initialised workspace that runs as the Applier.
func (c *Cluster) Terraform(configuration string) *Terraform {
	c.T.Helper()
	dir := c.T.TempDir()
	c.Must((&lab.Workspace{Dir: dir}).Write(lab.Requirements + WithoutSoak(configuration)))
	return c.TerraformIn(dir)
}

// TerraformIn is Terraform for a folder that holds a configuration already.
func (c *Cluster) TerraformIn(dir string, mirrors ...string) *Terraform {
	c.T.Helper()
	workspace, err := c.NewWorkspace(dir, lab.Applier, mirrors...)
	c.Must(err)
	// A short command spends a quarter of its time on collecting garbage, and on a key for each start of the provider.
	workspace.Env = append(workspace.Env, "GOGC=400", "TF_DISABLE_PLUGIN_TLS=1")
	if *cli != "" {
		environment, name, _ := strings.Cut(*cli, "/")
		workspace.CLI, err = lab.Tool(environment, name)
		c.Must(err)
	}
	tf := &Terraform{Workspace: workspace, T: c.T}
	tf.Run("init")
	return tf
}

// Configure replaces the configuration.
func (tf *Terraform) Configure(configuration string) {
	tf.T.Helper()
	require.NoError(tf.T, tf.Write(lab.Requirements+WithoutSoak(configuration)))
}

// Background starts a command that the test waits for, interrupts or kills.
func (tf *Terraform) Background(args ...string) *lab.Process {
	tf.T.Helper()
	process, err := tf.Start(args...)
	require.NoError(tf.T, err)
	tf.T.Cleanup(process.Kill)
	return process
}

// Exit runs a command that must end with the given code.
func (tf *Terraform) Exit(want int, args ...string) string {
	tf.T.Helper()
	code, output := tf.Background(args...).Wait()
	require.Equal(tf.T, want, code, "terraform %s:\n%s", strings.Join(args, " "), output)
	if _, isBenchmark := tf.T.(*testing.B); !isBenchmark { // which would always print it
		tf.T.Logf("terraform %s:\n%s", strings.Join(args, " "), output)
	}
	return Flatten(output)
}

// Flatten turns every run of white space into one space.
func Flatten(output string) string { return strings.Join(strings.Fields(output), " ") }

// Run runs a command that must succeed.
func (tf *Terraform) Run(args ...string) string {
	tf.T.Helper()
	return tf.Exit(0, args...)
}

// Fails runs a command that must fail.
func (tf *Terraform) Fails(args ...string) string {
	tf.T.Helper()
	return tf.Exit(1, args...)
}

// Apply must succeed.
func (tf *Terraform) Apply(args ...string) string {
	tf.T.Helper()
	return tf.Run(append([]string{"apply", "-auto-approve"}, args...)...)
}

// Plan must find changes.
func (tf *Terraform) Plan(args ...string) string {
	tf.T.Helper()
	return tf.Exit(2, append([]string{"plan", "-detailed-exitcode"}, args...)...)
}

// EmptyPlan must find none.
func (tf *Terraform) EmptyPlan() string {
	tf.T.Helper()
	return tf.Run("plan", "-detailed-exitcode")
}
