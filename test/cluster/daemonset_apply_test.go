//go:build cluster

package cluster_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestCopesWithEveryVendorShape(t *testing.T) {
	for name, object := range labtest.VendorDaemonSets(t) {
		t.Run(name, func(t *testing.T) {
			c := daemonSetCluster{labtest.New(t)}
			withDockershim := lab.Docker
			withDockershim.Kubelet = "v1.23.17"
			c.AddNodes(withDockershim, "old")
			c.Must(c.ApplyObject(t.Context(), object))
			key := types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
			original := c.DaemonSets()[key.Name]
			selector := metav1.FormatLabelSelector(original.Spec.Selector)
			c.PodOn("old", selector)
			watcher := c.Watch(labtest.Promises{CNI: selector})

			plan, err := c.try(key, toContainerd)
			require.NoError(t, err)

			c.AddNodes(lab.Containerd, "new")
			require.True(t, kube.PodReady(c.PodOn("new", selector)))
			require.True(t, kube.PodReady(c.PodOn("old", selector)))
			require.Empty(t, plan.StaleNodes())
			require.Equal(t, onDelete, plan.Original.Spec.UpdateStrategy.Type)
			if plan.Socket() == "" {
				require.Equal(t, original.Spec.Template, plan.Original.Spec.Template)
				require.Len(t, c.DaemonSets(), 1)
			}
			watcher.Kept()
			require.True(t, kube.PodReady(c.recreate("old", selector)))
		})
	}
}

func TestStrategyChangesInBothDirectionsRestartNothing(t *testing.T) {
	c := onDocker(t, "a", "b")
	watcher := c.watchCNI()
	figures := func(spec daemonset.Spec) string {
		strategy := c.apply(spec).Original.Spec.UpdateStrategy
		return string(strategy.Type) + " " + strategy.RollingUpdate.MaxUnavailable.String() + " " + strategy.RollingUpdate.MaxSurge.String()
	}
	require.Equal(t, "OnDelete 10% 0", figures(daemonset.Spec{Strategy: onDelete}))
	require.Equal(t, "RollingUpdate 10% 0", figures(daemonset.Spec{Strategy: rolling}))
	require.Equal(t, "RollingUpdate 0 2", figures(daemonset.Spec{Strategy: rolling, MaxSurge: new(intstr.FromInt32(2))}))
	require.Equal(t, "RollingUpdate 1 0", figures(daemonset.Spec{Strategy: rolling, MaxSurge: new(intstr.FromInt32(0))}))
	require.Equal(t, "RollingUpdate 50% 0", figures(daemonset.Spec{Strategy: rolling, MaxUnavailable: new(intstr.FromString("50%"))}))
	watcher.Kept()
}

func TestImagesAndEnvDatePodsAndARollingUpdateReplacesThem(t *testing.T) {
	c := onDocker(t, "a")
	first := c.apply(toContainerd).Ref()
	c.AddNodes(lab.Containerd, "b")
	c.Settled(2)
	watcher := c.watchCNI()

	spec := toContainerd
	spec.Images = map[string]string{"aws-node": "example.com/cni:v1.11.5", "init": "example.com/cni-init:v1.11.5"}
	spec.Env = map[string]map[string]string{"aws-node": {"MY_NODE_NAME": "fixed", "WARM_IP_TARGET": "5"}}
	plan := c.apply(spec)
	require.Equal(t, []string{"a", "b"}, plan.StaleNodes())
	require.NotEqual(t, first, plan.Ref())
	watcher.Kept()

	spec.Strategy = rolling
	summary, err := c.plan(spec).Summary()
	require.NoError(t, err)
	require.Contains(t, summary, "The rolling update restarts 2 pods, on a, b.")
	require.Empty(t, c.apply(spec).StaleNodes())
	for _, pod := range c.Pods(cni) {
		require.True(t, kube.PodReady(pod))
		require.Equal(t, "example.com/cni-init:v1.11.5", pod.Spec.InitContainers[0].Image)
		require.Equal(
			t,
			[]corev1.EnvVar{{Name: "WARM_ENI_TARGET", Value: "1"}, {Name: "MY_NODE_NAME", Value: "fixed"}, {Name: "WARM_IP_TARGET", Value: "5"}},
			pod.Spec.Containers[0].Env,
		)
	}
}

func TestSurgeWorksAfterASplit(t *testing.T) {
	c := onDocker(t, "a")
	spec := daemonset.Spec{
		Strategy: rolling,
		MaxSurge: new(intstr.FromInt32(1)),
		Runtime:  cri.Containerd,
		Images:   map[string]string{"aws-node": "example.com/cni:2"},
	}
	c.apply(spec)
	require.Equal(t, "example.com/cni:2", c.PodOn("a", cni).Spec.Containers[0].Image)
}

func TestAStuckRollingUpdateNamesThePodAndStaysPending(t *testing.T) {
	c := onDocker(t, "a", "b")
	spec := daemonset.Spec{Strategy: rolling, Images: map[string]string{"aws-node": "example.com/cni" + lab.BrokenTag}}
	ctx, cancel := context.WithTimeout(t.Context(), labtest.Patience)
	defer cancel()
	result := make(chan error)
	go func() { _, err := labtest.ApplyDaemonSet(ctx, c.Client, awsNode, spec); result <- err }()
	c.Eventually("a new pod has failed", func() bool {
		status := c.DaemonSets()["aws-node"].Status
		return status.UpdatedNumberScheduled == 1 && status.NumberReady == 1
	})
	time.Sleep(4 * time.Second) // longer than the longest pause between polls
	cancel()

	require.ErrorContains(t, <-result, "container aws-node is in CrashLoopBackOff")
	require.Len(t, c.pending(spec), 2)
}

