//go:build cluster

package production_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// The parts share one cluster, and each leaves it fit for the next.
func TestTheProductionCluster(t *testing.T) {
	shared := labtest.NewWithAWS(t)
	started := time.Now()
	shared.Production()
	t.Logf("The cluster was Ready after %s.", time.Since(started).Round(time.Second))
	for _, part := range []struct {
		name string
		run  func(*labtest.Cluster)
	}{
		{"has three zones that are 80% full", isFull},
		{"runs every workload", runsEveryWorkload},
		{"has an ingress behind a load balancer", hasAnIngress},
		{"moves the primary off a cordoned node", movesThePrimary},
		{"provisions a deleted local claim afresh", provisionsAfresh},
		{"detaches only while the CSI controller runs", detachesOnlyWithItsController},
		{"completes Jobs", completesJobs},
		{"collects the pods of a terminated node, and strands a pinned one", losesANode},
		{"is emptied by Reset", isEmptiedByReset},
	} {
		t.Run(part.name, func(t *testing.T) {
			c := *shared
			c.T = t
			part.run(&c)
		})
	}
}

func isFull(c *labtest.Cluster) {
	var allocatable, requested int64
	zones := map[string]int{}
	for _, node := range c.AllNodes() {
		if node.Labels[lab.GroupLabel] == lab.GPUGroup {
			require.Equal(c.T, lab.GPU, node.Spec.Taints[0].Key)
			require.Equal(c.T, node.Name, c.Pods("app=inference")[0].Spec.NodeName)
			continue
		}
		zones[node.Labels[corev1.LabelTopologyZone]]++
		allocatable += node.Status.Allocatable.Cpu().MilliValue()
		for _, pod := range c.Pods("") {
			if pod.Spec.NodeName == node.Name {
				requested += pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
			}
		}
	}
	require.Equal(c.T, map[string]int{"eu-west-1a": 2, "eu-west-1b": 2, "eu-west-1c": 2}, zones)
	require.InDelta(c.T, 0.8, float64(requested)/float64(allocatable), 0.05)
}

func runsEveryWorkload(c *labtest.Cluster) {
	require.Empty(c.T, c.Pods("!app"))
	ready := map[string]int{}
	for name, workload := range c.WatchDowntime().Report().Workloads {
		ready[name] = workload.Ready
	}
	require.Equal(c.T, map[string]int{
		"kube-system/aws-node": 7, "kube-system/csi-controller": 2, "kube-system/postgres-operator": 1,
		"data/postgres": 2, "data/kafka": 3, "data/cassandra": 3, "monitoring/grafana": 1, "ml/inference": 1, "ingress/ingress": 2,
		"shop/web": 4, "shop/api": 4, "shop/checkout": 1, "shop/admin": 1, "shop/search": 3, "shop/edge": 7, "shop/cache": 3,
	}, ready)
}

func hasAnIngress(c *labtest.Cluster) {
	service, err := c.Kube.CoreV1().Services("ingress").Get(c.T.Context(), "ingress", metav1.GetOptions{})
	c.Must(err)
	require.NotEmpty(c.T, service.Status.LoadBalancer.Ingress)
	c.Eventually("both pods are Ready endpoints", func() bool {
		list, err := c.Kube.DiscoveryV1().EndpointSlices("ingress").List(c.T.Context(), metav1.ListOptions{})
		c.Must(err)
		return slices.ContainsFunc(list.Items, func(slice discoveryv1.EndpointSlice) bool {
			return len(slice.Endpoints) == 2 && *slice.Endpoints[0].Conditions.Ready && *slice.Endpoints[1].Conditions.Ready
		})
	})
}

func movesThePrimary(c *labtest.Cluster) {
	databases := schema.GroupVersionResource{Group: "postgres.example.com", Version: "v1", Resource: "databases"}
	scale, err := c.Kube.Dynamic.Resource(databases).Namespace("data").Get(c.T.Context(), "postgres", metav1.GetOptions{}, "scale")
	c.Must(err)
	require.Equal(c.T, map[string]any{"replicas": int64(2), "selector": "app=postgres"}, scale.Object["status"])

	primary := c.Pods("role=primary")[0]
	evict := func() error {
		eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: primary.Name, Namespace: primary.Namespace}}
		return c.Kube.PolicyV1().Evictions(primary.Namespace).Evict(c.T.Context(), eviction)
	}
	require.True(c.T, apierrors.IsTooManyRequests(evict()), "the budget protects the primary")
	c.EditNode(primary.Spec.NodeName, func(node *corev1.Node) { node.Spec.Unschedulable = true })
	c.Eventually("the old primary can be evicted", func() bool { return evict() == nil })
	c.EditNode(primary.Spec.NodeName, func(node *corev1.Node) { node.Spec.Unschedulable = false })
	c.Must(c.SettleProduction(c.T.Context(), lab.ProductionNodes))
	require.Len(c.T, c.Pods("role=primary"), 1)
	require.NotEqual(c.T, primary.Name, c.Pods("role=primary")[0].Name)
}

