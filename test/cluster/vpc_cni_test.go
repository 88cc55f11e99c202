//go:build cluster

package cluster_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/daemonset"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/vpccni"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

const awsNodePods = "k8s-app=aws-node"

var (
	fourParts = []string{"ClusterRole aws-node", "ClusterRoleBinding aws-node", "DaemonSet kube-system/aws-node", "ServiceAccount kube-system/aws-node"}
	extras    = []string{"ConfigMap kube-system/amazon-vpc-cni", "CustomResourceDefinition eniconfigs.crd.k8s.amazonaws.com"}
	helmLabel = func(object *unstructured.Unstructured) { label(object, "app.kubernetes.io/managed-by", "Helm") }
)

func label(object *unstructured.Unstructured, key, value string) {
	_ = unstructured.SetNestedField(object.Object, value, "metadata", "labels", key)
}

// eachRelease runs a test on the project's fixture, and on every release of the VPC CNI among the manifests.
func eachRelease(t *testing.T, test func(t *testing.T, c *labtest.Cluster, manifest string)) {
	releases := labtest.Manifests(t)
	maps.DeleteFunc(releases, func(_, manifest string) bool { return !strings.Contains(manifest, "eniconfigs.crd.k8s.amazonaws.com") })
	releases["fixture"] = lab.CNI + lab.CNIAccess
	for name, manifest := range releases {
		t.Run(name, func(t *testing.T) { test(t, labtest.New(t), manifest) })
	}
}

// install leaves out the v1beta1 CRD of old releases, which today's Kubernetes does not serve.
func install(c *labtest.Cluster, manifest string, change func(*unstructured.Unstructured)) {
	objects, err := lab.Objects(manifest)
	c.Must(err)
	for _, object := range objects {
		if object.GetAPIVersion() != "apiextensions.k8s.io/v1beta1" {
			change(object)
			c.Must(c.ApplyObject(c.T.Context(), object))
		}
	}
}

// running has a node with every socket, so that any release starts on it.
func running(c *labtest.Cluster, manifest string, change func(*unstructured.Unstructured)) {
	image := lab.Docker
	image.Sockets = slices.Concat(image.Sockets, lab.Containerd.Sockets)
	c.AddNodes(image, "node")
	install(c, manifest, change)
	c.PodOn("node", awsNodePods)
	c.Settled(1)
}

func asItIs(*unstructured.Unstructured) {}

func removal(c *labtest.Cluster, mode vpccni.Mode) vpccni.Removal {
	return vpccni.Removal{Kube: c.Client, Mode: mode, ReplacementTimeout: time.Second}
}

func run(c *labtest.Cluster, r vpccni.Removal) (string, error) {
	ctx, cancel := context.WithTimeout(c.T.Context(), labtest.Patience)
	defer cancel()
	return leased(ctx, r)
}

func leased(ctx context.Context, r vpccni.Removal) (removedAt string, err error) {
	err = r.Kube.WithLease(ctx, "test", nil, func(ctx context.Context, lease *kube.Lease) error {
		removedAt, err = r.Run(ctx, lease)
		return err
	})
	return removedAt, err
}

// present lists the CNI's objects that exist, as the user who may only read.
func present(c *labtest.Cluster) []string {
	planner, err := kube.NewClient(c.REST(c.Gateway.URL, lab.Planner))
	c.Must(err)
	preview, err := vpccni.Removal{Kube: planner, Mode: vpccni.Delete, DeleteConfigMap: true, DeleteCRDs: true}.Preview(c.T.Context())
	c.Must(err)
	return slices.Sorted(maps.Keys(preview.Remaining))
}

func refuses(c *labtest.Cluster, r vpccni.Removal, phrases ...string) {
	c.T.Helper()
	before, sets := present(c), c.DaemonSets()
	_, err := run(c, r)
	for _, phrase := range phrases {
		require.ErrorContains(c.T, err, phrase)
	}
	require.Equal(c.T, before, present(c))
	require.Equal(c.T, sets[vpccni.Name].Spec, c.DaemonSets()[vpccni.Name].Spec)
}

