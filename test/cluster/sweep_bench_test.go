//go:build cluster

package cluster_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// BenchmarkSweep deletes 2,000 leaked interfaces at 50 ms a call: one by one, as a script
// does, then with the sweep, and then with every tenth call throttled.
func BenchmarkSweep(b *testing.B) {
	cluster, err := lab.Start(b.Context(), lab.Options{})
	require.NoError(b, err)
	defer cluster.Stop()
	require.NoError(b, cluster.StartAWS(b.Context()))
	a := newAccount(labtest.Adopt(b, cluster))
	measure := func(throttleEvery int64, remove func()) float64 {
		a.leak(2000)
		a.throttle(throttleEvery, 50*time.Millisecond)
		started := time.Now()
		remove()
		require.Empty(b, a.proxy.Interfaces.All())
		return time.Since(started).Seconds()
	}
	swept := func() { require.NoError(b, a.run(a.Cloud, 10*time.Minute)) }
	for b.Loop() {
		serial := measure(0, func() {
			for _, eni := range a.proxy.Interfaces.All() {
				_, err := a.Cloud.EC2.DeleteNetworkInterface(b.Context(), &ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: &eni.ID})
				require.NoError(b, err)
			}
		})
		concurrent := measure(0, swept)
		b.ReportMetric(serial, "one-by-one-s")
		b.ReportMetric(concurrent, "sweep-s")
		b.ReportMetric(measure(10, swept), "throttled-s")
		b.ReportMetric(serial/concurrent, "times-faster")
	}
}
