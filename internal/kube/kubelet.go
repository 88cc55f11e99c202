package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// KubeletConfig is the part of a kubelet's running configuration that the provider reports.
type KubeletConfig struct {
	// Endpoint is empty before Kubernetes 1.27, where it was only a flag.
	Endpoint            string          `json:"containerRuntimeEndpoint"`
	ShutdownGracePeriod metav1.Duration `json:"shutdownGracePeriod"`
	ShutdownByPriority  []struct {
		Seconds int64 `json:"shutdownGracePeriodSeconds"`
	} `json:"shutdownGracePeriodByPodPriority"`
}

// GracefulShutdown reports whether the kubelet holds up a shutdown to stop its pods.
func (k KubeletConfig) GracefulShutdown() bool {
	total := k.ShutdownGracePeriod.Duration
	for _, step := range k.ShutdownByPriority {
		total += time.Duration(step.Seconds) * time.Second
	}
	return total > 0
}

// KubeletConfig asks a node's kubelet, through the API server.
func (c *Client) KubeletConfig(ctx context.Context, node string) (KubeletConfig, error) {
	var configz struct {
		Config KubeletConfig `json:"kubeletconfig"`
	}
	result := c.CoreV1().RESTClient().Get().Resource("nodes").Name(node).SubResource("proxy").Suffix("configz").
		SetHeader("Accept", "application/json").Timeout(10 * time.Second).Do(ctx)
	err := result.Error() // unlike Raw's, it carries the server's own message
	if err == nil {
		body, _ := result.Raw()
		err = json.Unmarshal(body, &configz)
	}
	if err != nil {
		return configz.Config, fmt.Errorf("read the kubelet configuration of node %s: %w", node, err)
	}
	return configz.Config, nil
}