func TestDeleteRemovesFourObjectsWithOrWithoutHelmLabels(t *testing.T) {
	eachRelease(t, func(t *testing.T, c *labtest.Cluster, manifest string) {
		running(c, manifest, asItIs)
		for _, change := range []func(*unstructured.Unstructured){asItIs, helmLabel} {
			install(c, manifest, change)
			c.PodOn("node", awsNodePods)
			before := present(c)
			preview, err := removal(c, vpccni.Delete).Preview(t.Context())
			require.NoError(t, err)
			require.ElementsMatch(t, fourParts, slices.Collect(maps.Keys(preview.Remaining)))

			_, err = run(c, removal(c, vpccni.Delete))
			require.NoError(t, err)
			require.Empty(t, c.Pods(awsNodePods))
			require.ElementsMatch(t, before, append(present(c), fourParts...), "the CRDs and the ConfigMap stay")
		}
	})
}

func TestParkStopsEveryPodAndRestoreBringsBackWhatWasThere(t *testing.T) {
	eachRelease(t, func(t *testing.T, c *labtest.Cluster, manifest string) {
		running(c, manifest, helmLabel)
		objects, before, pod := present(c), c.DaemonSets()[vpccni.Name], c.PodOn("node", awsNodePods)

		_, err := run(c, removal(c, vpccni.Park))
		require.NoError(t, err)
		require.Empty(t, c.Pods(awsNodePods))
		require.Equal(t, objects, present(c))

		removedAt, err := run(c, removal(c, vpccni.Restore))
		require.NoError(t, err)
		require.Empty(t, removedAt)
		after := c.DaemonSets()[vpccni.Name]
		require.Equal(t, before.Spec, after.Spec)
		require.Equal(t, before.Labels, after.Labels)
		require.Equal(t, pod.Labels["controller-revision-hash"], c.PodOn("node", awsNodePods).Labels["controller-revision-hash"])
	})
}

func TestKeepsTheUsersObjectsAndRefusesARealRelease(t *testing.T) {
	eachRelease(t, func(t *testing.T, c *labtest.Cluster, manifest string) {
		running(c, manifest, func(object *unstructured.Unstructured) {
			object.SetAnnotations(map[string]string{"meta.helm.sh/release-name": "cni", "meta.helm.sh/release-namespace": "kube-system"})
		})
		refuses(
			c,
			removal(c, vpccni.Delete),
			"DaemonSet kube-system/aws-node belongs to the Helm release kube-system/cni",
			"helm uninstall --namespace kube-system cni",
		)
		refuses(c, removal(c, vpccni.Park), "belongs to the Helm release")

		keeping := removal(c, vpccni.Delete)
		keeping.KeepLabels = map[string]string{"mine": "yes", "also-mine": "yes"}
		for kind, want := range [][]string{fourParts, {"ClusterRole aws-node"}} {
			install(c, manifest, func(object *unstructured.Unstructured) {
				if label(object, "mine", "no"); object.GetKind() == []string{"DaemonSet", "ClusterRole"}[kind] {
					label(object, "mine", "yes")
				}
			})
			_, err := run(c, keeping)
			require.NoError(t, err)
			require.Equal(t, want, slices.DeleteFunc(present(c), func(name string) bool { return !slices.Contains(fourParts, name) }))
		}
	})
}

