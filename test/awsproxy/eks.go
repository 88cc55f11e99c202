package awsproxy

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	jsonpatch "github.com/evanphx/json-patch/v5"
)

// A cluster created with these tags reports their values as its endpoint and certificate
// authority, in place of the Backing's.
const (
	EndpointTag  = "lab/endpoint"
	AuthorityTag = "lab/certificate-authority"
)

// eksAction names the operation behind one of EKS's REST routes.
func eksAction(r *http.Request) string {
	segments := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	isItem := len(segments)%2 == 0
	collection := segments[(len(segments)-1)/2*2]
	noun := map[string]string{
		"clusters": "Cluster", "node-groups": "Nodegroup", "addons": "Addon", "fargate-profiles": "FargateProfile",
		"pod-identity-associations": "PodIdentityAssociation",
	}[collection]
	switch {
	case r.Method == http.MethodPost:
		return "Create" + noun
	case r.Method == http.MethodDelete:
		return "Delete" + noun
	case isItem:
		return "Describe" + noun
	default:
		return "List" + noun + "s"
	}
}

// clusters gives an EKS cluster a real endpoint and, when it has subnets, its security group
// and the control plane's interfaces. Deleting it takes a while.
type clusters struct {
	proxy *Proxy

	mu     sync.Mutex
	byName map[string]*cluster
}

type cluster struct {
	patch         []byte
	securityGroup string
	// lastSeen answers for a cluster that moto has deleted, until goneAt.
	lastSeen Reply
	goneAt   time.Time
}

func newClusters(proxy *Proxy) *clusters {
	return &clusters{proxy: proxy, byName: map[string]*cluster{}}
}

func (c *clusters) layer(call *Call, next Handler) Reply {
	if call.Service != "eks" || !strings.HasSuffix(call.Action, "Cluster") {
		return next(call)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	ctx, name := context.WithoutCancel(call.Request.Context()), path.Base(call.Request.URL.Path)
	reply, known := next(call), c.byName[name]
	var err error
	switch {
	case reply.Status == http.StatusNotFound && known != nil && time.Now().Before(known.goneAt):
		reply = known.lastSeen
	case reply.Status == http.StatusNotFound && known != nil:
		delete(c.byName, name)
		if known.securityGroup != "" { // EKS tries once, and leaves a group that is in use
			_, _ = c.proxy.Inside.EC2.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &known.securityGroup})
		}
	case reply.Status != http.StatusOK:
	case call.Action == "CreateCluster":
		err = c.create(ctx, call.Body)
	case known == nil:
	case call.Action == "DeleteCluster":
		c.proxy.Interfaces.release(0, func(eni *Interface) bool { return eni.Description == "Amazon EKS "+name })
		if reply.Body, err = jsonpatch.MergePatch(reply.Body, known.patch); err == nil {
			reply.Body, err = jsonpatch.MergePatch(reply.Body, []byte(`{"cluster":{"status":"DELETING"}}`))
		}
		known.lastSeen, known.goneAt = reply, time.Now().Add(Linger)
	default:
		reply.Body, err = jsonpatch.MergePatch(reply.Body, known.patch)
	}
	if err != nil {
		return call.Broken(err)
	}
	return reply
}

func (c *clusters) create(ctx context.Context, request []byte) error {
	var asked struct {
		Name    string            `json:"name"`
		Tags    map[string]string `json:"tags"`
		Access  json.RawMessage   `json:"accessConfig"`
		Network struct {
			Subnets []string `json:"subnetIds"`
		} `json:"resourcesVpcConfig"`
	}
	if err := json.Unmarshal(request, &asked); err != nil {
		return err
	}
	created := &cluster{}
	backing := c.proxy.backing
	fields := []string{fmt.Sprintf(`"endpoint":%q,"certificateAuthority":{"data":%q}`,
		cmp.Or(asked.Tags[EndpointTag], backing.Endpoint), cmp.Or(asked.Tags[AuthorityTag], backing.Authority))}
	fields = append(fields, `"kubernetesNetworkConfig":{"serviceIpv4Cidr":"172.20.0.0/16","ipFamily":"ipv4"}`)
	if asked.Access != nil {
		fields = append(fields, `"accessConfig":`+string(asked.Access))
	}
	if subnets := asked.Network.Subnets; len(subnets) > 0 {
		vpc, err := c.proxy.vpcOf(ctx, subnets[0])
		if err != nil {
			return err
		}
		group, err := c.proxy.Moto.EC2.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
			VpcId: &vpc, GroupName: aws.String(fmt.Sprintf("eks-cluster-sg-%s-%d", asked.Name, time.Now().UnixMilli()%1e9)),
			Description: aws.String("EKS created security group"),
			TagSpecifications: TagSpecifications(
				ec2types.ResourceTypeSecurityGroup,
				map[string]string{"aws:eks:cluster-name": asked.Name, "kubernetes.io/cluster/" + asked.Name: "owned"},
			),
		})
		if err != nil {
			return err
		}
		created.securityGroup = *group.GroupId
		c.proxy.Interfaces.Put(
			Interface{Description: "Amazon EKS " + asked.Name, VPC: vpc, Subnet: subnets[0], Groups: []string{*group.GroupId}, Service: "eks", DeviceIndex: 1},
		)
		fields = append(fields, fmt.Sprintf(`"resourcesVpcConfig":{"vpcId":%q,"clusterSecurityGroupId":%q}`, vpc, *group.GroupId))
	}
	created.patch = []byte(`{"cluster":{` + strings.Join(fields, ",") + `}}`)
	c.byName[asked.Name] = created
	return nil
}

func (c *clusters) securityGroupOf(name string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byName[name].securityGroup
}
