package nodes

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/clients"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/cri"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// groupLabels name a node's group: in EKS, Karpenter, eksctl and kops.
var groupLabels = []string{"eks.amazonaws.com/nodegroup", kube.NodePoolLabel, "alpha.eksctl.io/nodegroup-name", "kops.k8s.io/instancegroup"}

type nodes struct{ tf.Reading }

// Each fact is a flat map by node, since Terraform slows to minutes on thousands of nested objects.
type nodesModel struct {
	NodeSelector types.Map  `tfsdk:"node_selector"`
	ReadKubelets types.Bool `tfsdk:"read_kubelet_config"`

	Names            types.List `tfsdk:"names"`
	Runtimes         types.Map  `tfsdk:"runtimes"`
	RuntimeVersions  types.Map  `tfsdk:"runtime_versions"`
	KubeletVersions  types.Map  `tfsdk:"kubelet_versions"`
	OSImages         types.Map  `tfsdk:"os_images"`
	Groups           types.Map  `tfsdk:"groups"`
	RuntimeCounts    types.Map  `tfsdk:"runtime_counts"`
	Sockets          types.Map  `tfsdk:"sockets"`
	GracefulShutdown types.Map  `tfsdk:"graceful_shutdown"`
}

// NewDataSource returns the data source kubecycle_nodes.
func NewDataSource() datasource.DataSource { return &nodes{} }

func (*nodes) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_nodes"
}

func (*nodes) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	byNode := func(description string, element attr.Type) schema.Attribute {
		return schema.MapAttribute{MarkdownDescription: description, ElementType: element, Computed: true}
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "What each node runs. Every fact is a map by node name.",
		Attributes: map[string]schema.Attribute{
			"node_selector": schema.MapAttribute{
				MarkdownDescription: "Labels that a node must have. Defaults to all nodes.",
				ElementType:         types.StringType, Optional: true, Validators: tf.LabelValidators(),
			},
			"read_kubelet_config": schema.BoolAttribute{
				MarkdownDescription: "Also asks each kubelet, for `sockets` and `graceful_shutdown`. That takes one request a node, " +
					"and `get` on `nodes/proxy`, which is a powerful permission. " +
					"A kubelet that does not answer is left out, with a warning.",
				Optional: true,
			},
			"names": schema.ListAttribute{
				MarkdownDescription: "The nodes' names, sorted.", ElementType: types.StringType, Computed: true,
			},
			"runtimes":         byNode("The container runtime, such as `containerd`.", types.StringType),
			"runtime_versions": byNode("The runtime's version, as the node reports it.", types.StringType),
			"kubelet_versions": byNode("The kubelet's version.", types.StringType),
			"os_images":        byNode("The OS image.", types.StringType),
			"groups": byNode("The managed node group, Karpenter NodePool, eksctl node group or kops instance group, "+
				"from the node's labels. A node with none of them is left out.", types.StringType),
			"runtime_counts": byNode("The number of nodes by runtime. "+
				"`docker`, `containerd` and `cri-o` are always present.", types.Int64Type),
			"sockets": byNode("The host path of the kubelet's CRI socket. "+
				"Kubelets before 1.27 do not report it.", types.StringType),
			"graceful_shutdown": byNode("Whether graceful node shutdown is on.", types.BoolType),
		},
	}
}

func (d *nodes) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	var m nodesModel
	resp.Diagnostics.Append(req.Config.Get(ctx, &m)...)
	cluster, err := d.Clients.Connect(ctx)
	if tf.Failed(&resp.Diagnostics, tf.CannotConnect, err) {
		return
	}
	found, err := cluster.Nodes(ctx, labels.SelectorFromSet(tf.StringsOf(m.NodeSelector)))
	if tf.Failed(&resp.Diagnostics, "Cannot read the nodes", err) {
		return
	}
	m.describe(found)
	if m.ReadKubelets.ValueBool() && !m.askKubelets(ctx, cluster, found, &resp.Diagnostics) {
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

func (m *nodesModel) describe(found []*corev1.Node) {
	var names []string
	runtimes, versions, kubelets := map[string]string{}, map[string]string{}, map[string]string{}
	images, groups := map[string]string{}, map[string]string{}
	counts := map[string]int64{}
	for _, runtime := range cri.Runtimes {
		counts[string(runtime)] = 0
	}
	for _, node := range found {
		name, info := node.Name, node.Status.NodeInfo
		runtime, version, _ := strings.Cut(info.ContainerRuntimeVersion, "://")
		runtime = cmp.Or(runtime, "unknown")
		names = append(names, name)
		runtimes[name], versions[name], kubelets[name], images[name] = runtime, version, info.KubeletVersion, info.OSImage
		counts[runtime]++
		for _, label := range groupLabels {
			if group := node.Labels[label]; group != "" && groups[name] == "" {
				groups[name] = group
			}
		}
	}
	countValues := map[string]attr.Value{}
	for runtime, count := range counts {
		countValues[runtime] = types.Int64Value(count)
	}
	slices.Sort(names)
	m.Names, m.RuntimeCounts = tf.StringList(names), types.MapValueMust(types.Int64Type, countValues)
	m.Runtimes, m.RuntimeVersions, m.KubeletVersions = tf.StringMap(runtimes), tf.StringMap(versions), tf.StringMap(kubelets)
	m.OSImages, m.Groups = tf.StringMap(images), tf.StringMap(groups)
}

func (m *nodesModel) askKubelets(ctx context.Context, cluster *clients.Cluster, found []*corev1.Node, diags *diag.Diagnostics) bool {
	var mu sync.Mutex
	sockets, graceful := map[string]string{}, map[string]attr.Value{}
	silent, err := wait.Gather(ctx, found, func(ctx context.Context, node *corev1.Node) (wait.Problems, error) {
		config, err := cluster.KubeletConfig(ctx, node.Name)
		if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			return nil, err
		}
		if err != nil {
			return wait.Explain(err), nil
		}
		mu.Lock()
		defer mu.Unlock()
		graceful[node.Name] = types.BoolValue(config.GracefulShutdown())
		if config.Endpoint != "" {
			sockets[node.Name] = strings.TrimPrefix(config.Endpoint, "unix://")
		}
		return nil, nil
	})
	tf.Warned(diags, "Some kubelets did not answer", silent.Err())
	m.Sockets, m.GracefulShutdown = tf.StringMap(sockets), types.MapValueMust(types.BoolType, graceful)
	return !tf.Failed(diags, "Cannot read the kubelets' configuration", err)
}
