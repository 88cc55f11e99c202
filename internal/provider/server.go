package provider

import (
	"context"
	"sync"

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
	// actions is held for reading by each that is running.
	actions *sync.RWMutex
}

// NewServer returns the provider as Terraform talks to it.
func NewServer(version string) tfprotov6.ProviderServer {
	p := &kubecycle{version: version}
	return server{protocol: providerserver.NewProtocol6(p)().(protocol), provider: p, actions: &sync.RWMutex{}}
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

func (s server) InvokeAction(ctx context.Context, req *tfprotov6.InvokeActionRequest) (*tfprotov6.InvokeActionServerStream, error) {
	stream, err := s.protocol.InvokeAction(ctx, req)
	if err != nil {
		return nil, err
	}
	return &tfprotov6.InvokeActionServerStream{Events: func(send func(tfprotov6.InvokeActionEvent) bool) {
		s.actions.RLock()
		defer s.actions.RUnlock()
		stream.Events(send)
	}}, nil
}

// StopProvider returns only once the actions have ended. The SDK drops whatever one sends after that, its error too,
// and Terraform would report a success.
func (s server) StopProvider(ctx context.Context, req *tfprotov6.StopProviderRequest) (*tfprotov6.StopProviderResponse, error) {
	resp, err := s.protocol.StopProvider(ctx, req)
	s.actions.Lock()
	defer s.actions.Unlock()
	return resp, err
}
