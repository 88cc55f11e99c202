package wait_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

func TestATimeoutReportsTheLastProblems(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		err := wait.Until(t.Context(), time.Minute, func(context.Context) (wait.Problems, error) {
			return wait.Problems{{Object: "Pod a", Cause: "has waited " + time.Since(started).String(), Remedy: "Hurry."}}, nil
		})
		require.EqualError(t, err, "Pod a has waited 1m0s.\nGave up after 1m0s.\n\nHurry.")
	})
}

func TestManyProblemsStayReadable(t *testing.T) {
	var problems wait.Problems
	for i := range 5000 {
		problems = append(problems, wait.Problem{Object: fmt.Sprint("Node ", i), Cause: "is old", Remedy: "Renew it."})
	}
	text := problems.Render("Nothing was changed.")
	require.Less(t, len(text), 500)
	require.Contains(t, text, "Node 19 is old.\nand 4980 more\nNothing was changed.\n\nRenew it.")
}

func TestAFailureInsideAnotherReadsAsOneSentence(t *testing.T) {
	inner := wait.Fail("Cannot drain node a", errors.New("read node a: no"))
	require.Contains(t, (&wait.Failure{Summary: "Cannot tear down", Err: inner}).Error(), "Cannot tear down: Could not read node a: no.")
}

func TestASignalCutsAPauseShortButNeverBelowTheFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wake, started, checks := make(chan struct{}), time.Now(), 0
		close(wake)
		require.NoError(t, wait.UntilWoken(t.Context(), 0, wake, func(context.Context) (wait.Problems, error) {
			checks++
			return make(wait.Problems, 21-checks), nil
		}))
		require.Equal(t, time.Second, time.Since(started))
	})
}

func TestAWaitForSomethingElseBeginsWithShortPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		var booted time.Time
		require.NoError(t, wait.Until(t.Context(), 0, func(context.Context) (wait.Problems, error) {
			switch {
			case time.Since(started) < time.Minute:
				return wait.Problems{{Code: "booting"}}, nil
			case booted.IsZero():
				booted = time.Now()
				return wait.Problems{{Code: "starting"}}, nil
			}
			return nil, nil
		}))
		require.Equal(t, 50*time.Millisecond, time.Since(booted))
	})
}
