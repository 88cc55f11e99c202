//go:build cluster

package cluster_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

func TestSeveralRecordsChangeInOneWriteOrNotAtAll(t *testing.T) {
	c := labtest.New(t)
	ctx, records := t.Context(), kube.Records[string]{Client: c.Client, Name: "kubecycle-rollout"}
	c.Must(records.Write(ctx, map[string]string{"a": "1", "b": "2"}, nil))
	c.Must(records.Write(ctx, map[string]string{"b": "3", "c": "4"}, []string{"a", "absent"}))
	c.Must(records.Save(ctx, "c", "4"))

	fills := strings.Repeat("x", 1<<20-len(`"3""4"""`))
	err := records.Write(ctx, map[string]string{"d": fills + "x"}, nil)
	require.True(t, wait.Explain(err).Has(kube.RecordsFull), err)
	stored, err := records.Load(ctx)
	c.Must(err)
	require.Equal(t, map[string]string{"b": "3", "c": "4"}, stored)
	require.Len(t, c.Gateway.Writes(), 2)

	c.Must(records.Save(ctx, "d", fills))
	c.Must(records.Write(ctx, nil, []string{"b", "c", "d"}))
	stored, err = records.Load(ctx)
	c.Must(err)
	require.Empty(t, stored)
}