func TestDeletesVariantsAndExtrasAndResumesAfterAnyWrite(t *testing.T) {
	c := labtest.New(t)
	running(c, lab.CNI+lab.CNIAccess, asItIs)
	awsNode := types.NamespacedName{Namespace: "kube-system", Name: vpccni.Name}
	_, err := labtest.ApplyDaemonSet(t.Context(), c.Client, awsNode, daemonset.Spec{Strategy: "OnDelete", Runtime: cri.Containerd})
	c.Must(err)
	require.Subset(t, present(c), append([]string{"DaemonSet kube-system/aws-node-docker"}, extras...))

	everything := removal(c, vpccni.Delete)
	everything.DeleteConfigMap, everything.DeleteCRDs = true, true
	var removedAt string
	for runs := 0; err != nil || runs == 0; runs++ {
		require.Less(t, runs, 20)
		resume := c.StopAfter(len(present(c)) + 1) // the dry runs, and one change
		removedAt, err = run(c, everything)
		resume()
	}
	require.Empty(t, present(c))
	require.Empty(t, c.Pods(awsNodePods))
	require.Greater(t, removedAt, c.Node("node").CreationTimestamp.UTC().Format(time.RFC3339))

	again, err := run(c, everything)
	require.NoError(t, err)
	require.Equal(t, removedAt, again)
}

func TestWaitsForThePodsBeforeItTakesTheirAccess(t *testing.T) {
	c := labtest.New(t)
	running(
		c,
		strings.Replace(
			lab.CNI,
			"metadata: {labels: {k8s-app: aws-node}}",
			"metadata: {labels: {k8s-app: aws-node}, finalizers: [example.com/slow]}",
			1,
		)+lab.CNIAccess,
		asItIs,
	)
	pod := c.PodOn("node", awsNodePods)
	c.Eventually("a run gives up on the pod", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		_, err := leased(ctx, removal(c, vpccni.Delete))
		require.Error(t, err)
		return strings.Contains(err.Error(), "Pod kube-system/"+pod.Name+" on node node has not stopped yet")
	})
	require.Subset(t, present(c), fourParts)
}

func TestTheAddonIsRefusedOrRemovedFirst(t *testing.T) {
	c := labtest.NewWithAWS(t)
	running(c, lab.CNI+lab.CNIAccess, helmLabel)
	with := func(cluster string, mode vpccni.Mode, tags map[string]string) vpccni.Removal {
		r := removal(c, mode)
		r.Addon, r.DeleteAddon = &vpccni.Addon{Cloud: c.Cloud, Cluster: cluster}, true
		if tags != nil {
			_, err := c.AWS.Inside.EKS.CreateAddon(
				t.Context(),
				&eks.CreateAddonInput{
					ClusterName: &cluster, AddonName: new("vpc-cni"), AddonVersion: new("v1.19.0-eksbuild.1"), Tags: tags,
					PodIdentityAssociations: []ekstypes.AddonPodIdentityAssociations{{RoleArn: new("arn:aws:iam::123456789012:role/cni"), ServiceAccount: new("aws-node")}},
				},
			)
			c.Must(err)
		}
		return r
	}
	refuses(
		c,
		with("stuck", vpccni.Delete, map[string]string{awsproxy.DeleteFailsTag: "a webhook denied it"}),
		"is DELETE_FAILED: AdmissionRequestDenied: a webhook denied it",
	)

	unasked := with("prod", vpccni.Delete, map[string]string{"team": "platform"})
	unasked.DeleteAddon = false
	refuses(c, unasked, "EKS add-on vpc-cni of cluster prod exists", "delete_addon = true")
	settings := func() *vpccni.AddonSettings {
		found, err := unasked.Addon.Settings(t.Context())
		c.Must(err)
		if found != nil {
			require.Len(t, found.Identities, 1)
			found.Identities[0].ID = "" // each association has its own
		}
		return found
	}
	before := settings()

	for _, step := range []struct {
		mode vpccni.Mode
		want *vpccni.AddonSettings
	}{{vpccni.Park, nil}, {vpccni.Restore, before}, {vpccni.Delete, nil}, {vpccni.Restore, nil}} {
		_, err := run(c, with("prod", step.mode, nil))
		require.NoError(t, err)
		require.Equal(t, step.want, settings(), step.mode)
	}
	require.Empty(t, c.DaemonSets())
}

