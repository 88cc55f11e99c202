package placement_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
)

func TestLocal(t *testing.T) {
	const csiKey, driverKey = "topology.example.com/node", "example.com/machine"
	cluster := nodes{node("old", labelled(csiKey, "7f3a"), labelled(driverKey, "old")), node("m", in("b")), node("n", in("b"))}
	released := volume(where(hostname, "In", "old"))
	released.Status.Phase = corev1.VolumeReleased
	hostPath := func(mode corev1.PersistentVolumeAccessMode) *corev1.PersistentVolume {
		v := volume()
		v.Spec.HostPath, v.Spec.AccessModes = &corev1.HostPathVolumeSource{Path: "/data"}, []corev1.PersistentVolumeAccessMode{mode}
		return v
	}
	retained := released.DeepCopy()
	retained.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	onDisk := func(v *corev1.PersistentVolume) *corev1.PersistentVolume {
		v.Spec.Local = &corev1.LocalVolumeSource{Path: "/data"}
		return v
	}
	provisioned := hostPath(corev1.ReadWriteOnce)
	provisioned.Spec.HostPath.Path = "/tmp/hostpath-provisioner/pvc-1"
	logs := hostPath(corev1.ReadWriteOnce)
	logs.Spec.HostPath.Path = "/var/log"
	for name, test := range map[string]struct {
		volume *corev1.PersistentVolume
		pods   pods
		local  bool
	}{
		"by hostname, not mounted":    {volume: volume(where(hostname, "In", "old")), local: true},
		"by matchFields":              {volume: volume(where("metadata.name", "In", "old")), local: true},
		"by a driver's per-node key":  {volume: volume(where(csiKey, "In", "7f3a")), local: true},
		"by any key with its name":    {volume: volume(where(driverKey, "In", "old")), local: true},
		"its other node is gone":      {volume: volume(where(hostname, "In", "old", "gone")), local: true},
		"a zone with one node":        {volume: volume(where(zone, "In", "a"))},
		"a zone with two nodes":       {volume: volume(where(zone, "In", "b"))},
		"on two nodes":                {volume: volume(where(hostname, "In", "old", "n"))},
		"on two nodes, by two terms":  {volume: volume(where(hostname, "In", "old"), where(hostname, "In", "n"))},
		"on its node or any other":    {volume: volume(where(hostname, "In", "old"), where(zone, "Exists"))},
		"on a node that is gone":      {volume: volume(where(hostname, "In", "gone"))},
		"not bound":                   {volume: released},
		"released and retained":       {volume: retained, local: true},
		"local, by a label":           {volume: onDisk(volume(where(zone, "In", "a"))), local: true},
		"local, by an exclusion":      {volume: onDisk(volume(where(zone, "NotIn", "b"))), local: true},
		"local, where it is mounted":  {volume: onDisk(volume(where(zone, "Exists"))), pods: pods{web(mounts)}, local: true},
		"hostPath, for logs":          {volume: logs, pods: pods{web(mounts)}},
		"network storage":             {volume: volume(), pods: pods{web(mounts)}},
		"hostPath":                    {volume: hostPath(corev1.ReadWriteOnce), pods: pods{web(mounts), pod("db", "old", mounts)}, local: true},
		"hostPath, negative priority": {volume: hostPath(corev1.ReadWriteOnce), pods: pods{web(mounts, priority(-1))}, local: true},
		"hostPath, a provisioner's":   {volume: provisioned, pods: pods{web(mounts)}, local: true},
		"hostPath, said to be shared": {volume: hostPath(corev1.ReadWriteMany), pods: pods{web(mounts)}, local: true},
		"hostPath, a daemon pod's":    {volume: hostPath(corev1.ReadWriteOnce), pods: pods{web(mounts, daemon)}},
	} {
		t.Run(name, func(t *testing.T) {
			all, expected := volumes{test.volume}, map[string]volumes{}
			if test.local {
				expected["old"] = all
			}
			assert.Equal(t, expected, placement.NewCluster(cluster, podsOf(test.pods), all, nil).Local(all))
		})
	}
}

