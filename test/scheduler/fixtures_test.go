//go:build cluster

package scheduler_test

import (
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The priority classes, the runtime class and the claim that every cluster may use.
const (
	placeholder = "placeholder"
	high        = "high"
	highest     = "highest"
	patient     = "patient"
	sandbox     = "sandbox"
	// freshClaim stands for a claim that was created again: its volume can be anywhere.
	freshClaim = "fresh"
)

// install creates what all clusters share. The sentinel's namespace and volume come last, so that a barrier covers all.
func (o *oracle) install() {
	ctx := o.t.Context()
	for name, value := range map[string]int32{placeholder: -10, high: 100, highest: 1000, patient: 500} {
		class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value}
		if name == patient {
			class.PreemptionPolicy = new(corev1.PreemptNever)
		}
		_, err := o.client.SchedulingV1().PriorityClasses().Create(ctx, class, metav1.CreateOptions{})
		require.NoError(o.t, err)
	}
	_, err := o.client.NodeV1().RuntimeClasses().Create(ctx, &nodev1.RuntimeClass{
		ObjectMeta: metav1.ObjectMeta{Name: sandbox}, Handler: sandbox,
		Overhead: &nodev1.Overhead{PodFixed: corev1.ResourceList{corev1.ResourceCPU: millicores(250), corev1.ResourceMemory: mebibytes(128)}},
	}, metav1.CreateOptions{})
	require.NoError(o.t, err)

	for _, namespace := range namespaces {
		o.addNamespace(namespace)
		o.addVolume(namespace, freshClaim)
		for _, zone := range zones {
			o.addVolume(namespace, "zone-"+zone, nodeTerm(corev1.LabelTopologyZone, corev1.NodeSelectorOpIn, zone))
		}
		for i := range mostNodes {
			o.addVolume(namespace, "host-"+nodeName(i), nodeTerm(corev1.LabelHostname, corev1.NodeSelectorOpIn, nodeName(i)))
			o.addVolume(namespace, "csi-"+nodeName(i), nodeTerm(csiKey, corev1.NodeSelectorOpIn, nodeName(i)))
		}
	}
	o.addNamespace(sentinel)
	o.addVolume(sentinel, sentinel)
	o.addNode(sentinelNode())
}

func (o *oracle) addNamespace(name string) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": name}}}
	created, err := o.client.CoreV1().Namespaces().Create(o.t.Context(), namespace, metav1.CreateOptions{})
	require.NoError(o.t, err)
	o.namespaces[name] = created.Labels
}

// addVolume creates a volume and its claim, bound as the volume controller would leave them.
func (o *oracle) addVolume(namespace, claim string, terms ...corev1.NodeSelectorTerm) {
	size, modes := corev1.ResourceList{corev1.ResourceStorage: mebibytes(1)}, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: namespace + "-" + claim}, Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: modes, ClaimRef: &corev1.ObjectReference{Namespace: namespace, Name: claim},
		PersistentVolumeSource: corev1.PersistentVolumeSource{
			CSI: &corev1.CSIPersistentVolumeSource{Driver: "example.com", VolumeHandle: claim},
		},
	}}
	if len(terms) > 0 {
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: terms}}
	}
	volume, err := o.client.CoreV1().PersistentVolumes().Create(o.t.Context(), volume, metav1.CreateOptions{})
	require.NoError(o.t, err)
	volume.Status.Phase = corev1.VolumeBound
	o.volumes = append(o.volumes, volume)

	_, err = o.client.CoreV1().PersistentVolumeClaims(namespace).Create(o.t.Context(), &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: claim, Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "yes"}},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: modes, VolumeName: volume.Name, Resources: corev1.VolumeResourceRequirements{Requests: size},
		},
	}, metav1.CreateOptions{})
	require.NoError(o.t, err)
}
