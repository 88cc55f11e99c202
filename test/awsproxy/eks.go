package awsproxy

import (
	"encoding/json"
	"net/http"
	"path"
	"strings"
	"sync"

	jsonpatch "github.com/evanphx/json-patch/v5"
)

// A cluster created with these tags reports their values as its endpoint and certificate
// authority, in place of the ones that moto makes up.
const (
	EndpointTag  = "lab/endpoint"
	AuthorityTag = "lab/certificate-authority"
)

// eksAction names the operation behind one of EKS's REST routes.
func eksAction(r *http.Request) string {
	segments := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	isItem := len(segments)%2 == 0
	collection := segments[(len(segments)-1)/2*2]
	noun := map[string]string{"clusters": "Cluster", "node-groups": "Nodegroup", "addons": "Addon", "fargate-profiles": "FargateProfile"}[collection]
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

// clusters gives EKS clusters a real endpoint.
type clusters struct {
	mu      sync.Mutex
	patches map[string][]byte
}

func newClusters() *clusters { return &clusters{patches: map[string][]byte{}} }

func (c *clusters) layer(call *Call, next Handler) Reply {
	reply := next(call)
	if call.Service != "eks" || reply.Status != http.StatusOK {
		return reply
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var err error
	switch patch := c.patches[path.Base(call.Request.URL.Path)]; {
	case call.Action == "CreateCluster":
		err = c.remember(call.Body)
	case call.Action == "DescribeCluster" && patch != nil:
		reply.Body, err = jsonpatch.MergePatch(reply.Body, patch)
	}
	if err != nil {
		return call.Broken(err)
	}
	return reply
}

func (c *clusters) remember(createRequest []byte) error {
	var created struct {
		Name string            `json:"name"`
		Tags map[string]string `json:"tags"`
	}
	if err := json.Unmarshal(createRequest, &created); err != nil {
		return err
	}
	delete(c.patches, created.Name)
	if endpoint := created.Tags[EndpointTag]; endpoint != "" {
		c.patches[created.Name] = []byte(`{"cluster":{"endpoint":"` + endpoint + `","certificateAuthority":{"data":"` + created.Tags[AuthorityTag] + `"}}}`)
	}
	return nil
}
