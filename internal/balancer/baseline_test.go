package balancer

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func service(policy corev1.ServiceExternalTrafficPolicy) *corev1.Service {
	return &corev1.Service{Spec: corev1.ServiceSpec{
		ExternalTrafficPolicy: policy, Selector: map[string]string{"app": "web"}, Ports: []corev1.ServicePort{{NodePort: 30080}},
	}}
}

func web(hostPort int32) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "web"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{HostPort: hostPort}}}}},
	}
}

func TestWhichSetsNeedAPodOnTheNode(t *testing.T) {
	local, cluster := service("Local"), service("Cluster")
	for name, test := range map[string]struct {
		set      Set
		port     int32
		services []*corev1.Service
		pod      *corev1.Pod
		// sure holds only where a port shows the need.
		may, sure bool
	}{
		"a controller's, forwarded":      {Set{Service: cluster}, 30080, nil, web(80), false, false},
		"a controller's, local":          {Set{Service: local}, 30080, nil, web(0), true, true},
		"a group's, on a node port":      {Set{}, 30080, []*corev1.Service{cluster}, web(80), false, false},
		"a group's, on a local one":      {Set{}, 30080, []*corev1.Service{local}, web(0), true, true},
		"a group's, on a host port":      {Set{}, 80, []*corev1.Service{cluster}, web(80), true, true},
		"a group's, on another port":     {Set{}, 22, nil, web(80), false, false},
		"a group's, and no port":         {Set{}, 80, nil, &corev1.Pod{Spec: corev1.PodSpec{HostNetwork: true}}, true, false},
		"a classic one, and a host port": {Set{}, 0, nil, web(80), true, false},
		"a classic one, and none":        {Set{}, 0, []*corev1.Service{cluster}, web(0), false, false},
	} {
		require.Equal(t, test.may, test.set.mayNeed(test.pod, test.port, test.services), name)
		require.Equal(t, test.sure, test.set.needs(test.pod, test.port, test.services), name)
	}
}

func TestHowManyHealthyTargetsTheMovedPodsMustGive(t *testing.T) {
	set := Set{ID: "web", Service: service("Local")}
	baseline := Baseline{set.digest(): Was{Healthy: 2}}
	for name, test := range map[string]struct {
		states map[string]string
		podsOn []string
		short  bool
	}{
		"both are healthy":             {map[string]string{"a": healthy, "b": healthy}, []string{"a", "b"}, false},
		"one is not yet":               {map[string]string{"a": healthy, "b": "initial"}, []string{"a", "b"}, true},
		"the old node does not count":  {map[string]string{"old": healthy, "a": healthy, "b": unhealthy}, []string{"old", "a", "b"}, true},
		"the pods share a node":        {map[string]string{"a": healthy, "b": unhealthy}, []string{"a"}, false},
		"one has left the set's nodes": {map[string]string{"a": healthy}, []string{"a", "b"}, false},
		"all have":                     {map[string]string{}, []string{"a", "b"}, true},
	} {
		registration, moved := Registration{Set: set, Targets: map[string]Target{}}, map[*corev1.Node][]*corev1.Pod{}
		for id, state := range test.states {
			registration.Targets[id] = Target{State: state}
		}
		for _, id := range test.podsOn {
			moved[&corev1.Node{Spec: corev1.NodeSpec{ProviderID: "aws:///zone/" + id}}] = []*corev1.Pod{web(0)}
		}
		require.Equal(t, test.short, len(baseline.Short("old", []Registration{registration}, moved)) > 0, name)
	}
}
