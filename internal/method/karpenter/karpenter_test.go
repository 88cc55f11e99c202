package karpenter

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/schedule"
)

func parsed[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, yaml.Unmarshal([]byte(text), &value))
	return value
}

func TestBudgetAt(t *testing.T) {
	friday := time.Date(2026, time.December, 4, 10, 0, 0, 0, time.UTC)
	for budgets, want := range map[string]struct {
		nodes        int
		closedFor    time.Duration
		standingZero bool
	}{
		`[]`:                                 {},
		`[{nodes: "10%"}]`:                   {nodes: 3},
		`[{nodes: "50%"}, {nodes: "4"}]`:     {nodes: 4},
		`[{nodes: "0", reasons: [Drifted]}]`: {standingZero: true},
		`[{nodes: "0", reasons: [Empty]}]`:   {},
		`[{nodes: "0", reasons: [Drifted]}, {nodes: "0", reasons: [Drifted], schedule: "0 9 * * *", duration: 2h}]`: {closedFor: time.Hour, standingZero: true},
		`[{nodes: "0%"}, {nodes: "2"}]`:                                                                              {nodes: 2, standingZero: true},
		`[{nodes: "1", schedule: "0 9 * * mon-fri", duration: 8h}, {nodes: "5"}]`:                                    {nodes: 1},
		`[{nodes: "1", schedule: "0 9 * * sat", duration: 8h}, {nodes: "5"}]`:                                        {nodes: 5},
		`[{nodes: "0", schedule: "0 9 * * mon-fri", duration: 8h}]`:                                                  {closedFor: 7 * time.Hour},
		`[{nodes: "0", schedule: "0 9 * * *", duration: 1h}]`:                                                        {},
		`[{nodes: "0", schedule: "0 10 * * *", duration: 1h}]`:                                                       {closedFor: time.Hour},
		`[{nodes: "0", schedule: "0 9 * * *", duration: 8h}, {nodes: "0", schedule: "0 17 * * fri", duration: 64h}]`: {closedFor: 79 * time.Hour},
		`[{nodes: "0", schedule: "@daily", duration: 24h}]`:                                                          {standingZero: true},
	} {
		budget, standingZero, err := budgetAt(parsed[[]Budget](t, budgets), 21, friday.In(time.FixedZone("the runner's", -5*3600)))
		require.NoError(t, err)
		expected := schedule.Budget{Nodes: want.nodes}
		if want.closedFor > 0 {
			expected.ClosedUntil = friday.Add(want.closedFor)
		}
		require.Equal(t, expected, budget, budgets)
		require.Equal(t, want.standingZero, standingZero, budgets)
	}
	_, _, err := budgetAt(parsed[[]Budget](t, `[{nodes: "0", schedule: "a b c d e", duration: 1h}]`), 1, friday)
	require.Error(t, err)
}

func TestLimits(t *testing.T) {
	claims := parsed[[]NodeClaim](t, `
- status: {capacity: {cpu: 4, memory: 16Gi}}
- spec: {resources: {requests: {cpu: 3}}}
- {metadata: {deletionTimestamp: "2026-12-01T00:00:00Z"}, status: {capacity: {cpu: 64}}}`)
	size := parsed[corev1.ResourceList](t, `{cpu: 4, memory: 16Gi}`)
	for limits, want := range map[string]corev1.ResourceName{
		`{cpu: 11, memory: 32Gi, nodes: 3, example.com/gpu: 0}`: "", `{cpu: 10}`: "cpu", `{memory: 31Gi}`: "memory", `{nodes: 2}`: "nodes",
	} {
		require.Equal(t, want, shortOf(leftOf(parsed[corev1.ResourceList](t, limits), claims), size), limits)
	}
}

func TestAStaticPoolCannotSurge(t *testing.T) {
	_, obstacles, err := Method{}.roomIn(t.Context(), "fixed", parsed[*NodePool](t, `spec: {replicas: 3}`), nil)
	require.NoError(t, err)
	require.ErrorContains(t, obstacles, "NodePool fixed is static")
}