func TestAnUnmountedLocalVolumeMayBeOnEveryNodeThatReachesIt(t *testing.T) {
	disk := volume(where(zone, "In", "b"))
	disk.Spec.Local = &corev1.LocalVolumeSource{Path: "/data"}
	cluster := placement.NewCluster(nodes{node("old"), node("m", in("b")), node("n", in("b"))}, nil, nil, nil)
	assert.Equal(t, map[string]volumes{"m": {disk}, "n": {disk}}, cluster.Local(volumes{disk}))

	folder := volume()
	folder.Spec.HostPath = &corev1.HostPathVolumeSource{Path: "/mnt/idle"}
	assert.Len(t, cluster.Local(volumes{folder}), 3)
}

func TestDataPaths(t *testing.T) {
	for name, test := range map[string]struct {
		source corev1.HostPathVolumeSource
		mount  corev1.VolumeMount
		want   []string
	}{
		"a folder":                   {source: corev1.HostPathVolumeSource{Path: "/mnt/db/"}, want: []string{"/mnt/db"}},
		"one beside a system folder": {source: corev1.HostPathVolumeSource{Path: "/var/logistics"}, want: []string{"/var/logistics"}},
		"one in /var/lib":            {source: corev1.HostPathVolumeSource{Path: "/var/lib/mysql"}, want: []string{"/var/lib/mysql"}},
		"one behind dots":            {source: corev1.HostPathVolumeSource{Path: "/run/../data"}, want: []string{"/data"}},
		"a subPath of the root":      {source: corev1.HostPathVolumeSource{Path: "/"}, mount: corev1.VolumeMount{SubPath: "data"}, want: []string{"/data"}},
		"a volume of Docker's":       {source: corev1.HostPathVolumeSource{Path: "/var/lib/docker/volumes/pg"}, want: []string{"/var/lib/docker/volumes/pg"}},
		"read only":                  {source: corev1.HostPathVolumeSource{Path: "/mnt/db"}, mount: corev1.VolumeMount{ReadOnly: true}},
		"the root":                   {source: corev1.HostPathVolumeSource{Path: "/"}},
		"logs":                       {source: corev1.HostPathVolumeSource{Path: "/var/log/app"}},
		"a socket by its name":       {source: corev1.HostPathVolumeSource{Path: "/opt/agent.sock"}},
		"a socket by its type":       {source: corev1.HostPathVolumeSource{Path: "/opt/agent", Type: new(corev1.HostPathSocket)}},
		"a device":                   {source: corev1.HostPathVolumeSource{Path: "/dev/fuse"}},
	} {
		test.mount.Name = "host"
		assert.Equal(t, test.want, placement.DataPaths(&corev1.Pod{Spec: corev1.PodSpec{
			Volumes:    []corev1.Volume{{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &test.source}}},
			Containers: []corev1.Container{{VolumeMounts: []corev1.VolumeMount{test.mount}}},
		}}), name)
	}
}

func TestNeedsHostname(t *testing.T) {
	for name, test := range map[string]struct {
		daemonSet podOption
		volume    *corev1.PersistentVolume
		needs     bool
	}{
		"nothing selects it":               {selects(zone, "a"), volume(where(zone, "In", "a")), false},
		"a DaemonSet selects it":           {selects(hostname, "old"), volume(), true},
		"a DaemonSet avoids it":            {requires(where(hostname, "NotIn", "old")), volume(), true},
		"a DaemonSet wants any hostname":   {requires(where(hostname, "Exists")), volume(), true},
		"a DaemonSet selects another":      {selects(hostname, "n"), volume(), false},
		"a DaemonSet avoids another":       {requires(where(hostname, "NotIn", "n")), volume(), false},
		"a volume selects it":              {daemon, volume(where(hostname, "In", "old")), true},
		"a volume selects the node's name": {daemon, volume(where("metadata.name", "In", "old")), false},
		"a volume selects another":         {daemon, volume(where(hostname, "In", "n")), false},
	} {
		assert.Equal(t, test.needs, placement.NeedsHostname(node("old"), []corev1.PodSpec{web(test.daemonSet).Spec}, volumes{test.volume}), name)
	}
}
