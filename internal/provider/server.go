package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
)

// protocol is all that the framework serves.
type protocol interface {
	tfprotov6.ProviderServerWithActions      //nolint:staticcheck // the only way to name these calls
	tfprotov6.ProviderServerWithListResource //nolint:staticcheck // likewise
	tfprotov6.ProviderServerWithStateStores  //nolint:staticcheck // likewise
}

// server names the cluster in the title of every warning. Of several warnings with one title Terraform shows only the first,
// which in a plan for many clusters would hide all the others.
type server struct {
	protocol
	provider *kubecycle
}

// NewServer returns the provider as Terraform talks to it.
func NewServer(version string) tfprotov6.ProviderServer {
	p := &kubecycle{version: version}
	return server{protocol: providerserver.NewProtocol6(p)().(protocol), provider: p}
}

func (s server) nameCluster(diagnostics []*tfprotov6.Diagnostic) {
	shared := s.provider.shared.Load()
	if shared == nil || shared.ClusterName() == "" {
		return
	}
	for _, diagnostic := range diagnostics {
		if diagnostic.Severity == tfprotov6.DiagnosticSeverityWarning {
			diagnostic.Summary += " [" + shared.ClusterName() + "]"
		}
	}
}

func (s server) ReadResource(ctx context.Context, req *tfprotov6.ReadResourceRequest) (*tfprotov6.ReadResourceResponse, error) {
	resp, err := s.protocol.ReadResource(ctx, req)
	if err == nil {
		s.nameCluster(resp.Diagnostics)
	}
	return resp, err
}

func (s server) PlanResourceChange(ctx context.Context, req *tfprotov6.PlanResourceChangeRequest) (*tfprotov6.PlanResourceChangeResponse, error) {
	resp, err := s.protocol.PlanResourceChange(ctx, req)
	if err == nil {
		s.nameCluster(resp.Diagnostics)
	}
	return resp, err
}

func (s server) ApplyResourceChange(ctx context.Context, req *tfprotov6.ApplyResourceChangeRequest) (*tfprotov6.ApplyResourceChangeResponse, error) {
	resp, err := s.protocol.ApplyResourceChange(ctx, req)
	if err == nil {
		s.nameCluster(resp.Diagnostics)
	}
	return resp, err
}

func (s server) ReadDataSource(ctx context.Context, req *tfprotov6.ReadDataSourceRequest) (*tfprotov6.ReadDataSourceResponse, error) {
	resp, err := s.protocol.ReadDataSource(ctx, req)
	if err == nil {
		s.nameCluster(resp.Diagnostics)
	}
	return resp, err
}

func (s server) PlanAction(ctx context.Context, req *tfprotov6.PlanActionRequest) (*tfprotov6.PlanActionResponse, error) {
	resp, err := s.protocol.PlanAction(ctx, req)
	if err == nil {
		s.nameCluster(resp.Diagnostics)
	}
	return resp, err
}
