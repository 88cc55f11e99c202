package labtest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

// RequireAllowed fails the test if the provider made one of these calls without a shipped IAM policy allowing it.
func (c *Cluster) RequireAllowed(calls []*awsproxy.Call, policies ...string) {
	c.T.Helper()
	var allowed []string
	for _, name := range policies {
		var policy struct{ Statement []struct{ Action []string } }
		content, err := os.ReadFile(filepath.Join(lab.Root(), "examples", "permissions", name))
		c.Must(err)
		c.Must(json.Unmarshal(content, &policy))
		for _, statement := range policy.Statement {
			allowed = append(allowed, statement.Action...)
		}
	}
	for _, call := range calls {
		header := call.Request.Header
		byProvider := strings.Contains(header.Get("Authorization"), "Credential="+lab.ProviderKey+"/") && !strings.Contains(header.Get("User-Agent"), "terraform-provider-aws")
		// What STS allows is a matter of the role's trust policy.
		if action := call.Service + ":" + call.Action; byProvider && call.Service != "sts" && !slices.Contains(allowed, action) {
			c.T.Errorf("%s is not in %v", action, policies)
			allowed = append(allowed, action)
		}
	}
}
