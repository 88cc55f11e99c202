//go:build slow

package cluster_test

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

var chart = filepath.Join(lab.Root(), "test", "cluster", "testdata", "chart")

// prepareHelm forgets the releases of earlier tests, and returns a kubeconfig.
func prepareHelm(c *labtest.Cluster) string {
	releases := metav1.ListOptions{LabelSelector: "owner=helm"}
	c.Must(c.Kube.CoreV1().Secrets(metav1.NamespaceSystem).DeleteCollection(c.T.Context(), metav1.DeleteOptions{}, releases))
	path := filepath.Join(c.T.TempDir(), "kubeconfig")
	c.Must(c.WriteKubeconfig(path, c.URL, lab.Admin))
	return path
}

// example runs as it is printed, but for the chart and any further overrides.
func example(c *labtest.Cluster, name, overrides string) *labtest.Terraform {
	configuration, err := lab.Example(name)
	c.Must(err)
	dir := c.T.TempDir()
	c.Must((&lab.Workspace{Dir: dir}).Write(lab.Requirements + configuration +
		fmt.Sprintf("provider \"helm\" { kubernetes = { config_path = %q } }\n", prepareHelm(c))))
	c.Must(os.WriteFile(filepath.Join(dir, "lab_override.tf"), fmt.Appendf(nil, `
resource "helm_release" "cilium" {
  repository = null
  version    = null
  chart      = %q
  set        = [{ name = "tag", value = var.cilium_version }]
}
%s`, chart, overrides), 0o600))
	tf := c.TerraformIn(dir, filepath.Join(lab.Root(), ".tools", "helm3", "plugins"))
	tf.Env = append(tf.Env, "TF_VAR_cilium_version=1", "HOME="+dir)
	return tf
}

func requireImage(c *labtest.Cluster, selector, tag string) {
	c.T.Helper()
	pods := c.Pods(selector)
	require.Len(c.T, pods, len(c.AllNodes()))
	for _, pod := range pods {
		require.Equal(c.T, "example.com/cni:"+tag, pod.Spec.Containers[0].Image, pod.Name)
	}
}
