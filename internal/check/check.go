// Package check runs the user's own checks: it reads alarms and queries, and runs Jobs on a node.
package check

import (
	"strings"
	"time"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Check has a name and one kind. It is stored in records, so its fields never change, and none holds a credential.
type Check struct {
	Name string `json:"name"`

	// Alarm is the name or ARN of a CloudWatch alarm.
	Alarm      string      `json:"alarm,omitempty"`
	Prometheus *Prometheus `json:"prometheus,omitempty"`
	Job        *Job        `json:"job,omitempty"`
	PodNetwork *Pod        `json:"podNetwork,omitempty"`
}

// Prometheus is a query that passes when it returns nothing. It has a Service or a URL.
type Prometheus struct {
	Service Service `json:"service,omitzero"`
	URL     string  `json:"url,omitempty"`
	Query   string  `json:"query"`
}

// Pod is what both kinds of check that run on a node have.
type Pod struct {
	Image            string        `json:"image"`
	Namespace        string        `json:"namespace"`
	ImagePullSecrets []string      `json:"imagePullSecrets,omitempty"`
	Timeout          time.Duration `json:"timeout"`
}

// Job is a command that passes when it exits with 0.
type Job struct {
	Pod
	Command            []string `json:"command,omitempty"`
	ServiceAccount     string   `json:"serviceAccount,omitempty"`
	EnvironmentSecrets []string `json:"environmentSecrets,omitempty"`
}

// Namespace is where the check's pods run. It is empty for a signal.
func (c Check) Namespace() string {
	switch {
	case c.Job != nil:
		return c.Job.Namespace
	case c.PodNetwork != nil:
		return c.PodNetwork.Namespace
	}
	return ""
}

// Result has no problems when the check passes.
type Result struct {
	Problems wait.Problems
	// Failed means that the check has said no, and Lasting that it cannot say anything until someone corrects it.
	Failed, Lasting bool
}

func (c Check) problem(code wait.Code, cause, remedy string) wait.Problems {
	return wait.Problems{{Code: code, Object: "Check " + c.Name + ":", Cause: cause, Remedy: remedy}}
}

// excerpt keeps another program's words to one short line, since a record holds them.
func excerpt(text string) string {
	const longest = 300
	line := []rune(strings.Join(strings.Fields(text), " "))
	if len(line) > longest {
		return string(line[:longest]) + "..."
	}
	return strings.TrimSuffix(string(line), ".")
}
