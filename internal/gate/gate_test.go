package gate

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/check"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

func TestAVerdictBlamesTheGateThatFailedAndNoneThatIsStillRunning(t *testing.T) {
	running, waiting, failed := wait.Problem{Code: check.Running}, wait.Problem{Code: "waiting"}, wait.Problem{Code: "job_failed"}
	gives := func(name string, problems wait.Problems, err error) Gate {
		return Gate{Name: name, At: Probe, Always: true, New: func(string) Check {
			return func(context.Context, Cluster, Subject) (wait.Problems, error) { return problems, err }
		}}
	}
	gates := []Gate{gives("network", wait.Problems{running}, nil), gives("other", wait.Problems{waiting}, nil), gives("job", nil, Fails(wait.Problems{failed}))}
	verdict, err := Start(gates, nil).Run(t.Context(), Probe, Cluster{}, Subject{})
	require.NoError(t, err)
	require.Equal(t, Verdict{Gate: "job", Problems: wait.Problems{failed, waiting}, Final: true}, verdict)
}