func TestRefusesWhileNothingCouldTakeOver(t *testing.T) {
	c := labtest.New(t)
	running(c, lab.CNI+lab.CNIAccess, asItIs)
	r := removal(c, vpccni.Delete)
	r.Replacement = types.NamespacedName{Namespace: "kube-system", Name: "cilium"}
	refuses(c, r, "DaemonSet kube-system/cilium, does not exist")

	c.Install(strings.Replace(lab.OtherCNI, "hostNetwork: true", "hostNetwork: true\n      nodeSelector: {pool: none}", 1))
	c.Settled(1)
	refuses(c, r, "does not select 1 node that the VPC CNI serves: node")

	c.Install(strings.Replace(lab.OtherCNI, "cilium:1", "cilium"+lab.BrokenTag, 1))
	c.PodOn("node", "k8s-app=cilium")
	refuses(c, r, "is not Ready: container agent is in CrashLoopBackOff")

	c.Install(lab.OtherCNI, "{apiVersion: v1, kind: ConfigMap, metadata: {name: cilium-config, namespace: cilium}, data: {cni-chaining-mode: aws-cni}}")
	refuses(c, r, "Cilium chains on the VPC CNI")

	c.Must(c.Kube.CoreV1().ConfigMaps("cilium").Delete(t.Context(), "cilium-config", metav1.DeleteOptions{}))
	c.Must(c.Nodes.Add(t.Context(), lab.Machine{Name: "dead", Image: lab.Docker, Dead: true}))
	r.ReplacementTimeout = labtest.Patience
	_, err := run(c, r)
	require.NoError(t, err)
}

func TestSucceedsWithNoNodesAndWithNoCNI(t *testing.T) {
	c := labtest.New(t)
	r := removal(c, vpccni.Delete)
	removedAt, err := run(c, r)
	require.NoError(t, err)
	system, err := c.Kube.CoreV1().Namespaces().Get(t.Context(), metav1.NamespaceSystem, metav1.GetOptions{})
	c.Must(err)
	require.Equal(t, system.CreationTimestamp.UTC().Format(time.RFC3339), removedAt, "no node is marked out of date")

	c.Install(lab.CNI+lab.CNIAccess, lab.OtherCNI)
	r.Replacement, r.ReplacementTimeout = types.NamespacedName{Namespace: "kube-system", Name: "cilium"}, labtest.Patience
	_, err = run(c, r)
	require.NoError(t, err)
	require.NotContains(t, c.DaemonSets(), vpccni.Name)
}

func TestLeavesNoNodeThatServesPodsWithoutACNI(t *testing.T) {
	c := labtest.New(t)
	c.AddNodes(lab.Docker, "a", "b", "c")
	onlyOnA := strings.Replace(lab.OtherCNI, "hostNetwork: true", "hostNetwork: true\n      nodeSelector: {kubernetes.io/hostname: a}", 1)
	c.Install(lab.CNI+lab.CNIAccess, onlyOnA)
	c.Settled(3)
	unnamed, named := removal(c, vpccni.Park), removal(c, vpccni.Delete)
	named.Replacement = types.NamespacedName{Namespace: "kube-system", Name: "cilium"}
	refuses(c, named, "does not select 2 nodes that the VPC CNI serves: b, c")

	for _, node := range []string{"a", "b"} {
		c.Install("---\n{apiVersion: v1, kind: Pod, metadata: {name: on-" + node + ", namespace: shop}, " +
			"spec: {nodeName: " + node + ", containers: [{name: c, image: c}]}}")
	}
	refuses(c, unnamed, "No other CNI selects 1 node that the VPC CNI serves: b.")

	unnamed.AllowNodesWithoutCNI = true
	_, err := run(c, unnamed)
	require.NoError(t, err)
}
