package cloud

import (
	"context"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	cwtypes "github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
)

// Alarm is a CloudWatch alarm's state, and the reason that CloudWatch gives for it. State is empty if Region has no such alarm.
// Evaluation is empty unless CloudWatch could not evaluate all of its data.
type Alarm struct{ State, Reason, Region, Evaluation string }

// Alarm returns an alarm of any type. An ARN may name another region.
func (c *Client) Alarm(ctx context.Context, nameOrARN string) (Alarm, error) {
	name, region := nameOrARN, c.Region
	if parsed, err := arn.Parse(nameOrARN); err == nil {
		name, region = strings.TrimPrefix(parsed.Resource, "alarm:"), parsed.Region
	}
	found := Alarm{Region: region}
	see := func(itsARN *string, state cwtypes.StateValue, reason *string, evaluation cwtypes.EvaluationState) {
		if name == nameOrARN || aws.ToString(itsARN) == nameOrARN { // a namesake in this account says nothing of another's
			found.State, found.Reason, found.Evaluation = string(state), aws.ToString(reason), string(evaluation)
		}
	}
	pages := cloudwatch.NewDescribeAlarmsPaginator(c.CloudWatch, &cloudwatch.DescribeAlarmsInput{
		AlarmNames: []string{name}, AlarmTypes: cwtypes.AlarmType("").Values(),
	})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx, func(o *cloudwatch.Options) { o.Region = region })
		if err != nil {
			return Alarm{}, fmt.Errorf("describe alarm %s: %w", name, err)
		}
		for _, alarm := range page.MetricAlarms {
			see(alarm.AlarmArn, alarm.StateValue, alarm.StateReason, alarm.EvaluationState)
		}
		for _, alarm := range page.CompositeAlarms {
			see(alarm.AlarmArn, alarm.StateValue, alarm.StateReason, "")
		}
		for _, alarm := range page.LogAlarms {
			see(alarm.AlarmArn, alarm.StateValue, alarm.StateReason, alarm.EvaluationState)
		}
	}
	return found, nil
}
