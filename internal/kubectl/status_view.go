package kubectl

import (
	"fmt"
	"strings"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

func (s *screen) field(name string, value cell) { s.row(cell{text: name + ":", width: 11}, value) }

func (st status) draw(s *screen) {
	s.field("Status", st.headline())
	if st.Stop != nil {
		s.field(map[bool]string{false: "Stop", true: "Abort"}[st.Stop.Abort], cell{
			text: fmt.Sprintf("%q. No node starts until kubectl kubecycle resume.", st.Stop.Note), color: yellow,
		})
	}
	if st.Run != nil {
		st.drawRun(s)
	}
	if last := st.LastRun; last != nil {
		s.field("Last run", cell{text: last.ID + ", " + last.what() + ", by " + last.Who})
		s.field("Outcome", cell{text: last.result(), color: last.color()})
		if last.Cause != "" {
			s.field("Cause", cell{text: last.Cause})
		}
	}
	st.drawRecords(s)
}

func (st status) headline() cell {
	switch {
	case st.State == silent:
		return cell{color: red, text: "Dead. The Lease has not been renewed since " + st.LastRenewal.Local().Format(time.DateTime) +
			", so its holder was killed or is cut off. The next apply goes on from here."}
	case st.State == idle:
		return cell{text: "No roll is running"}
	case st.Run == nil:
		return cell{color: blue, text: "Busy: " + st.Holder}
	case st.Stop != nil:
		return cell{color: yellow, text: "Stopping"}
	case st.Run.RollbackOf != "":
		return cell{color: yellow, text: "Rolling back run " + st.Run.RollbackOf}
	}
	return cell{color: blue, text: "Rolling"}
}

func (st status) drawRun(s *screen) {
	run := st.Run
	s.field("Run", cell{text: run.ID + ", " + strings.TrimSpace(run.Method+" "+run.Scope) + ", by " + run.Who})
	counts := fmt.Sprintf("%d of %s", run.Done, wait.Count(run.Total, "node"))
	if run.Skipped > 0 {
		counts += fmt.Sprintf(", %d skipped", run.Skipped)
	}
	s.row(cell{text: "Progress:", width: 11}, cell{text: s.bar(run.Done+run.Skipped, run.Total, len(counts)) + " ", color: green}, cell{text: counts})
	times := span(run.Seconds) + " so far"
	if run.SecondsLeft > 0 && st.State == running {
		times += ", about " + span(run.SecondsLeft) + " left"
	}
	s.field("Time", cell{text: times})
	if run.Doing != "" {
		s.field("Doing", cell{text: run.Doing, color: yellow})
	}
	if len(run.Nodes) == 0 {
		return
	}
	rows := [][]cell{headings("NODE", "STEP", "TIME", "WAITING FOR")}
	for _, node := range run.Nodes {
		waiting := node.WaitingFor
		if node.AlsoWaitingFor > 0 {
			waiting += fmt.Sprintf(" (and %d more)", node.AlsoWaitingFor)
		}
		rows = append(rows, []cell{{text: node.Name, color: bold}, {text: node.Step, color: blue}, {text: span(node.Seconds)}, {text: waiting}})
	}
	s.blank()
	s.table(rows)
}

// bar leaves room for some text beside it.
func (s *screen) bar(done, total, beside int) string {
	width, full, empty := 30, "#", "-"
	if s.width > 0 {
		width, full, empty = max(5, min(40, s.width-beside-15)), "█", "░"
	}
	filled := max(0, min(width, width*done/max(1, total)))
	return "[" + strings.Repeat(full, filled) + strings.Repeat(empty, width-filled) + "]"
}

func headings(names ...string) (row []cell) {
	for _, name := range names {
		row = append(row, cell{text: name, color: faint})
	}
	return row
}

func (st status) drawRecords(s *screen) {
	if len(st.Records) == 0 {
		return
	}
	rows := [][]cell{headings("OPEN RECORD", "STAGE", "STATE")}
	for _, open := range st.Records {
		state := cell{text: open.Failure, color: red}
		if open.Failure == "" {
			state = cell{text: "Node " + open.Node + " is not finished"}
		}
		rows = append(rows, []cell{{text: open.ID, color: bold}, {text: string(open.Stage)}, state})
	}
	s.blank()
	s.table(rows)
}
