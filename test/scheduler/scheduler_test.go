//go:build cluster

// Package scheduler_test compares placement's verdicts with what the real kube-scheduler does, on generated clusters.
package scheduler_test

import (
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/placement"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

var (
	clusters  = flag.Int("clusters", 10, "how many clusters to generate")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first cluster; each further one takes the next")
)

func TestPlacementAgreesWithTheScheduler(t *testing.T) {
	labtest.Isolate()
	o, total := newOracle(t), newTally()
	var missed []string
	for i := range uint64(*clusters) {
		tr := o.play(*firstSeed + i)
		verdicts := judge(tr, o.volumes, o.namespaces)
		falseStrandings, misses := total.add(tr, verdicts)
		if falseStrandings > 0 {
			t.Errorf("the scheduler placed what was called stranded\n%s", describe(tr, verdicts))
		}
		if misses > 0 {
			missed = append(missed, describe(tr, verdicts))
		}
	}
	t.Log(total)
	if !assert.LessOrEqual(t, total.misses, total.allowedMisses(), "too many pods that the scheduler could not place were let go") {
		for _, description := range missed {
			t.Log(description)
		}
	}
}

// play draws clusters from the seed until the scheduler fills one as far as a real one, and drains that.
func (o *oracle) play(seed uint64) *trial {
	for d := (dice{rand.New(rand.NewPCG(seed, 0))}); ; {
		b := d.blueprint()
		if tr := (&trial{Seed: seed, Full: o.layOut(b)}); tr.Full >= 50 && tr.Full <= 95 {
			o.plan(d, b, tr)
			o.drain(b, tr)
			return tr
		}
	}
}

// judge asks placement, with what was known before the drain. Pods of negative priority block nothing and get no verdict.
func judge(tr *trial, volumes []*corev1.PersistentVolume, namespaces map[string]labels.Set) []placement.Verdict {
	drain := placement.Drain{
		Lingering: sets.New[*placement.Pod](), WithoutHostname: sets.New[string](), FreshClaims: sets.New[types.NamespacedName](),
	}
	for _, each := range tr.Departures {
		departure := placement.Departure{Node: each.Node, Fate: each.Fate}
		if each.LosesLateLabel {
			departure.TemplateLabels = sets.New(poolKey, rackKey)
		}
		if each.WithoutHostname {
			drain.WithoutHostname.Insert(each.Node)
		}
		drain.Departures = append(drain.Departures, departure)
	}
	// The order of the names keeps from placement the order in which the scheduler got the pods.
	var pods []*placement.Pod
	for _, name := range slices.Sorted(maps.Keys(tr.Pods)) {
		pod := placement.PodOf(tr.Pods[name])
		pod.Name, pods = name, append(pods, pod)
		if slices.Contains(tr.Evicted, name) && pod.Priority >= 0 {
			drain.Pods = append(drain.Pods, pod)
		}
		if slices.Contains(tr.Lingering, name) {
			drain.Lingering.Insert(pod)
		}
		if slices.Contains(tr.WithFreshClaim, name) {
			drain.FreshClaims.Insert(claimOf(tr.Pods[name]))
		}
	}
	return placement.NewCluster(tr.Nodes, pods, volumes, namespaces).Judge(drain)
}
