package kube

import (
	"k8s.io/apimachinery/pkg/util/intstr"
)

// IsZero reports a count or a percentage that is unset or allows nothing.
func IsZero(amount *intstr.IntOrString) bool {
	scaled, _ := intstr.GetScaledValueFromIntOrPercent(amount, 100, true)
	return scaled == 0
}
