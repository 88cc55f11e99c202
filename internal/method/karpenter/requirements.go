package karpenter

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// The operators that Karpenter has beside those of Kubernetes.
const (
	atLeast corev1.NodeSelectorOperator = "Gte"
	atMost  corev1.NodeSelectorOperator = "Lte"
)

// aliases are the labels that Karpenter takes for others.
var aliases = map[string]string{
	corev1.LabelFailureDomainBetaZone:   corev1.LabelTopologyZone,
	corev1.LabelFailureDomainBetaRegion: corev1.LabelTopologyRegion,
	corev1.LabelInstanceType:            corev1.LabelInstanceTypeStable,
	"beta.kubernetes.io/arch":           corev1.LabelArchStable,
	"beta.kubernetes.io/os":             corev1.LabelOSStable,
	"topology.ebs.csi.aws.com/zone":     corev1.LabelTopologyZone,
}

type requirement struct {
	corev1.NodeSelectorRequirement `json:",inline"`

	MinValues *int `json:"minValues,omitempty"`
}

func in(key string, values ...string) requirement {
	return requirement{NodeSelectorRequirement: corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}}
}

func (r requirement) label() string { return cmp.Or(aliases[r.Key], r.Key) }

func (r requirement) allows(labels map[string]string) bool {
	value, has := labels[r.label()]
	switch r.Operator {
	case corev1.NodeSelectorOpIn:
		return has && slices.Contains(r.Values, value)
	case corev1.NodeSelectorOpNotIn:
		return !has || !slices.Contains(r.Values, value)
	case corev1.NodeSelectorOpExists:
		return has
	case corev1.NodeSelectorOpDoesNotExist:
		return !has
	}
	number, err := strconv.Atoi(value)
	bound := r.bound()
	holds := map[corev1.NodeSelectorOperator]bool{
		corev1.NodeSelectorOpGt: number > bound, corev1.NodeSelectorOpLt: number < bound, atLeast: number >= bound, atMost: number <= bound,
	}
	return err == nil && holds[r.Operator]
}

// bound is zero for a requirement that compares no numbers.
func (r requirement) bound() (number int) {
	if len(r.Values) > 0 {
		number, _ = strconv.Atoi(r.Values[0])
	}
	return number
}

// requirements must all be met.
type requirements []requirement

// unmet returns those that the labels do not meet.
func (all requirements) unmet(labels map[string]string) requirements {
	return slices.DeleteFunc(slices.Clone(all), func(r requirement) bool { return r.allows(labels) })
}

func (all requirements) on(label string) requirements {
	return slices.DeleteFunc(slices.Clone(all), func(r requirement) bool { return r.label() != label })
}

func (all requirements) allow(label, value string) bool {
	return len(all.on(label).unmet(map[string]string{label: value})) == 0
}

// listed returns the values of a label that meet them all. It is empty if none of them lists values.
func (all requirements) listed(label string) []string {
	own := all.on(label)
	i := slices.IndexFunc(own, func(r requirement) bool { return r.Operator == corev1.NodeSelectorOpIn })
	if i < 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(own[i].Values), func(value string) bool { return !own.allow(label, value) })
}

// pick returns a value of a label that meets them all, and the preferred one if that does.
func (all requirements) pick(label, preferred string) (string, bool) {
	candidates := all.listed(label)
	if preferred != "" {
		candidates = slices.Insert(candidates, 0, preferred)
	}
	for _, r := range all.on(label) { // Karpenter takes a number where no value is listed
		candidates = append(candidates, strconv.Itoa(r.bound()), strconv.Itoa(r.bound()+1), "0")
	}
	i := slices.IndexFunc(candidates, func(value string) bool { return all.allow(label, value) })
	if i < 0 {
		return "", false
	}
	return candidates[i], true
}

// merged has one requirement for each label whose values are listed, as Karpenter's own claims do. Those that contradict each other stay
// as they are, for Karpenter to refuse.
func (all requirements) merged() (merged requirements) {
	for _, r := range all {
		if len(merged.on(r.label())) > 0 {
			continue
		}
		own := all.on(r.label())
		if values := all.listed(r.label()); len(values) > 0 {
			one := in(r.label(), values...)
			for _, each := range own {
				one.MinValues = cmp.Or(one.MinValues, each.MinValues)
			}
			own = requirements{one}
		}
		merged = append(merged, own...)
	}
	return merged
}
