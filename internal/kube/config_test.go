package kube_test

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

const kubeconfig = `
clusters:
- {name: prod, cluster: {server: "https://127.0.0.1:1"}}
- {name: staging, cluster: {server: "https://127.0.0.1:2"}}
contexts:
- {name: prod, context: {cluster: prod, user: admin}}
- {name: staging, context: {cluster: staging, user: admin}}
users:
- {name: admin, user: {token: s3cret}}
`

func write(t *testing.T, content string) []string {
	path := filepath.Join(t.TempDir(), "config")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return []string{path}
}

func TestKubeconfigsAsEditorsSaveThem(t *testing.T) {
	for _, content := range []string{kubeconfig, "\ufeff" + strings.ReplaceAll(kubeconfig, "\n", "\r\n")} {
		config, err := kube.Config{ConfigPaths: write(t, content), Context: "staging"}.REST()
		require.NoError(t, err)
		require.Equal(t, "https://127.0.0.1:2 s3cret", config.Host+" "+config.BearerToken)
	}
}

func TestBadSettingsNameTheCauseAndNoSecret(t *testing.T) {
	for want, config := range map[string]kube.Config{
		"one of: prod, staging":          {ConfigPaths: write(t, kubeconfig)},
		"specified context: dev":         {ConfigPaths: write(t, kubeconfig), Context: "dev"},
		"but its content":                {ConfigPaths: []string{kubeconfig}},
		"the value is not a path":        {ConfigPaths: []string{base64.StdEncoding.EncodeToString([]byte(kubeconfig))}},
		"kubernetes.host is not":         {Host: "https://admin:s3cret@127.0.0.1"},
		"kubernetes.proxy_url is not":    {Host: "127.0.0.1", ProxyURL: "admin:s3cret@127.0.0.1"},
		"kubernetes.client_key is neith": {Host: "127.0.0.1", ClientKey: "s3cret"},
	} {
		_, err := config.REST()
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "s3cret")
	}
}

func TestPEMAsPeoplePasteIt(t *testing.T) {
	const pem = "-----BEGIN CERTIFICATE-----\nY2E=\n-----END CERTIFICATE-----\n"
	encoded := base64.StdEncoding.EncodeToString([]byte(pem))
	for _, text := range []string{
		pem, strings.TrimSpace(pem), "  " + strings.ReplaceAll(strings.TrimSpace(pem), "\n", "\r\n  "), encoded, encoded[:40] + "\n" + encoded[40:] + "\n",
	} {
		parsed, err := kube.ParsePEM(text)
		require.NoError(t, err)
		require.Equal(t, pem, string(parsed))
	}
}
