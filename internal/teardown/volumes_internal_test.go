package teardown

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func provisioned(change func(*corev1.PersistentVolume)) *corev1.PersistentVolume {
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "pvc-1", Annotations: map[string]string{"pv.kubernetes.io/provisioned-by": "ebs.csi.aws.com"}},
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "ebs.csi.aws.com", VolumeHandle: "vol-1a"}},
			Capacity:               corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("20G")},
			ClaimRef:               &corev1.ObjectReference{Namespace: "shop", Name: "data"}, PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
		},
	}
	change(volume)
	return volume
}

func TestWhichVolumesMayBeDeleted(t *testing.T) {
	type volumes = []*corev1.PersistentVolume
	plain := provisioned(func(*corev1.PersistentVolume) {})
	retained := provisioned(func(v *corev1.PersistentVolume) {
		v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	})
	builtIn := provisioned(func(v *corev1.PersistentVolume) {
		v.Spec.CSI, v.Spec.AWSElasticBlockStore = nil, &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: "aws://eu-west-1a/vol-1a"}
	})
	user := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}, Spec: corev1.PodSpec{NodeName: "auto", Volumes: []corev1.Volume{{
		VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}},
	}}}}
	for name, test := range map[string]struct {
		volumes   volumes
		undrained []*corev1.Pod
		asked     bool
		keptFor   string
	}{
		"asked for":              {volumes{plain}, nil, true, "^$"},
		"of the built-in driver": {volumes{builtIn}, nil, true, "^$"},
		"not asked for":          {volumes{plain}, nil, false, "delete_volumes is not set"},
		"retained":               {volumes{retained}, nil, true, "the policy Retain"},
		"also retained":          {volumes{retained, plain}, nil, true, "the policy Retain"},
		"also retained, later":   {volumes{plain, retained}, nil, true, "the policy Retain"},
		"written by hand":        {volumes{provisioned(func(v *corev1.PersistentVolume) { v.Annotations = nil })}, nil, true, "was not provisioned"},
		"in use for good":        {volumes{plain}, []*corev1.Pod{user}, true, "pod shop/db uses it on node auto"},
	} {
		judged := judgeVolumes(test.volumes, test.undrained, test.asked)["vol-1a"]
		require.Regexp(t, test.keptFor, judged.KeptFor, name)
		require.Equal(t, "shop/data", judged.Claim, name)
	}
	require.Empty(t, judgeVolumes(volumes{provisioned(func(v *corev1.PersistentVolume) { v.Spec.CSI.Driver = "efs.csi.aws.com" })}, nil, true))
}
