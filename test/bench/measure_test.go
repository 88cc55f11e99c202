//go:build cluster

// Package bench measures the provider beside kubectl and hashicorp/kubernetes, in one run on one cluster.
package bench

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func newCluster(b *testing.B) *labtest.Cluster {
	labtest.Isolate()
	cluster, err := lab.Start(b.Context(), lab.Options{ForBenchmarks: true})
	require.NoError(b, err)
	b.Cleanup(cluster.Stop)
	return labtest.Adopt(b, cluster)
}

// sample is one run of a command.
type sample struct {
	seconds float64
	// mebibytes is the provider's peak resident memory.
	mebibytes float64
	requests  int
	output    string
}

func median(measure func() sample) sample {
	samples := []sample{measure(), measure(), measure()}
	slices.SortFunc(samples, func(a, b sample) int { return cmp.Compare(a.seconds, b.seconds) })
	return samples[1]
}

func kubectl(c *labtest.Cluster, args ...string) sample {
	path, err := lab.Tool("env", "kubectl")
	c.Must(err)
	// Through the gateway, like the provider.
	kubeconfig := filepath.Join(c.Dir, "kubectl.kubeconfig")
	c.Must(c.WriteKubeconfig(kubeconfig, c.Gateway.URL, lab.Admin))
	cmd := exec.Command(path, append(args, "--kubeconfig="+kubeconfig)...)
	cmd.Env = append(lab.Environment(), "KUBECACHEDIR="+filepath.Join(c.Dir, "cache"), "PATH="+filepath.Join(lab.Root(), ".tools", "bin"))
	started := time.Now()
	c.Must(cmd.Run())
	return sample{seconds: time.Since(started).Seconds()}
}

func terraform(c *labtest.Cluster, tf *labtest.Terraform, args ...string) sample {
	tf.Env = append(tf.Env, "GOGC=") // the tests raise it
	c.Gateway.Reset()
	started := time.Now()
	process := tf.Background(args...)
	var peak float64
	for ; process.Err() == nil; time.Sleep(50 * time.Millisecond) {
		peak = max(peak, providerPeak(tf.Dir))
	}
	seconds := time.Since(started).Seconds()
	code, output := process.Wait()
	require.Zero(c.T, code, output)
	return sample{seconds: seconds, mebibytes: peak, requests: len(c.Gateway.Requests()), output: output}
}

// providerPeak reads the high-water mark of the provider that runs in a workspace.
func providerPeak(dir string) (mebibytes float64) {
	links, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, link := range links {
		if cwd, _ := os.Readlink(link); cwd != dir {
			continue
		}
		status, _ := os.ReadFile(filepath.Join(filepath.Dir(link), "status"))
		var kibibytes float64
		if _, rest, _ := bytes.Cut(status, []byte("VmHWM:")); bytes.Contains(status, []byte("terraform-provi")) {
			_, _ = fmt.Sscan(string(rest), &kibibytes)
		}
		mebibytes = max(mebibytes, kibibytes/1024)
	}
	return mebibytes
}

func nodeName(i int) string { return fmt.Sprintf("ip-172-16-%d-%d", i/200, 11+i%200) }

func upTo(from, to int) []int {
	numbers := make([]int, 0, to-from)
	for i := from; i < to; i++ {
		numbers = append(numbers, i)
	}
	return numbers
}

// addHeavyNodes adds nodes that report 30 images each, as real ones do.
func addHeavyNodes(c *labtest.Cluster, image lab.Image, from, to int) {
	var images []corev1.ContainerImage
	for i := range 30 {
		name := fmt.Sprintf("123456789012.dkr.example.com/team/service-%d", i)
		images = append(images, corev1.ContainerImage{Names: []string{name + "@sha256:" + strings.Repeat("ab", 32), name + ":v1.2.3"}, SizeBytes: 123456789})
	}
	patch, err := json.Marshal(map[string]map[string][]corev1.ContainerImage{"status": {"images": images}})
	c.Must(err)
	c.Must(wait.Each(c.T.Context(), upTo(from, to), func(ctx context.Context, i int) error {
		if err := c.Nodes.Add(ctx, lab.Machine{Name: nodeName(i), Image: image}); err != nil {
			return err
		}
		_, err := c.Kube.CoreV1().Nodes().PatchStatus(ctx, nodeName(i), patch)
		return err
	}))
}

// addPods binds bare pods to nodes, perNode to each.
func addPods(c *labtest.Cluster, from, to, perNode int) {
	c.Must(wait.Each(c.T.Context(), upTo(from*perNode, to*perNode), func(ctx context.Context, i int) error {
		_, err := c.Kube.CoreV1().Pods(metav1.NamespaceDefault).Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("app-", i)},
			Spec:       corev1.PodSpec{NodeName: nodeName(i / perNode), Containers: []corev1.Container{{Name: "app", Image: "example.com/app:1"}}},
		}, metav1.CreateOptions{})
		return err
	}))
}