func TestSocketOverrides(t *testing.T) {
	c := onDocker(t)
	spec := toContainerd
	for _, socket := range []string{"/opt/custom.sock", "/opt/other.sock"} {
		spec.Sockets = map[cri.Runtime]string{cri.Containerd: socket}
		require.Equal(t, socket, c.apply(spec).Socket())
	}
	ref := c.apply(toContainerd).Ref()

	spec.Sockets = map[cri.Runtime]string{cri.Containerd: "/var" + containerd}
	plan := c.apply(spec)
	require.Equal(t, containerd, plan.Socket())
	require.Equal(t, ref, plan.Ref())
}

func TestRemembersTheSocketThatItCameWith(t *testing.T) {
	c := daemonSetCluster{labtest.New(t)}
	c.Install(strings.Replace(lab.CNI, "{path: "+dockershim, "{path: /run/cri-dockerd.sock", 1))
	c.apply(toContainerd)
	require.Equal(t, "/run/cri-dockerd.sock", c.apply(daemonset.Spec{Strategy: onDelete, Runtime: cri.Docker}).Socket())
}

func TestReportsWhatItLeavesAloneAndWhoElseWrites(t *testing.T) {
	c := daemonSetCluster{labtest.New(t)}
	c.Install(strings.NewReplacer(
		"{path: "+dockershim+"}}", "{path: /var/run/docker.sock}}\n      - {name: run, hostPath: {path: /run}}",
		"labels: {k8s-app: aws-node}}\nspec", "annotations: {meta.helm.sh/release-name: cni, meta.helm.sh/release-namespace: kube-system}}\nspec",
	).Replace(lab.CNI))
	plan := c.apply(toContainerd)
	require.Equal(t, "/var/run/docker.sock", plan.Original.Spec.Template.Spec.Volumes[1].HostPath.Path)
	for _, note := range []string{"Docker's own API", "mounts the directory /run", "Helm release kube-system/cni"} {
		require.ErrorContains(t, plan.Notes(), note)
	}
}

func TestRefusesWithNothingChanged(t *testing.T) {
	k3s := lab.Containerd
	k3s.Runtime = "containerd://1.6.8-k3s1"
	for want, prepare := range map[string]func(daemonSetCluster, *daemonset.Spec){
		`has no container "cni", which images names`: func(_ daemonSetCluster, spec *daemonset.Spec) { spec.Images = map[string]string{"cni": "x"} },
		`has no container "cni", which env names`:    func(_ daemonSetCluster, spec *daemonset.Spec) { spec.Env = map[string]map[string]string{"cni": {}} },
		"runs k3s or RKE2":                           func(c daemonSetCluster, _ *daemonset.Spec) { c.AddNodes(k3s, "k3s") },
		"whose runtime cannot be told": func(c daemonSetCluster, _ *daemonset.Spec) {
			c.Install(strings.Replace(lab.CNI, "{path: "+dockershim, "{path: /opt/runtime.sock", 1))
		},
		"another DaemonSet has that name": func(c daemonSetCluster, _ *daemonset.Spec) {
			c.Install(strings.NewReplacer("{name: aws-node,", "{name: aws-node-docker,", "k8s-app: aws-node", "k8s-app: other").Replace(lab.CNI))
		},
		"has no label kubernetes.io/hostname": func(c daemonSetCluster, _ *daemonset.Spec) {
			c.EditNode("a", func(node *corev1.Node) { delete(node.Labels, corev1.LabelHostname) })
		},
		"has the taint reserved:NoSchedule": func(c daemonSetCluster, _ *daemonset.Spec) {
			c.Install(strings.NewReplacer("[{operator: Exists}]", "[]", "type: RollingUpdate", "type: OnDelete").Replace(lab.CNI))
			c.EditNode("a", func(node *corev1.Node) {
				node.Spec.Taints = []corev1.Taint{{Key: "reserved", Effect: corev1.TaintEffectNoSchedule}}
			})
		},
	} {
		t.Run(want, func(t *testing.T) {
			c, spec := onDocker(t, "a"), toContainerd
			prepare(c, &spec)
			_, err := c.try(awsNode, spec)
			require.ErrorContains(t, err, want)
			require.Empty(t, c.Changes())
		})
	}
}

func TestATemplateThatChangesDuringTheApplyIsNotRolledOut(t *testing.T) {
	for name, runtime := range map[string]cri.Runtime{"of a split": cri.Containerd, "of a strategy alone": ""} {
		t.Run(name, func(t *testing.T) {
			c := onDocker(t, "a")
			planned, watcher := c.apply(daemonset.Spec{Strategy: onDelete}).Ref(), c.watchCNI()
			var lists atomic.Int32
			c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.URL.Path == "/api/v1/nodes" && lists.Add(1) == 1 { // the apply has just read the DaemonSet
					_, err := c.Kube.AppsV1().DaemonSets("kube-system").Patch(t.Context(), "aws-node", types.JSONPatchType,
						[]byte(`[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"example.com/cni:2"}]`), metav1.PatchOptions{})
					assert.NoError(t, err)
				}
				next.ServeHTTP(w, r)
			})
			_, err := c.try(awsNode, daemonset.Spec{Strategy: rolling, Runtime: runtime, PlannedRef: planned})
			require.ErrorContains(t, err, "could restart more pods than the plan said")
			c.DrainLag()
			watcher.Kept()
		})
	}
}
