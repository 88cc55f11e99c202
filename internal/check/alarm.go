package check

import (
	"context"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// ParseAlarm reads the name or ARN of a CloudWatch alarm.
func ParseAlarm(text string) (string, error) {
	alarm := strings.TrimSpace(text)
	name, isAlarm := alarm, true
	if parsed, err := arn.Parse(alarm); strings.HasPrefix(alarm, "arn:") {
		name, isAlarm = strings.CutPrefix(parsed.Resource, "alarm:")
		isAlarm = isAlarm && err == nil && parsed.Service == "cloudwatch" && parsed.Region != ""
	}
	if !isAlarm || name == "" || len([]rune(name)) > 255 {
		return "", fmt.Errorf("%q is not the name or ARN of a CloudWatch alarm", text)
	}
	return alarm, nil
}

func (s Signals) alarm(ctx context.Context, c Check) Result {
	alarm, err := s.Alarm(ctx, c.Alarm)
	switch what := "CloudWatch alarm " + c.Alarm; {
	case err != nil:
		why := wait.Explain(err)[0]
		return Result{Lasting: !wait.Transient(err) && ctx.Err() == nil, Problems: c.problem("signal_unavailable",
			what+" cannot be read. "+why.Object+" "+why.Cause, why.Remedy)}
	case alarm.State == "":
		where := alarm.Region
		if arn.IsARN(c.Alarm) {
			where = "this account"
		}
		return Result{Lasting: true, Problems: c.problem("alarm_missing", what+" does not exist in "+where,
			"Check the alarm's name and region. A composite alarm shows only where cloudwatch:DescribeAlarms is allowed on all resources.")}
	case alarm.State == "OK" && alarm.Evaluation != "":
		return Result{Problems: c.problem("alarm_without_data", what+" is OK, but its evaluation is in "+alarm.Evaluation+": "+excerpt(alarm.Reason),
			"Correct or narrow the alarm's query, or wait until CloudWatch evaluates it again.")}
	case alarm.State == "OK":
		return Result{}
	case alarm.State == "ALARM":
		return Result{Failed: true, Problems: c.problem("alarm_firing", what+" is in ALARM: "+excerpt(alarm.Reason), fixTheCause)}
	default:
		return Result{Problems: c.problem("alarm_without_data", what+" is in "+alarm.State+": "+excerpt(alarm.Reason),
			`Wait until the alarm has data. If no data means that all is well, set its treat_missing_data to "notBreaching".`)}
	}
}

const fixTheCause = "Fix its cause, then apply again to continue. If a roll's new nodes are the cause, revert its change. " +
	"After a kubecycle_node_rollout that has finished, also give it that run's id as rollback."

// Alarm is a CloudWatch alarm's state, and the reason that CloudWatch gives for it. State is empty if Region has no such alarm.
// Evaluation is empty unless CloudWatch could not evaluate all of its data.
type Alarm struct{ State, Reason, Region, Evaluation string }
