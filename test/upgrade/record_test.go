//go:build cluster

package upgrade

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// quiet is how long a cluster must stay the same before its controllers count as done.
const quiet = 1200 * time.Millisecond

// TestRecordRelease keeps what is recorded already. Delete a scenario's folder to record it again.
func TestRecordRelease(t *testing.T) {
	if *releaseMirror == "" {
		t.Skip("needs -record-release")
	}
	versions, err := filepath.Glob(filepath.Join(*releaseMirror, "registry.terraform.io", "kubecycle", "kubecycle", "*"))
	require.NoError(t, err)
	require.Len(t, versions, 1, "-record-release takes the absolute path of a mirror with one unpacked version")
	r := release(filepath.Base(versions[0]))
	if !exists(r.cni()) {
		writeFile(t, r.cni(), strings.TrimLeft(lab.CNI, "\n"))
	}
	for _, s := range scenarios {
		if !exists(r.file(s, "steps.json")) {
			t.Run(s.name, func(t *testing.T) { record(newSite(t, r, s), s) })
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

type recorder struct {
	*site
	scenario scenario
	tf       *labtest.Terraform

	steps []step
	// These are as the last step left them.
	now          view
	lease, state string
	states       int
	renewed      []string
}

func record(c *site, s scenario) {
	workspace, err := c.NewWorkspace(c.T.TempDir(), lab.Applier)
	c.Must(err)
	// Without the built provider's mirror, which may hold the same version or a later one.
	onlyRelease := filepath.Join(workspace.Dir, "release.tfrc")
	writeFile(c.T, onlyRelease, fmt.Sprintf("provider_installation {\n  filesystem_mirror { path = %q }\n}\n", *releaseMirror))
	workspace.Env = append(workspace.Env, "TF_CLI_CONFIG_FILE="+onlyRelease)
	r := &recorder{site: c, scenario: s, tf: &labtest.Terraform{Workspace: workspace, T: c.T}, now: c.look()}
	r.tf.Configure(s.configuration)
	r.tf.Run("init")

	// A record that lists all of these as the newest nodes holds however a replay spreads them over seconds.
	for _, node := range r.now.nodes {
		require.Equal(c.T, r.now.nodes[0].CreationTimestamp, node.CreationTimestamp, "the nodes joined in different seconds: record again")
	}
	writes := c.holdWrites()
	for i, command := range s.recorded {
		code, output := r.run(command, writes)
		if i < len(s.recorded)-1 || s.exit == "" {
			require.Zero(c.T, code, output)
			continue
		}
		require.NotZero(c.T, code, output)
		r.add(step{Exit: s.exit}, nil)
	}
	writeFile(c.T, c.release.file(s, "main.tf"), strings.TrimLeft(s.configuration, "\n"))
	writeFile(c.T, c.release.file(s, "steps.json"), formatSteps(c.T, r.steps))
}

func (r *recorder) run(command string, writes <-chan heldWrite) (code int, output string) {
	process := r.tf.Background(append(strings.Fields(command), "-auto-approve")...)
	interruptAt := r.scenario.interruptAt
	for process.Err() == nil {
		select {
		case <-time.After(100 * time.Millisecond):
		case write := <-writes:
			aliases := r.aliases(r.look())
			if write.forward() && !strings.HasSuffix(write.step.Kubernetes, "dryRun=All") {
				r.add(write.step, aliases)
				r.operate()
			}
			if interruptAt != "" && strings.Contains(write.step.event(), interruptAt) {
				interruptAt = ""
				process.Interrupt()
				<-write.canceled
			}
			close(write.answer)
		}
	}
	return process.Wait()
}

// add takes the aliases from before the step, which may have deleted what it names.
func (r *recorder) add(event step, aliases []alias) {
	var s step
	r.Must(json.Unmarshal([]byte(r.generalize(encode(event), aliases)), &s))

	before := r.now.summary()
	for since := time.Now(); time.Since(since) < quiet; time.Sleep(50 * time.Millisecond) {
		last := r.now.summary()
		if r.now = r.look(); !slices.Equal(last, r.now.summary()) {
			since = time.Now()
		}
	}
	if len(r.steps) == 0 || !slices.Equal(before, r.now.summary()) {
		s.Then = r.now.summary()
	}
	if holder := r.leaseHolder(); holder != r.lease {
		s.Lease, r.lease = holder, holder
	}
	if state := r.readState(); state != r.state {
		r.states++
		s.State, r.state = fmt.Sprintf("state-%d.json", r.states), state
		writeFile(r.T, r.release.file(r.scenario, s.State), state)
	}
	r.steps = append(r.steps, s)
}

// operate plays the scenario's operator as soon as a node is drained.
func (r *recorder) operate() {
	for _, node := range r.now.nodes {
		busy := slices.ContainsFunc(r.now.pods, func(pod corev1.Pod) bool { return nodeOf(pod) == node.Name && !isDaemon(pod) })
		if r.scenario.operator != nil && node.Spec.Unschedulable && !busy && !slices.Contains(r.renewed, node.Name) {
			r.renewed = append(r.renewed, node.Name)
			r.Must(r.scenario.operator(r.T.Context(), r.site, node.Name))
			r.add(step{Operator: node.Name}, nil)
		}
	}
}

func (r *recorder) leaseHolder() string {
	lease, err := r.Kube.CoordinationV1().Leases(metav1.NamespaceSystem).Get(r.T.Context(), leaseName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return ""
	}
	r.Must(err)
	return *lease.Spec.HolderIdentity
}

var lineage = regexp.MustCompile(`"lineage": "[^"]*"`)

// readState returns what a kill would leave on disk now. The lineage is Terraform's own, and looks like a UID.
func (r *recorder) readState() string {
	path := filepath.Join(r.tf.Dir, stateFile)
	if !exists(path) {
		return ""
	}
	state := readFile(r.T, path)
	require.True(r.T, state == "" || json.Valid([]byte(state)), "the state was being written: record again")
	return r.generalize(lineage.ReplaceAllString(state, `"lineage": "recorded"`), r.aliases(r.now))
}
