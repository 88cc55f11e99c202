package rollout

import (
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
)

// These keep the open records within the 1 MiB of a ConfigMap. A record's gates are the definitions and its DaemonSets.
const (
	widestWindow   = 200
	bytesOfGates   = 300_000
	bytesOfDaemons = 1000
)

func (r *Rollout) widestWindow() int {
	text, _ := json.Marshal(r.definitions()) // it holds only text
	return max(1, min(widestWindow, bytesOfGates/(len(text)+bytesOfDaemons)))
}

// pace returns how many nodes of a pool of this size may be surged, and how many may be out of service, at once.
func (r *Rollout) pace(poolSize int) (surge, unavailable int) {
	traits := r.Method.Traits()
	unavailable, _ = intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(r.MaxUnavailable, intstr.FromInt32(0)), poolSize, false)
	switch {
	case traits.SurgesOnDemand && r.MaxSurge == nil: // any node of the window may, and none must
		surge, unavailable = max(unavailable, 1), 0
	case traits.Surges:
		surge, _ = intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(r.MaxSurge, intstr.FromInt32(1)), poolSize, true)
	}
	if surge == 0 {
		unavailable = max(unavailable, 1)
	}
	surge = min(surge, widestWindow)
	return surge, min(unavailable, widestWindow-surge)
}

func (r *Rollout) poolSizes(p *Preview) map[string]int {
	sizes := map[string]int{}
	for _, node := range p.Selected {
		sizes[r.Method.Pool(node)]++
	}
	return sizes
}

// paceOf is pace for the node's pool. Control plane nodes go one at a time, with no surge.
func (r *Rollout) paceOf(node Node, poolSizes map[string]int) (surge, unavailable int) {
	if node.stage.controlPlane {
		return 0, 1
	}
	return r.pace(poolSizes[r.Method.Pool(node)])
}

// fillWindow gives free slots to the next nodes. Nothing starts while a record of an earlier run has yet to pass.
func (s *state) fillWindow(now time.Time) {
	for s.mayStart() {
		i, surges := s.nextNode(len(s.lost))
		if i < 0 {
			return
		}
		n := s.begin(s.queue[i], s.Method, now)
		n.wanted, n.own, n.covered, n.surges, n.queued, n.turn = true, true, true, surges, s.queue[i], s.taken
		s.queue, s.taken = slices.Delete(s.queue, i, i+1), s.taken+1
	}
}

func (s *state) mayStart() bool {
	return s.failure == nil && len(s.queue) > 0 && !s.windingDown() && s.wellSinceEarlierRuns()
}

// windingDown means that the nodes in flight are the last.
func (s *state) windingDown() bool { return s.stopRequested || !s.nextOpening.IsZero() }

// putBack gives up the slot of a node that has only waited to be admitted.
func (s *state) putBack(n *renewal) {
	if n.phase = closed; n.stored {
		n.phase = resting
	}
	s.queue = slices.Insert(s.queue, 0, n.queued)
}

func (s *state) wellSinceEarlierRuns() bool {
	return !slices.ContainsFunc(s.renewals, func(n *renewal) bool { return n.phase == checking || n.active() && n.inherited })
}

// nextNode returns the place in the queue of the node that may start now, or -1, and which kind of slot it takes.
// One stage is renewed at a time, and in it up to MaxParallelGroups pools. The run's first canary goes alone; so does
// every control plane node, and the runner's.
func (s *state) nextNode(lost int) (index int, surges bool) {
	stage, active := s.queue[0].stage, where(s.renewals, (*renewal).active)
	alone := stage.controlPlane || len(s.proven) == 0
	if len(active) >= s.widest || slices.ContainsFunc(active, func(n *renewal) bool { return alone || n.stage != stage }) {
		return -1, false
	}
	pools, tried := sets.New[string](), sets.New[string]()
	for _, n := range active {
		pools.Insert(n.Pool)
	}
	for i := 0; i < len(s.queue) && s.queue[i].stage == stage; i++ {
		pool := s.Method.Pool(s.queue[i])
		if tried.Has(pool) || s.budgets[pool].closed() || !pools.Has(pool) && pools.Len() >= max(1, s.MaxParallelGroups) {
			continue
		}
		pools.Insert(pool)
		tried.Insert(pool)
		if index, surges = s.nextOfPool(i, active, lost); index >= 0 {
			return index, surges
		}
	}
	return -1, false
}

// nextOfPool is nextNode for the pool whose first node is at head. Each pool has a canary and a window of its own.
func (s *state) nextOfPool(head int, allActive []*renewal, lost int) (index int, surges bool) {
	first := s.queue[head]
	pool := s.Method.Pool(first)
	sameTurn := func(node Node) bool { return node.stage == first.stage && s.Method.Pool(node) == pool }
	active := where(allActive, func(n *renewal) bool { return n.Pool == pool })
	surge, unavailable := s.paceOf(first, s.sizes)
	free := surge + unavailable - len(active) - lost
	if free <= 0 || len(active) > 0 && (!s.proven[pool] || len(active) >= s.leftOfBudget(pool)) {
		return -1, false
	}
	surged := len(where(active, func(n *renewal) bool { return n.surges }))
	// A node that an earlier run began holds its slot while it waits for its turn.
	held := where(s.renewals, func(n *renewal) bool {
		return n.phase == resting && slices.ContainsFunc(s.queue, func(node Node) bool { return node.UID == n.UID && sameTurn(node) })
	})
	for i := head; i < len(s.queue); i++ {
		node := s.queue[i]
		begun := slices.ContainsFunc(held, func(n *renewal) bool { return n.UID == node.UID })
		standsIn := slices.ContainsFunc(slices.Concat(active, held), func(n *renewal) bool { return n.Replacement.Is(node.ref()) })
		switch {
		case !sameTurn(node), node.Name == s.runnerNode && (i > 0 || len(allActive) > 0):
			return -1, false
		case !standsIn && (begun || len(held) < free):
			return i, surged < surge || len(active)-surged >= unavailable
		}
	}
	return -1, false
}

// begin has a node admitted. It takes over the node's record, unless that is a surge which only another method can finish.
func (s *state) begin(node Node, method Method, now time.Time) *renewal {
	ref := node.ref()
	i := slices.IndexFunc(s.renewals, func(n *renewal) bool {
		return n.Is(ref) && n.phase != closed && (n.seen.State == Detached) == (node.Machine.Detached && method.Traits().Surges)
	})
	if i < 0 {
		i = len(s.renewals)
		s.renewals = append(s.renewals, &renewal{Record: Record{Format: format, ID: newID(ref, strconv.FormatInt(now.UnixNano(), 10))}})
	}
	s.reopen(s.renewals[i], node, method)
	return s.renewals[i]
}

func (s *state) reopen(n *renewal, node Node, method Method) {
	name := method.Traits().Name
	if n.Method != name {
		if n.stored {
			s.unreleased = append(s.unreleased, &renewal{Record: n.Record, method: n.method})
		}
		n.Replacement, n.Data = Ref{}, nil
	}
	n.Ref, n.Method, n.Pool, n.Zone, n.phase, n.since = node.ref(), name, method.Pool(node), node.zone(), admitting, time.Time{}
	n.templateLabels, n.stage = node.templateLabels, node.stage
	n.use(method)
	s.adopt(n)
	s.changed = true
}
