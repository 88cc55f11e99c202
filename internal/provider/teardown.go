package provider

import (
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources"
)

var (
	teardownResources   = []func() resource.Resource{resources.NewEKSTeardownGuard, resources.NewNodeGroupGuard, resources.NewNetworkSweep, resources.NewVPCCNIRemoval}
	teardownDataSources = []func() datasource.DataSource{resources.NewTeardownBlockers}
)
