package provider

import (
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/resource"
)

var (
	teardownResources   = []func() resource.Resource{}
	teardownDataSources = []func() datasource.DataSource{}
)
