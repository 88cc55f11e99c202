//go:build cluster

package scheduler_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
)

// tally counts verdicts against what the scheduler did.
type tally struct {
	clusters, judged, full int
	outcomes               map[placement.Outcome]int

	// Which of several contested pods is left over is the scheduler's choice, so those of one drain count as one set.
	falseSingles, falseSets                   int
	contestedSets, contested, contestedPlaced int

	unplaced, misses          int
	byOrder, unplacedForOrder int
	unplacedUnknown           map[string]int
	pending, pendingButMoves  int
}

func newTally() *tally {
	return &tally{outcomes: map[placement.Outcome]int{}, unplacedUnknown: map[string]int{}}
}

func one(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// add returns the trial's own false strandings and misses.
func (s *tally) add(tr *trial, verdicts []placement.Verdict) (falseStrandings, misses int) {
	before := *s
	s.clusters, s.judged, s.full = s.clusters+1, s.judged+len(verdicts), s.full+int(tr.Full)
	for _, verdict := range verdicts {
		s.outcomes[verdict.Outcome]++
		if tr.During[verdict.Pod.Name] == "" {
			s.pending++
			s.pendingButMoves += one(verdict.Outcome == placement.Moves)
		}
		placed := tr.InTheEnd[verdict.Pod.Name] != ""
		byOrder := strings.Contains(verdict.Reason, "so little room")
		s.unplaced, s.byOrder = s.unplaced+one(!placed), s.byOrder+one(byOrder)
		switch {
		case verdict.Outcome == placement.Stranded && verdict.Contested:
			s.contested++
			s.contestedPlaced += one(placed)
		case verdict.Outcome == placement.Stranded:
			s.falseSingles += one(placed)
		case placed:
		case verdict.Outcome == placement.Unknown:
			s.unplacedUnknown[verdict.Reason]++
			s.unplacedForOrder += one(byOrder)
		default:
			s.misses++
		}
	}
	if contested := s.contested - before.contested; contested > 0 {
		s.contestedSets++
		s.falseSets += one(s.contestedPlaced-before.contestedPlaced == contested)
	}
	return s.falseSingles + s.falseSets - before.falseSingles - before.falseSets, s.misses - before.misses
}

// allowedMisses is 1 in 100. A smaller sample than 500 clusters gets three standard deviations, and one pod, on top.
func (s *tally) allowedMisses() int {
	expected := float64(s.unplaced) / 100
	if s.clusters >= 500 {
		return int(expected)
	}
	return int(expected+3*math.Sqrt(expected)) + 1
}

func rate(part, whole int) string {
	return fmt.Sprintf("%d of %d (%.2f%%)", part, whole, 100*float64(part)/float64(max(1, whole)))
}

func (s *tally) String() string {
	lines := []string{
		fmt.Sprintf("%d clusters, %d%% full on average", s.clusters, s.full/max(1, s.clusters)),
		fmt.Sprintf("pods judged: %d (moves %d, waits %d, stranded %d, unknown %d)", s.judged,
			s.outcomes[placement.Moves], s.outcomes[placement.Waits], s.outcomes[placement.Stranded], s.outcomes[placement.Unknown]),
		fmt.Sprintf("false strandings: %d (%d of %d uncontested pods, %d of %d contested sets)", s.falseSingles+s.falseSets,
			s.falseSingles, s.outcomes[placement.Stranded]-s.contested, s.falseSets, s.contestedSets),
		"  single contested pods that were placed: " + rate(s.contestedPlaced, s.contested),
		"misses, of the pods never placed: " + rate(s.misses, s.unplaced),
	}
	for _, reason := range slices.Sorted(maps.Keys(s.unplacedUnknown)) {
		lines = append(lines, fmt.Sprintf("  never placed and called unknown: %d, since %s", s.unplacedUnknown[reason], reason))
	}
	return strings.Join(append(lines,
		`  misses with the "so little room" unknowns: `+rate(s.misses+s.unplacedForOrder, s.unplaced),
		`  "so little room" unknowns that were placed: `+rate(s.byOrder-s.unplacedForOrder, s.byOrder),
		"called moves, of the pods Pending during the drain: "+rate(s.pendingButMoves, s.pending)), "\n")
}

// describe prints the whole cluster, since the scheduler breaks ties at random and a seed may not give the same layout twice.
func describe(tr *trial, verdicts []placement.Verdict) string {
	lines := []string{fmt.Sprintf("-seed %d -clusters 1: %+v, evicted %v, lingering %v, with a fresh claim %v",
		tr.Seed, tr.Departures, tr.Evicted, tr.Lingering, tr.WithFreshClaim)}
	for _, v := range verdicts {
		lines = append(lines, fmt.Sprintf("%s: on %q during the drain and %q in the end; called %s (contested: %t) %s",
			v.Pod.Name, tr.During[v.Pod.Name], tr.InTheEnd[v.Pod.Name], v.Outcome, v.Contested, v.Reason))
	}
	for _, node := range tr.Nodes {
		lines = append(lines, fmt.Sprint(node.Name, " ", compact(node.Labels, node.Spec, node.Status.Allocatable)))
		for _, name := range slices.Sorted(maps.Keys(tr.Pods)) {
			if pod := tr.Pods[name]; pod.Spec.NodeName == node.Name {
				lines = append(lines, fmt.Sprintf("  %s/%s %s", pod.Namespace, name, compact(pod.Labels, constraintsOf(pod.Spec))))
			}
		}
	}
	return strings.Join(lines, "\n")
}

func constraintsOf(spec corev1.PodSpec) corev1.PodSpec {
	brief := func(containers []corev1.Container) (kept []corev1.Container) {
		for _, each := range containers {
			kept = append(kept, corev1.Container{Name: each.Name, Resources: each.Resources, Ports: each.Ports})
		}
		return kept
	}
	return corev1.PodSpec{
		Containers: brief(spec.Containers), InitContainers: brief(spec.InitContainers), Overhead: spec.Overhead, Volumes: spec.Volumes,
		NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, TopologySpreadConstraints: spec.TopologySpreadConstraints,
		PriorityClassName: spec.PriorityClassName,
		Tolerations:       slices.DeleteFunc(slices.Clone(spec.Tolerations), func(each corev1.Toleration) bool { return each.Key != poolKey }),
	}
}

func compact(values ...any) string {
	text, _ := json.Marshal(values)
	return strings.ReplaceAll(string(text), `"`, "")
}