func TestAClaimHasTheTemplateAndWhatThePodsRequire(t *testing.T) {
	from := origin{
		pool: parsed[*NodePool](t, `
metadata: {name: default, uid: pool, annotations: {karpenter.sh/nodepool-hash: new, karpenter.sh/nodepool-hash-version: v3}}
spec:
  template:
    metadata: {labels: {team: shop}, annotations: {note: kept}}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: al2023}
      expireAfter: 720h
      ofALaterRelease: kept
      requirements:
      - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
      - {key: tier, operator: In, values: [a, b], minValues: 1}`),
		left: parsed[corev1.ResourceList](t, `{cpu: 8, memory: 32Gi}`),
		node: parsed[*corev1.Node](t, `metadata: {labels: {topology.kubernetes.io/zone: z1, kubernetes.io/arch: amd64, karpenter.sh/capacity-type: spot,
  tier: b, by-hand: "yes", kubernetes.io/hostname: old}}`),
		claim: parsed[*NodeClaim](t, `
spec: {expireAfter: 1h, taints: [{key: old}], resources: {requests: {cpu: 1, memory: 9Gi}},
  requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [m4.large, m5.large]}]}
status: {allocatable: {nvidia.com/gpu: 1}}`),
		pods: parsed[[]*corev1.Pod](t, `
- spec:
    containers: [{resources: {requests: {cpu: 2, memory: 1Gi, nvidia.com/gpu: 1, example.com/fuse: 1}}}]
    nodeSelector: {tier: b, by-hand: "yes"}
    volumes: [{persistentVolumeClaim: {claimName: data}}]
    topologySpreadConstraints:
    - {topologyKey: karpenter.sh/capacity-type, whenUnsatisfiable: DoNotSchedule}
    - {topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule}
    affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
      {matchExpressions: [{key: tier, operator: In, values: [a]}]}, {matchExpressions: [{key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}]}]}}}
- metadata: {ownerReferences: [{kind: DaemonSet, controller: true}]}
  spec: {containers: [{resources: {requests: {cpu: 100m}}}], nodeSelector: {kubernetes.io/arch: amd64}}
- {spec: {containers: [{resources: {requests: {cpu: 50}}}]}, status: {phase: Succeeded}}`),
	}
	claim, err := from.newClaim("default-1")
	require.NoError(t, err)
	text, err := json.Marshal(claim)
	require.NoError(t, err)
	require.YAMLEq(t, `
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: default-1
  labels: {team: shop, tier: b, karpenter.sh/nodepool: default, karpenter.k8s.aws/ec2nodeclass: al2023}
  annotations: {note: kept, karpenter.sh/nodepool-hash: new, karpenter.sh/nodepool-hash-version: v3,
    karpenter.sh/do-not-disrupt: "true", kubecycle.io/rollout-marks: do-not-disrupt}
  ownerReferences: [{apiVersion: karpenter.sh/v1, kind: NodePool, name: default, uid: pool, blockOwnerDeletion: true}]
spec:
  nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: al2023}
  expireAfter: 720h
  ofALaterRelease: kept
  resources: {requests: {cpu: 2100m, memory: 9Gi, pods: "2", nvidia.com/gpu: "1"}}
  requirements:
  - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
  - {key: tier, operator: In, values: [b], minValues: 1}
  - {key: node.kubernetes.io/instance-type, operator: In, values: [m4.large, m5.large]}
  - {key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}
  - {key: topology.kubernetes.io/zone, operator: In, values: [z1]}
  - {key: karpenter.k8s.aws/instance-cpu, operator: Lt, values: ["9"]}
  - {key: karpenter.k8s.aws/instance-memory, operator: Lt, values: ["32769"]}
  - {key: karpenter.k8s.aws/ec2nodeclass, operator: In, values: [al2023]}
  - {key: karpenter.sh/nodepool, operator: In, values: [default]}
  - {key: team, operator: In, values: [shop]}
`, string(text))
}

func TestAClaimListsNoInstanceTypeThatItsPoolHasGivenUp(t *testing.T) {
	from := origin{
		pool: parsed[*NodePool](t, `spec: {template: {spec: {requirements: [{key: kubernetes.io/arch, operator: In, values: [arm64]}]}}}`),
		claim: parsed[*NodeClaim](t, `
metadata: {labels: {kubernetes.io/arch: amd64}}
spec: {requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}]}`),
	}
	require.Empty(t, from.instanceTypes())
}

func TestTheValueOfALabelOfTheUsersOwn(t *testing.T) {
	for text, want := range map[string]string{
		`[{key: tier, operator: In, values: [a, old]}]`:                                          "old",
		`[{key: tier, operator: In, values: [a, b]}, {key: tier, operator: NotIn, values: [a]}]`: "b",
		`[{key: tier, operator: Exists}]`:                                                        "old",
		`[{key: tier, operator: Gt, values: ["4"]}]`:                                             "5",
		`[{key: tier, operator: Gte, values: ["4"]}, {key: tier, operator: Lte, values: ["4"]}]`: "4",
		`[{key: tier, operator: Lt, values: ["4"]}]`:                                             "0",
		`[{key: tier, operator: DoesNotExist}]`:                                                  "",
	} {
		value, _ := parsed[requirements](t, text).pick("tier", "old")
		require.Equal(t, want, value, text)
	}
}