func provisionsAfresh(c *labtest.Cluster) {
	pod := c.Pods("app=cassandra")[0]
	before := volumeOf(c, pod)
	require.Equal(c.T, pod.Spec.NodeName, pinnedTo(before, corev1.LabelHostname))
	startAfresh(c, before.Spec.ClaimRef)
	c.Must(c.SettleProduction(c.T.Context(), lab.ProductionNodes))
	require.NotEqual(c.T, before.Name, volumeOf(c, pod).Name)
	c.Eventually("the old volume is deleted", func() bool {
		_, err := c.Kube.CoreV1().PersistentVolumes().Get(c.T.Context(), before.Name, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
}

func detachesOnlyWithItsController(c *labtest.Cluster) {
	pod := c.Pods("app=grafana")[0]
	volume := volumeOf(c, pod)
	require.Equal(c.T, c.Node(pod.Spec.NodeName).Labels[corev1.LabelTopologyZone], pinnedTo(volume, corev1.LabelTopologyZone))
	attachment := func() (found *storagev1.VolumeAttachment) {
		list := c.Kube.StorageV1().VolumeAttachments().List
		c.Must(kube.Visit(c.T.Context(), "attachments", list, metav1.ListOptions{}, func(a *storagev1.VolumeAttachment) {
			if *a.Spec.Source.PersistentVolumeName == volume.Name {
				found = a
			}
		}))
		return found
	}
	require.True(c.T, attachment().Status.Attached)

	scaleTo(c, "kube-system", "csi-controller", 0)
	c.Eventually("the controller has stopped", func() bool { return len(c.Pods("app=csi-controller")) == 0 })
	scaleTo(c, "monitoring", "grafana", 0)
	c.Eventually("a detach is asked for", func() bool { return attachment().DeletionTimestamp != nil })
	require.Never(c.T, func() bool { return attachment() == nil }, time.Second, 300*time.Millisecond)
	scaleTo(c, "kube-system", "csi-controller", 2)
	c.Eventually("the volume is detached", func() bool { return attachment() == nil })

	scaleTo(c, "monitoring", "grafana", 1)
	c.Eventually("the pod has started", func() bool {
		return slices.ContainsFunc(c.Pods("app=grafana"), func(pod *corev1.Pod) bool { return pod.Status.StartTime != nil })
	})
	require.True(c.T, attachment().Status.Attached, "a pod starts only once its volume is attached")
}

func completesJobs(c *labtest.Cluster) {
	c.Eventually("one Job has succeeded and another runs", func() bool {
		jobs, err := c.Kube.BatchV1().Jobs("ci").List(c.T.Context(), metav1.ListOptions{})
		c.Must(err)
		return slices.ContainsFunc(jobs.Items, func(job batchv1.Job) bool { return job.Status.Succeeded == 1 }) &&
			slices.ContainsFunc(jobs.Items, func(job batchv1.Job) bool { return job.Status.Active == 1 })
	})
}

func losesANode(c *labtest.Cluster) {
	node := c.Pods("app=admin")[0].Spec.NodeName
	c.Must(c.AddPinnedWorkload(c.T.Context(), node))
	c.PodOn(node, "app=reports")
	_, err := c.AWS.Inside.EC2.TerminateInstances(c.T.Context(), &ec2.TerminateInstancesInput{InstanceIds: []string{instanceOf(c.Node(node))}})
	c.Must(err)
	c.Eventually("the node's pods have gone", func() bool {
		pods, err := c.Kube.PodsOn(c.T.Context(), node)
		return err == nil && len(pods) == 0
	})
	c.Eventually("the pinned pod has nowhere to go", func() bool {
		pods, err := c.Kube.Pods(c.T.Context(), "shop", metav1.ListOptions{LabelSelector: "app=reports"})
		return err == nil && len(pods) == 1 && slices.ContainsFunc(pods[0].Status.Conditions, func(condition corev1.PodCondition) bool {
			return condition.Reason == corev1.PodReasonUnschedulable
		})
	})
}

func isEmptiedByReset(c *labtest.Cluster) {
	c.Must(c.Reset(c.T.Context()))
	volumes, err := c.Kube.CoreV1().PersistentVolumes().List(c.T.Context(), metav1.ListOptions{})
	c.Must(err)
	require.Empty(c.T, volumes.Items)
	jobs, err := c.Kube.BatchV1().Jobs("").List(c.T.Context(), metav1.ListOptions{})
	c.Must(err)
	require.Empty(c.T, jobs.Items)
}

func scaleTo(c *labtest.Cluster, namespace, name string, replicas int) {
	patch := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)
	_, err := c.Kube.AppsV1().Deployments(namespace).Patch(c.T.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	c.Must(err)
}

func volumeOf(c *labtest.Cluster, pod *corev1.Pod) *corev1.PersistentVolume {
	name := pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName
	claim, err := c.Kube.CoreV1().PersistentVolumeClaims(pod.Namespace).Get(c.T.Context(), name, metav1.GetOptions{})
	c.Must(err)
	volume, err := c.Kube.CoreV1().PersistentVolumes().Get(c.T.Context(), claim.Spec.VolumeName, metav1.GetOptions{})
	c.Must(err)
	return volume
}
