package provider

import (
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources"
)

var (
	hookResources   = []func() resource.Resource{resources.NewNodeHook}
	hookDataSources = []func() datasource.DataSource{resources.NewBootHook}
)
