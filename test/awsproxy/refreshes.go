package awsproxy

import "sync"

// refreshes adds instance refreshes. One that is started stays in progress until cancelled.
type refreshes struct {
	mu     sync.Mutex
	status map[string]string
}

func newRefreshes() *refreshes { return &refreshes{status: map[string]string{}} }

func (r *refreshes) layer(call *Call, next Handler) Reply {
	const id = "<InstanceRefreshId>lab-refresh</InstanceRefreshId>"
	changeTo, changes := map[string]string{"StartInstanceRefresh": "InProgress", "CancelInstanceRefresh": "Cancelled"}[call.Action]
	if !changes && call.Action != "DescribeInstanceRefreshes" {
		return next(call)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	group := call.Form.Get("AutoScalingGroupName")
	switch {
	case changes:
		r.status[group] = changeTo
		return call.Result(id)
	case r.status[group] == "":
		return call.Result("<InstanceRefreshes/>")
	default:
		return call.Result("<InstanceRefreshes><member>" + id + "<Status>" + r.status[group] + "</Status></member></InstanceRefreshes>")
	}
}
