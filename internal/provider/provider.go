// Package provider holds the provider block and registers every type.
package provider

import (
	"context"
	"sync/atomic"

	"github.com/hashicorp/terraform-plugin-framework/action"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/cni"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/hooks"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/nodes"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/teardowns"
)

type kubecycle struct {
	version string
	// shared is nil until the provider is configured.
	shared atomic.Pointer[clients.Clients]
}

// New returns the provider's constructor.
func New(version string) func() provider.Provider {
	return func() provider.Provider { return &kubecycle{version: version} }
}

func (p *kubecycle) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName, resp.Version = "kubecycle", p.version
}

func (p *kubecycle) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	if req.ClientCapabilities.DeferralAllowed && !req.Config.Raw.IsFullyKnown() {
		resp.Deferred = &provider.Deferred{Reason: provider.DeferredReasonProviderConfigUnknown}
		return
	}
	settings := readSettings(ctx, req.Config, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}
	shared := clients.New(settings)
	p.shared.Store(shared)
	resp.ResourceData, resp.DataSourceData, resp.ActionData = shared, shared, shared
}

func (*kubecycle) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		cni.NewDaemonSet, cni.NewMigration, cni.NewVPCCNIRemoval,
		nodes.NewRuntimeMigration, nodes.NewRollout,
		hooks.NewNodeHook,
		teardowns.NewEKSTeardownGuard, teardowns.NewNodeGroupGuard, teardowns.NewNetworkSweep,
	}
}

func (*kubecycle) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{nodes.NewDataSource, nodes.NewPreview, cni.NewSocketMounts, teardowns.NewBlockers, hooks.NewBootHook}
}

func (*kubecycle) Actions(context.Context) []func() action.Action {
	return []func() action.Action{nodes.NewRollAction}
}
