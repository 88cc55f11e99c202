package simulated

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/histories"
)

const needsUpdate = "kops.k8s.io/needs-update"

// hasMarks passes over the annotations that are meant to stay.
func hasMarks(annotations map[string]string) bool {
	lasting := []string{needsUpdate, hashAnnotation, "karpenter.sh/nodepool-hash-version", "kubecycle.io/renewed-at", "kubecycle.io/in-place-run"}
	return slices.ContainsFunc(slices.Collect(maps.Keys(annotations)), func(key string) bool { return !slices.Contains(lasting, key) })
}

func (w *world) Snapshot() histories.Snapshot {
	snapshot := histories.Snapshot{
		Ready:    min(w.ready(), histories.Replicas),
		Released: len(w.podsWhere(func(p *pod) bool { return p.active() && p.released() })),
		Records:  slices.Sorted(maps.Keys(w.records())),
	}
	for _, m := range w.where(func(m *machine) bool { return !m.terminating() }) {
		seen := histories.Machine{
			ID: m.id, Group: m.group.name, Image: m.image, Drifted: !m.group.sameData(m.version, len(m.group.images)), Detached: m.detached, Down: m.down,
			WorkloadPods: len(w.podsOn(m)),
			Daemons:      map[string]histories.DaemonImage{histories.CNI: m.daemons[histories.CNI].image, histories.Agent: m.daemons[histories.Agent].image},
		}
		if node := m.node; node != nil {
			seen.Node, seen.Cordoned = node.Name, node.Spec.Unschedulable
			_, seen.NeedsUpdate = node.Annotations[needsUpdate]
			seen.Marked = len(node.Spec.Taints) > 0 || node.Labels[corev1.LabelHostname] == "" || node.Labels[corev1.LabelNodeExcludeBalancers] != "" ||
				hasMarks(node.Annotations) || slices.ContainsFunc(slices.Collect(maps.Values(w.commandPods)), m.runs)
		}
		seen.Installed, seen.Marked = m.run != nil, seen.Marked || m.claim != nil && hasMarks(m.claim.Annotations)
		snapshot.Machines = append(snapshot.Machines, seen)
	}
	return snapshot
}

func (w *world) SetNodeImage(image histories.NodeImage) {
	w.groups[0].images = append(w.groups[0].images, image)
}

func (w *world) RevertNodeImage() {
	workers := w.groups[0]
	workers.images = append(workers.images, workers.images[0])
	workers.likeFirst = append(workers.likeFirst, len(workers.images))
}

func (g *group) sameData(a, b int) bool {
	isLikeFirst := func(version int) bool { return version == 1 || slices.Contains(g.likeFirst, version) }
	return a == b || isLikeFirst(a) && isLikeFirst(b)
}

func (w *world) SpoilRenewed() { w.spoiled = true }

func (w *world) runsPods(m *machine) bool {
	renewed := m.image != histories.OldKubelet || m.daemons[histories.CNI].image.Version > 0 || m.daemons[histories.Agent].image.Version > 0
	return m.isReady() && m.image != histories.RunsNoPods && (!w.spoiled || !renewed || m.group != w.groups[0])
}

func (w *world) SetWorkloadBroken(broken bool) {
	w.workloadBroken, w.spoiled = broken, w.spoiled && broken
	for _, p := range w.pods {
		p.doomed = p.doomed && broken
	}
}

const doNotDisrupt = "karpenter.sh/do-not-disrupt"

func (w *world) SetDoNotDisrupt(m histories.Machine, on bool) {
	w.edit(w.byID(m.ID), func(node *corev1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, doNotDisrupt, "true")
		if !on {
			delete(node.Annotations, doNotDisrupt)
		}
	})
}

func (w *world) SetDown(m histories.Machine, down bool) {
	machine := w.byID(m.ID)
	machine.down = down
	w.edit(machine, machine.report)
}

func (w *world) SetTerminationProtection(m histories.Machine, on bool) { w.byID(m.ID).protected = on }

func (w *world) Terminate(m histories.Machine, scaleIn bool) {
	w.terminate(w.byID(m.ID), map[bool]int{true: -1}[scaleIn && !m.Detached])
}

func (w *world) DeleteWorkers() {
	w.groups[0].desired = 0
	for _, m := range w.where(func(m *machine) bool { return m.group == w.groups[0] && !m.terminating() }) {
		w.terminate(m, 0)
	}
}

func (w *world) Methods() []string { return w.methods }

func (w *world) RemoveBudget() { w.store.Remove(w.budget()) }
