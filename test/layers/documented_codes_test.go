package layers_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// What kubecycle_rollout_preview reports comes from these packages and files.
var previewed = regexp.MustCompile(`^internal/((check|cni|drain|forecast|gate|health|method|rollout)/|` +
	`clients/clients|daemonset/(family|pods)|kube/lease_annotations|wait/code)`)

// Their other codes show only in errors, and in the progress of a run.
var neverInAPreview = strings.Fields(`
	check_cannot_run check_running claim_terminating cluster_no_endpoint command_failed command_not_delivered command_running
	command_unconfirmed container_crashed controller_behind daemon_pod_not_ready daemonset_is_variant daemonset_not_ready
	daemonset_regressed eviction_refused failed_replacement_removed gate_failed gate_unknown group_below_desired instance_elsewhere
	instance_left_group instance_still_running job_failed launch_cancelled launch_failed
	machine_pending method_unreachable node_held_by_finalizer node_lost
	node_not_ready node_not_rebooted node_pool_budget_spent node_pool_not_ready node_starting node_still_out_of_date node_terminating
	pod_keeps_returning pod_network_failed pod_not_reported pod_terminating provider_not_configured provider_unknown replacement_cordoned
	replacement_missing replacement_not_in_service replacement_not_joined replacement_out_of_date replacement_pod_starting
	replicaset_scaling_down roll_under_way soaking startup_taint static_eks_token volume_attached workload_not_recovered
	control_plane_not_back kubelet_too_new last_ready_pod node_has_problem placeholder_refused pod_stays replacement_pod_not_available
	replacement_pod_queued successor_refused too_many_timeouts workload_displaced workload_unsteady
	launch_under_way pod_still_gets_requests surge_lost target_not_healthy zones_uneven
	check_left_out instance_detached interrupted node_marked pod_released timed_out`)

// The guide is the promise: a code that is renamed, or is new, no longer agrees with it.
func TestTheCodesOfThePreviewAreThoseOfTheGuide(t *testing.T) {
	guide, err := os.ReadFile(filepath.Join(internalPath, "..", "templates", "guides", "codes.md.tmpl"))
	if err != nil {
		t.Fatal(err)
	}
	var documented, found []string
	for _, cell := range regexp.MustCompile("(?m)^\\| (`[^|]+`) \\|").FindAllStringSubmatch(string(guide), -1) {
		documented = append(documented, strings.Split(strings.ReplaceAll(cell[1], "`", ""), ", ")...)
	}
	for _, file := range sources(t) {
		if !previewed.MatchString(file.name) {
			continue
		}
		for _, code := range codesIn(t, filepath.Join(internalPath, "..", file.name)) {
			if found = append(found, code); slices.Contains(documented, code) == slices.Contains(neverInAPreview, code) {
				t.Errorf("%s: put %s either into the guide or into neverInAPreview", file.name, code)
			}
		}
	}
	for _, code := range slices.Concat(documented, neverInAPreview) {
		if !slices.Contains(found, code) {
			t.Errorf("nothing has the code %s any more; one that is in the guide must stay", code)
		}
	}
}

// codesIn finds the texts that are given as a code: to a field, a variable, a constant, or a function that makes a problem.
func codesIn(t *testing.T, name string) (codes []string) {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	takesCode := regexp.MustCompile(`^([Cc]ode|problem|podProblem|refuse|notice)$`)
	note := func(target ast.Expr, values []ast.Expr) {
		if len(values) > 0 && takesCode.MatchString(typeName(target)) {
			if text, ok := values[0].(*ast.BasicLit); ok && snakeCase.MatchString(text.Value) {
				codes = append(codes, strings.Trim(text.Value, `"`))
			}
		}
	}
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.KeyValueExpr:
			note(node.Key, []ast.Expr{node.Value})
		case *ast.AssignStmt:
			note(node.Lhs[0], node.Rhs)
		case *ast.ValueSpec:
			note(node.Type, node.Values)
		case *ast.CallExpr:
			note(node.Fun, node.Args)
		}
		return true
	})
	return codes
}
