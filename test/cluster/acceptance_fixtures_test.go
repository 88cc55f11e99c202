//go:build cluster

package cluster_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/knownvalue"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"
	"github.com/hashicorp/terraform-plugin-testing/statecheck"
	"github.com/hashicorp/terraform-plugin-testing/tfjsonpath"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/provider"
	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

var factories = map[string]func() (tfprotov6.ProviderServer, error){
	"kubecycle": providerserver.NewProtocol6WithError(provider.New("test")()),
}

// accept runs steps with the real Terraform CLI. It does not wait for TF_ACC, so it never skips.
func accept(t *testing.T, steps ...resource.TestStep) {
	t.Helper()
	resource.UnitTest(t, resource.TestCase{ProtoV6ProviderFactories: factories, Steps: steps})
}

// providerFor connects as the Applier, and to the AWS proxy if there is one. Extra goes into the block.
func providerFor(c *labtest.Cluster, extra ...string) string {
	if c.AWS != nil {
		extra = append(extra, fmt.Sprintf(`aws = {
    region = %[1]q, access_key = %[3]q, secret_key = "lab"
    endpoints = { autoscaling = %[2]q, ec2 = %[2]q, eks = %[2]q, elb = %[2]q, elbv2 = %[2]q, iam = %[2]q, sts = %[2]q }
  }`, awsproxy.Region, c.AWS.URL, lab.ProviderKey))
	}
	return fmt.Sprintf(`
provider "kubecycle" {
  kubernetes = { host = %q, token = %q, cluster_ca_certificate = %q }
  %s
}
`, c.Gateway.URL, c.Tokens[lab.Applier], c.Certificate, strings.Join(extra, "\n  "))
}

// says matches phrases in order, however the CLI wrapped them.
func says(phrases ...string) *regexp.Regexp {
	for i, phrase := range phrases {
		phrases[i] = strings.ReplaceAll(regexp.QuoteMeta(phrase), " ", `\s+`)
	}
	return regexp.MustCompile("(?s)" + strings.Join(phrases, ".*"))
}

func stateHas(address, attribute string, check knownvalue.Check) statecheck.StateCheck {
	return statecheck.ExpectKnownValue(address, tfjsonpath.New(attribute), check)
}

func plansTo(address string, action plancheck.ResourceActionType) resource.ConfigPlanChecks {
	return resource.ConfigPlanChecks{PreApply: []plancheck.PlanCheck{plancheck.ExpectResourceAction(address, action)}}
}

func exactStrings(entries map[string]string) knownvalue.Check {
	checks := map[string]knownvalue.Check{}
	for key, value := range entries {
		checks[key] = knownvalue.StringExact(value)
	}
	return knownvalue.MapExact(checks)
}
