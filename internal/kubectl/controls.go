package kubectl

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/history"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/selection"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// longestNote keeps the Lease small, since a run writes it every second.
const longestNote = 1000

// noteOf says who has asked, and when.
func noteOf(words ...string) (string, error) {
	reason := strings.TrimSpace(strings.Join(words, " "))
	if len(reason) > longestNote {
		return "", fmt.Errorf("the note has %d bytes, and the limit is %d", len(reason), longestNote)
	}
	return strings.TrimSpace(fmt.Sprintf("%s (%s, %s)", reason, history.Who(), time.Now().UTC().Format(time.RFC3339))), nil
}

func (p plugin) say(text string) error {
	s := screenOf(p.out)
	s.line(plain, text)
	return s.writeTo(p.out)
}

func (p plugin) stop() *cobra.Command {
	return p.request("stop", kube.StopAnnotation, "Start no further drain, and give up one that is blocked",
		"No further drain starts, and one that is blocked is given up.")
}

func (p plugin) abort() *cobra.Command {
	return p.request("abort", kube.AbortAnnotation, "Fail the nodes in flight now, and put them back",
		"The nodes in flight fail now, and are put back.")
}

func (p plugin) request(name, annotation, short, effect string) *cobra.Command {
	return &cobra.Command{Use: name + " [NOTE]", Short: short, RunE: func(command *cobra.Command, words []string) error {
		note, err := noteOf(words...)
		if err != nil {
			return err
		}
		client, err := p.connect(command.Context())
		if err != nil {
			return err
		}
		if err := client.EditLease(command.Context(), func(lease *metav1.ObjectMeta) { metav1.SetMetaDataAnnotation(lease, annotation, note) }); err != nil {
			return err
		}
		return p.say(effect + " No roll starts a node until kubectl kubecycle resume.")
	}}
}

func (p plugin) resume() *cobra.Command {
	command := &cobra.Command{Use: "resume", Short: "Undo stop and abort, so that the next apply goes on", Args: cobra.NoArgs}
	command.RunE = func(command *cobra.Command, _ []string) error {
		client, err := p.connect(command.Context())
		if err != nil {
			return err
		}
		err = client.EditLease(command.Context(), func(lease *metav1.ObjectMeta) {
			delete(lease.Annotations, kube.StopAnnotation)
			delete(lease.Annotations, kube.AbortAnnotation)
		})
		if err != nil {
			return err
		}
		return p.say("Rolls may go on. If one has ended, apply again.")
	}
	return command
}

func (p plugin) skip() *cobra.Command {
	command := &cobra.Command{Use: "skip NODE...", Short: "Have every roll leave some nodes out, also one under way", Args: cobra.MinimumNArgs(1)}
	undo := command.Flags().Bool("undo", false, "Let the next apply renew them again")
	reason := command.Flags().String("note", "", "Why, for whoever reads the plan")
	command.RunE = func(command *cobra.Command, names []string) error {
		note, err := noteOf(*reason)
		if err != nil {
			return err
		}
		client, err := p.connect(command.Context())
		if err != nil {
			return err
		}
		change := func(node *corev1.Node) {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, selection.SkipAnnotation, note)
		}
		effect := "Rolls leave out %s, unless its change or its termination has begun."
		if *undo {
			change = func(node *corev1.Node) { delete(node.Annotations, selection.SkipAnnotation) }
			effect = "The next apply may renew %s."
		}
		if err := editNodes(command.Context(), client, names, change); err != nil {
			return err
		}
		for _, name := range names {
			err = cmp.Or(err, p.say(fmt.Sprintf(effect, name)))
		}
		return err
	}
	return command
}

// editNodes changes none if one does not exist.
func editNodes(ctx context.Context, client *kube.Client, names []string, change func(*corev1.Node)) error {
	var refs []kube.NodeRef
	for _, name := range names {
		node, err := client.CoreV1().Nodes().Get(ctx, strings.TrimPrefix(name, "node/"), metav1.GetOptions{})
		if err != nil {
			return err
		}
		refs = append(refs, kube.RefTo(node))
	}
	return wait.Each(ctx, refs, func(ctx context.Context, ref kube.NodeRef) error { return client.EditNode(ctx, ref, change) })
}
