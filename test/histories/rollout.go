package histories

// The methods.
const (
	AutoScaling = "auto_scaling"
	RestartPods = "restart_pods"
	External    = "external"
	Karpenter   = "karpenter"
	// InPlace runs a command that installs the image which Workers would launch. NeverJoins makes the command fail.
	InPlace  = "in_place"
	Annotate = "annotate"
)

// Rollout is one kubecycle_node_rollout block.
type Rollout struct {
	Name, Method string
	// The criteria. Kubelet is the oldest version to accept.
	TemplateDrift      bool
	Kubelet, DaemonSet string
	// Group and Node each narrow the selection.
	Group, Node string

	MaxSurge, MaxUnavailable, MaxNodes int
	Soak, Paused, StartFirst           bool
}

// NewKubeletVersion is what NewKubelet runs at least, and OldKubeletVersion what every image does.
const (
	NewKubeletVersion = "1.33"
	OldKubeletVersion = "1.32"
)

// OnlyOldKubelet is the Kubelet of a rollout that has been reverted.
const OnlyOldKubelet = "1.32, < 1.33"

// WaitFor lists the DaemonSets that a new machine needs. Restarting one DaemonSet's pods cannot harm the other's.
func (r Rollout) WaitFor() []string {
	if r.Method == RestartPods {
		return nil
	}
	return []string{CNI, Agent}
}

func (r Rollout) window() int { return r.MaxSurge + r.MaxUnavailable }

func (r Rollout) wants(m Machine, daemons map[string]DaemonImage) bool {
	selected := m.Node != "" && (r.Group == "" || r.Group == m.Group) && (r.Node == "" || r.Node == m.Node)
	outdated := r.TemplateDrift && m.Drifted || r.Kubelet == NewKubeletVersion && m.Image == OldKubelet ||
		r.Kubelet == OnlyOldKubelet && m.Image != OldKubelet && m.Group == Workers ||
		r.DaemonSet != "" && m.Daemons[r.DaemonSet] != daemons[r.DaemonSet]
	switch r.Method {
	case Annotate:
		return selected && outdated && !m.NeedsUpdate
	case RestartPods, InPlace:
		return selected && outdated
	}
	return selected && (outdated || m.NeedsUpdate)
}

// choice reads a step's number as a series of choices.
type choice int

func choose[T any](c *choice, options ...T) T {
	chosen := options[int(*c)%len(options)]
	*c /= choice(len(options))
	return chosen
}

func newRollout(name string, c choice, methods []string) Rollout {
	r := Rollout{Name: name, Group: Workers}
	r.editMethod(&c, methods)
	r.editCriteria(&c)
	r.editPace(&c)
	r.StartFirst = choose(&c, true, false)
	return r.valid()
}

// edit changes one argument, or one set of them that only make sense together.
func (r Rollout) edit(c choice, methods []string, nodes []Machine) Rollout {
	choose(&c,
		func() { r.editMethod(&c, methods) },
		func() { r.editCriteria(&c) },
		func() { r.editPace(&c) },
		func() { r.Group, r.Node = choose(&c, "", Workers), choose(&c, "", choose(&c, nodes...).Node) },
		func() { r.MaxNodes = choose(&c, 0, 1, 2) },
		func() { r.Soak = !r.Soak },
		func() { r.StartFirst = !r.StartFirst },
	)()
	return r.valid()
}

func (r *Rollout) editMethod(c *choice, methods []string) {
	r.Method = choose(c, append(methods[:1:1], methods...)...)
}

func (r *Rollout) editCriteria(c *choice) {
	r.TemplateDrift, r.Kubelet, r.DaemonSet = false, "", ""
	choose(c,
		func() { r.TemplateDrift = true },
		func() { r.Kubelet = NewKubeletVersion },
		func() { r.TemplateDrift, r.Kubelet = true, OldKubeletVersion },
		func() { r.DaemonSet = CNI },
		func() { r.DaemonSet = Agent },
	)()
}

func (r *Rollout) editPace(c *choice) {
	r.MaxSurge, r.MaxUnavailable = choose(c, 1, 0, 2), choose(c, 0, 1, 3)
}

// valid makes the other arguments fit the method, as an operator or terraform validate would.
func (r Rollout) valid() Rollout {
	if r.Method != AutoScaling && r.Method != Karpenter {
		r.MaxSurge = 0
	}
	if r.Method == InPlace {
		r.Group = Workers
	}
	if r.TemplateDrift && (r.Method == InPlace || r.Method == Karpenter) {
		r.TemplateDrift, r.Kubelet = false, NewKubeletVersion
	}
	if r.Method == External { // its replacements must match the selector
		r.Node = ""
	}
	if r.window() == 0 {
		r.MaxUnavailable = 1
	}
	if r.Method == RestartPods {
		r.TemplateDrift, r.Kubelet = false, ""
		if r.DaemonSet == "" {
			r.DaemonSet = CNI
		}
	}
	return r
}
