package provider

import (
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/resource"
)

var (
	hookResources   = []func() resource.Resource{}
	hookDataSources = []func() datasource.DataSource{}
)
