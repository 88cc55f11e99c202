package kubectl

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/history"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/record"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/rollout/step"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// A run renews its Lease every second. Its clock is not ours, so it counts as silent only by leaving that unchanged while we look.
const (
	silentAfter = 4 * time.Second
	pollEvery   = 500 * time.Millisecond
)

// state is what the holder of the Lease is at.
type state string

const (
	idle    state = "idle"
	running state = "running"
	// silent is a run that was killed, or is frozen or cut off.
	silent state = "silent"
)

// status is what the command prints.
type status struct {
	State  state  `json:"state"`
	Holder string `json:"holder,omitempty"`
	// LastRenewal is by the holder's clock.
	LastRenewal time.Time `json:"lastRenewal,omitzero"`
	// Run is nil unless the holder is a roll.
	Run  *history.Progress `json:"run,omitempty"`
	Stop *stopRequest      `json:"stop,omitempty"`
	// Records are the open ones that Run does not list, and LastRun is nil while there is a Run.
	Records []openRecord `json:"records,omitempty"`
	LastRun *pastRun     `json:"lastRun,omitempty"`
}

type stopRequest struct {
	Abort bool   `json:"abort"`
	Note  string `json:"note"`
}

type openRecord struct {
	ID          string       `json:"id"`
	Node        string       `json:"node"`
	Replacement string       `json:"replacement,omitempty"`
	Stage       record.Stage `json:"stage"`
	Failure     string       `json:"failure,omitempty"`
}

func (p plugin) status() *cobra.Command {
	var output format
	command := &cobra.Command{Use: "status", Short: "Show who is rolling, how far they are, and what each node is waiting for", Args: cobra.NoArgs}
	watch := command.Flags().BoolP("watch", "w", false, "Keep showing it until Ctrl-C")
	output.addTo(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		ctx := command.Context()
		client, err := p.connect(ctx)
		if err != nil {
			return err
		}
		reader := &statusReader{client: client}
		if *watch {
			return p.watch(ctx, reader, output)
		}
		now, err := reader.read(ctx)
		if err != nil {
			return err
		}
		return p.printStatus(now, output)
	}
	return command
}

func (p plugin) printStatus(now status, output format) error {
	if output.json {
		return writeJSON(p.out, now)
	}
	s := screenOf(p.out)
	now.draw(s)
	return s.writeTo(p.out)
}

// watch redraws a terminal. To anything else it writes the status again when more than its times have changed.
func (p plugin) watch(ctx context.Context, reader *statusReader, output format) (err error) {
	var now status
	for printed := ""; err == nil; _ = wait.Sleep(ctx, time.Second) {
		latest, trouble := reader.read(ctx)
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // Ctrl-C is how a watch ends.
		case trouble == nil:
			now = latest
		case !wait.Transient(trouble) || now.State == "":
			return trouble
		}
		s := screenOf(p.out)
		if trouble != nil {
			s.line(red, "The cluster does not answer, so this may be out of date: "+trouble.Error())
		}
		now.draw(s)
		switch content := now.withoutTimes(trouble != nil); {
		case s.width > 0 && !output.json:
			err = s.redraw(p.out)
		case content == printed:
		case output.json:
			printed = content
			err = writeJSON(p.out, now)
		default:
			s.blank()
			printed = content
			err = s.writeTo(p.out)
		}
	}
	return err
}

func (st status) withoutTimes(stale bool) string {
	st.LastRenewal = time.Time{}
	if st.Run != nil {
		st.Run = new(*st.Run)
		st.Run.Seconds, st.Run.SecondsLeft, st.Run.Nodes = 0, 0, slices.Clone(st.Run.Nodes)
		for i := range st.Run.Nodes {
			st.Run.Nodes[i].Seconds = 0
		}
	}
	text, _ := json.Marshal(st) // it holds only text, numbers and times
	return string(text) + strconv.FormatBool(stale)
}

// statusReader remembers the Lease from one look to the next.
type statusReader struct {
	client *kube.Client
	// renewed is its last renewal, seenAt when we first saw that, and live means that we have seen it change.
	renewed, seenAt time.Time
	live            bool
}

// readLease waits until it can tell a live holder from a silent one.
func (r *statusReader) readLease(ctx context.Context) (*coordinationv1.Lease, state, error) {
	for {
		lease, err := r.client.ReadLease(ctx)
		if err != nil {
			r.seenAt, r.live = time.Time{}, false
			return nil, "", err
		}
		if renewed := ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).Time; r.seenAt.IsZero() || !renewed.Equal(r.renewed) {
			r.live = !r.seenAt.IsZero()
			r.renewed, r.seenAt = renewed, time.Now()
		}
		switch {
		case ptr.Deref(lease.Spec.HolderIdentity, "") == "":
			return lease, idle, nil
		case time.Since(r.seenAt) >= silentAfter:
			return lease, silent, nil
		case r.live:
			return lease, running, nil
		}
		if err := wait.Sleep(ctx, pollEvery); err != nil {
			return nil, "", err
		}
	}
}

// progressOf is nil for a Lease that no roll holds.
func progressOf(lease *coordinationv1.Lease) (progress *history.Progress) {
	if json.Unmarshal([]byte(lease.Annotations[kube.ProgressAnnotation]), &progress) != nil {
		return nil
	}
	return progress
}

func (r *statusReader) read(ctx context.Context) (status, error) {
	lease, holderState, err := r.readLease(ctx)
	if err != nil {
		return status{}, err
	}
	now := status{State: holderState}
	if holderState != idle {
		now.Holder, now.LastRenewal, now.Run = *lease.Spec.HolderIdentity, r.renewed, progressOf(lease)
	}
	if stop := kube.StopRequestOf(lease); stop.Requested() {
		now.Stop = &stopRequest{Abort: stop.Aborts(), Note: stop.Note}
	}
	now.Records, err = r.openRecords(ctx, now.Run)
	if err != nil || now.Run != nil {
		return now, err
	}
	runs, err := history.Load(ctx, r.client)
	// A run is in the history a moment before its progress is on the Lease.
	if len(runs) > 0 && (holderState != running || runs[0].Outcome != history.Running) {
		now.LastRun = new(pastRunOf(runs[0], ""))
	}
	return now, err
}

func (r *statusReader) openRecords(ctx context.Context, run *history.Progress) (open []openRecord, _ error) {
	stored, err := step.Reading(r.client).Records().LoadText(ctx)
	records, unreadable := record.Stored(stored).Decode(nil)
	for _, one := range records {
		if run == nil || !slices.ContainsFunc(run.Nodes, func(node history.InFlight) bool { return node.Name == one.String() }) {
			open = append(open, openRecord{one.ID, one.String(), one.Replacement.String(), one.Stage, one.Failure.Cause})
		}
	}
	for _, problem := range unreadable {
		open = append(open, openRecord{Failure: problem.Headline()})
	}
	return open, err
}
