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

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	jsonpatch "github.com/evanphx/json-patch/v5"
)

// GroupTag on a managed node group names the Auto Scaling group behind it, which goes when it goes.
const GroupTag = "lab/auto-scaling-group"

// NodeGroup is a managed node group that EKS is to launch instances for.
type NodeGroup struct {
	Cluster, Name         string
	Subnet, SecurityGroup string
	Release               string
	Size, Max             int32
}

type nodeGroup struct {
	scalingGroup string
	// updateConfig is as it was asked for, which moto forgets.
	updateConfig json.RawMessage
}

// nodeGroups ties a managed node group to a real Auto Scaling group: the one in its tag, or else a new one of the size that it asks for.
type nodeGroups struct {
	*clusters

	mu     sync.Mutex
	byPath map[string]nodeGroup
}

func (n *nodeGroups) layer(call *Call, next Handler) Reply {
	reply := next(call)
	if !strings.HasSuffix(call.Action, "Nodegroup") || reply.Status != http.StatusOK {
		return reply
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	ctx, err := context.WithoutCancel(call.Request.Context()), error(nil)
	known := n.byPath[call.Request.URL.Path]
	switch group := known.scalingGroup; {
	case call.Action == "CreateNodegroup":
		err = n.create(ctx, call)
	case group == "":
	case call.Action == "DeleteNodegroup":
		_, err = n.proxy.Inside.AutoScaling.DeleteAutoScalingGroup(
			ctx,
			&autoscaling.DeleteAutoScalingGroupInput{AutoScalingGroupName: &group, ForceDelete: aws.Bool(true)},
		)
	default:
		// Moto makes up a key pair for remote access, which would have hashicorp/aws replace the group.
		patch := fmt.Appendf(nil, `{"nodegroup":{"remoteAccess":null,"resources":{"autoScalingGroups":[{"name":%q}]},"updateConfig":%s}}`,
			group, cmp.Or(string(known.updateConfig), "null"))
		reply.Body, err = jsonpatch.MergePatch(reply.Body, patch)
	}
	if err != nil {
		return call.Broken(err)
	}
	return reply
}

func (n *nodeGroups) create(ctx context.Context, call *Call) (err error) {
	var asked struct {
		Name         string            `json:"nodegroupName"`
		Tags         map[string]string `json:"tags"`
		Release      string            `json:"releaseVersion"`
		Subnets      []string          `json:"subnets"`
		UpdateConfig json.RawMessage   `json:"updateConfig"`
		Scaling      struct {
			Size int32 `json:"desiredSize"`
			Max  int32 `json:"maxSize"`
		} `json:"scalingConfig"`
	}
	if err := json.Unmarshal(call.Body, &asked); err != nil {
		return err
	}
	group, cluster := asked.Tags[GroupTag], path.Base(path.Dir(call.Request.URL.Path))
	if group == "" && asked.Scaling.Size > 0 {
		group, err = n.proxy.backing.Launch(ctx, NodeGroup{
			Cluster: cluster, Name: asked.Name, Subnet: asked.Subnets[0], SecurityGroup: n.securityGroupOf(cluster),
			Release: asked.Release, Size: asked.Scaling.Size, Max: asked.Scaling.Max,
		})
	}
	n.byPath[call.Request.URL.Path+"/"+asked.Name] = nodeGroup{group, asked.UpdateConfig}
	return err
}
