package vpccni

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Mode is what becomes of the CNI.
type Mode string

// The modes.
const (
	Delete  Mode = "delete"
	Park    Mode = "park"
	Restore Mode = "restore"
)

// DefaultReplacementTimeout is how long the replacement gets to become Ready.
const DefaultReplacementTimeout = 5 * time.Minute

const (
	parked      = Stopper("kubecycle.io/parked")
	recordsName = "kubecycle-vpc-cni"
	recordKey   = "removal"
)

// IsParked reports a DaemonSet that Park has stopped.
func IsParked(set *appsv1.DaemonSet) bool { return parked.Holds(set) }

// Removal takes the CNI out of a cluster that goes on running.
type Removal struct {
	Kube *kube.Client
	// Addon is nil when the EKS cluster is not known; no add-on is then looked up.
	Addon *Addon
	Mode  Mode
	// An object with any of the KeepLabels is the user's.
	KeepLabels                               map[string]string
	DeleteAddon, DeleteConfigMap, DeleteCRDs bool
	// Replacement is optional.
	Replacement          types.NamespacedName
	ReplacementTimeout   time.Duration
	AllowNodesWithoutCNI bool
}

// record lives in the cluster, so that replacing the resource does not mark every node out of date again.
type record struct {
	RemovedAt string `json:"removedAt,omitempty"`
	// Unfinished is set from before the first pod stops until the last has.
	Unfinished bool           `json:"unfinished,omitempty"`
	Addon      *AddonSettings `json:"addon,omitempty"`
}

func (r Removal) records() kube.Records[record] {
	return kube.Records[record]{Client: r.Kube, Name: recordsName}
}

// Run returns a time from which no node has run the CNI, or "" after Restore.
func (r Removal) Run(ctx context.Context, lease *kube.Lease) (removedAt string, err error) {
	r.Kube = lease.Client
	var preview Preview
	err = wait.Retry(ctx, func(ctx context.Context) (err error) {
		preview, err = r.Preview(ctx)
		return err
	})
	if err == nil {
		err = r.Kube.Require(ctx, preview.Rules())
	}
	if err == nil {
		err = r.check(ctx, preview)
	}
	if err != nil {
		return "", &wait.Failure{Summary: "Cannot " + string(r.Mode) + " the VPC CNI", Err: err, Outcome: "This run changed nothing."}
	}
	if r.Mode == Restore {
		return "", r.restore(ctx, preview)
	}
	if removedAt, err = r.stop(ctx, preview); err != nil {
		return "", err
	}
	return removedAt, r.delete(ctx, preview)
}

func (r Removal) check(ctx context.Context, preview Preview) error {
	if err := preview.Refusals.Err(); err != nil {
		return err
	}
	for _, p := range preview.deleted {
		if err := r.deletePart(ctx, p, metav1.DryRunAll); err != nil {
			return err
		}
	}
	return wait.Until(ctx, r.ReplacementTimeout, func(ctx context.Context) (wait.Problems, error) {
		problems, final, err := r.ReplacementProblems(ctx, preview)
		if final {
			return nil, problems
		}
		return problems, err
	})
}

// stop parks in either mode: a deleted DaemonSet would vanish before its pods, and a rerun could not wait for them.
func (r Removal) stop(ctx context.Context, preview Preview) (string, error) {
	now := preview.record
	now.Unfinished = now.Unfinished || preview.running
	if r.Mode == Delete {
		now.Addon = nil
	} else if preview.addon != nil {
		now.Addon = preview.addon
	}
	if now != preview.record {
		if err := r.records().Save(ctx, recordKey, now); err != nil {
			return "", err
		}
	}
	if preview.addon != nil {
		if err := r.Addon.Remove(ctx); err != nil {
			return "", err
		}
	}
	if len(preview.stopped) > 0 {
		if err := parked.Stop(ctx, r.Kube, Is, func(*corev1.Pod) bool { return false }); err != nil {
			return "", err
		}
	}
	switch {
	case now.Unfinished:
		// A node's creation time is in whole seconds, so this one must pass before a clean node can join.
		next := time.Now().Truncate(time.Second).Add(time.Second)
		if err := wait.Sleep(ctx, time.Until(next)); err != nil {
			return "", err
		}
		now.RemovedAt, now.Unfinished = next.UTC().Format(time.RFC3339), false
		r.Kube.Event(ctx, corev1.ObjectReference{APIVersion: "apps/v1", Kind: "DaemonSet", Namespace: metav1.NamespaceSystem, Name: Name},
			corev1.EventTypeNormal, "Stopped", "No node runs the VPC CNI any more")
		return now.RemovedAt, r.records().Save(ctx, recordKey, now)
	case now.RemovedAt != "":
		return now.RemovedAt, nil
	}
	// There was nothing to stop, so no node is marked out of date.
	var system *corev1.Namespace
	err := wait.Retry(ctx, func(ctx context.Context) (err error) {
		system, err = r.Kube.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
		return err
	})
	if err != nil {
		return "", fmt.Errorf("read the cluster's age: %w", err)
	}
	return system.CreationTimestamp.UTC().Format(time.RFC3339), nil
}

func (r Removal) delete(ctx context.Context, preview Preview) error {
	if len(preview.deleted) == 0 {
		return nil
	}
	for _, p := range preview.deleted {
		if err := r.deletePart(ctx, p); err != nil {
			return err
		}
	}
	return wait.Until(ctx, 0, func(ctx context.Context) (wait.Problems, error) {
		left, err := r.Preview(ctx)
		var problems wait.Problems
		for _, p := range left.deleted {
			if p.found.GetDeletionTimestamp() == nil {
				return nil, wait.Problem{
					Code: "cni_reinstalled", Object: p.String(), Cause: "was installed again at once",
					Remedy: "Stop whatever installs it, then apply again.",
				}
			}
			problems = append(problems, wait.Problem{
				Code:   "held_by_finalizer",
				Object: p.String(), Cause: "is held by finalizer " + wait.Names(p.found.GetFinalizers()),
				Remedy: "Check that finalizer's controller, then apply again.",
			})
		}
		return problems, err
	})
}

func (r Removal) deletePart(ctx context.Context, p part, dryRun ...string) error {
	options := metav1.NewPreconditionDeleteOptions(string(p.found.GetUID()))
	options.DryRun = dryRun
	return wait.Retry(ctx, func(ctx context.Context) error {
		err := r.Kube.Metadata.Resource(p.resource).Namespace(p.namespace).Delete(ctx, p.name, *options)
		return kube.DeadWebhook(p.String(), kube.IgnoreNotFound("delete "+p.String(), err))
	})
}

func (r Removal) restore(ctx context.Context, preview Preview) error {
	if err := parked.Release(ctx, r.Kube, Is); err != nil {
		return err
	}
	if settings := preview.record.Addon; settings != nil {
		if err := r.Addon.Restore(ctx, *settings); err != nil {
			return err
		}
	}
	return r.records().Delete(ctx, recordKey)
}
