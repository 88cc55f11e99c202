package karpenter

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

const (
	group      = "karpenter.sh"
	apiVersion = group + "/v1"
	awsGroup   = "karpenter.k8s.aws"
)

// API is what the method needs of Kubernetes. An object that does not exist is nil.
type API interface {
	NodePool(ctx context.Context, name string) (*NodePool, error)
	EC2NodeClass(ctx context.Context, name string) (*EC2NodeClass, error)
	NodeClaim(ctx context.Context, name string) (*NodeClaim, error)
	// NodeClaims returns those of all NodePools if pool is empty.
	NodeClaims(ctx context.Context, pool string) ([]NodeClaim, error)
	Node(ctx context.Context, ref kube.NodeRef) (*corev1.Node, error)
	PodsOn(ctx context.Context, nodes ...string) ([]*corev1.Pod, error)
	// LastWarning is the message of the latest such Event about a NodeClaim, also one that is gone.
	LastWarning(ctx context.Context, claim string) (string, error)

	CreateNodeClaim(ctx context.Context, claim NodeClaim) error
	RemoveAnnotations(ctx context.Context, claim string, keys ...string) error
	DeleteNodeClaim(ctx context.Context, name string) error
}

// NodePool is the part of one that a roll reads.
type NodePool struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Template struct {
			Metadata metav1.ObjectMeta `json:"metadata"`
			Spec     Spec              `json:"spec"`
		} `json:"template"`
		Limits     corev1.ResourceList `json:"limits"`
		Replicas   *int64              `json:"replicas"`
		Disruption struct {
			Budgets []Budget `json:"budgets"`
		} `json:"disruption"`
	} `json:"spec"`
	Status Status `json:"status"`
}

// EC2NodeClass is the part of one that a roll reads.
type EC2NodeClass struct {
	metav1.ObjectMeta `json:"metadata"`

	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
		AMIs       []ami              `json:"amis"`
	} `json:"status"`
}

type ami struct {
	ID           string       `json:"id"`
	Requirements requirements `json:"requirements"`
}

// NodeClaim is Karpenter's request for one machine.
type NodeClaim struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   Spec   `json:"spec"`
	Status Status `json:"status,omitzero"`
}

// Spec is a NodeClaim's. It keeps the fields that this release does not know, so that a claim has all of its template.
type Spec map[string]json.RawMessage

// fieldOf is zero for a field that is not set. The API server has checked its type.
func fieldOf[T any](spec Spec, name string) (value T) {
	_ = json.Unmarshal(spec[name], &value)
	return value
}

// Status is that of a NodePool or a NodeClaim.
type Status struct {
	Conditions  []metav1.Condition  `json:"conditions"`
	ProviderID  string              `json:"providerID"`
	ImageID     string              `json:"imageID"`
	Capacity    corev1.ResourceList `json:"capacity"`
	Allocatable corev1.ResourceList `json:"allocatable"`
}

// Client implements API.
type Client struct{ *kube.Client }

func (c Client) request(verb, resource string) *rest.Request {
	return c.requestIn(group, verb, resource)
}

func (c Client) requestIn(group, verb, resource string) *rest.Request {
	return c.Discovery().RESTClient().Verb(verb).AbsPath("apis", group, "v1").Resource(resource).SetHeader("Accept", runtime.ContentTypeJSON)
}

func read[T any](ctx context.Context, what string, request *rest.Request) (object *T, _ error) {
	result := request.Do(ctx)
	body, _ := result.Raw()
	err := result.Error()
	if err == nil {
		err = json.Unmarshal(body, &object)
	}
	return object, kube.IgnoreNotFound("read "+what, err)
}

// NodePool implements API.
func (c Client) NodePool(ctx context.Context, name string) (*NodePool, error) {
	return read[NodePool](ctx, "NodePool "+name, c.request(http.MethodGet, "nodepools").Name(name))
}

// EC2NodeClass implements API.
func (c Client) EC2NodeClass(ctx context.Context, name string) (*EC2NodeClass, error) {
	return read[EC2NodeClass](ctx, "EC2NodeClass "+name, c.requestIn(awsGroup, http.MethodGet, "ec2nodeclasses").Name(name))
}

// NodeClaim implements API.
func (c Client) NodeClaim(ctx context.Context, name string) (*NodeClaim, error) {
	return read[NodeClaim](ctx, "NodeClaim "+name, c.request(http.MethodGet, "nodeclaims").Name(name))
}

// NodeClaims implements API.
func (c Client) NodeClaims(ctx context.Context, pool string) ([]NodeClaim, error) {
	request := c.request(http.MethodGet, "nodeclaims").Param("labelSelector", strings.TrimSuffix(kube.NodePoolLabel+"="+pool, "="))
	list, err := read[struct{ Items []NodeClaim }](ctx, "NodeClaims", request)
	if list == nil {
		return nil, err
	}
	return list.Items, err
}

// LastWarning implements API.
func (c Client) LastWarning(ctx context.Context, claim string) (string, error) {
	about := fields.Set{"involvedObject.kind": "NodeClaim", "involvedObject.name": claim, "type": corev1.EventTypeWarning}
	events, err := kube.List[*corev1.Event](ctx, "Events", c.CoreV1().Events(metav1.NamespaceDefault).List, metav1.ListOptions{FieldSelector: about.String()})
	if len(events) == 0 {
		return "", err
	}
	return slices.MaxFunc(events, func(a, b *corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }).Message, err
}

// CreateNodeClaim implements API. One of that name is no error.
func (c Client) CreateNodeClaim(ctx context.Context, claim NodeClaim) error {
	body, err := json.Marshal(claim)
	if err == nil {
		err = c.request(http.MethodPost, "nodeclaims").SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body).Do(ctx).Error()
	}
	if err == nil || apierrors.IsAlreadyExists(err) {
		return nil
	}
	return fmt.Errorf("create NodeClaim %s: %w", claim.Name, err)
}

// RemoveAnnotations implements API.
func (c Client) RemoveAnnotations(ctx context.Context, claim string, keys ...string) error {
	removed := map[string]*string{}
	for _, key := range keys {
		removed[key] = nil
	}
	patch, err := json.Marshal(map[string]map[string]map[string]*string{"metadata": {"annotations": removed}})
	if err == nil {
		err = c.request(http.MethodPatch, "nodeclaims").Name(claim).SetHeader("Content-Type", string(types.MergePatchType)).Body(patch).Do(ctx).Error()
	}
	return kube.IgnoreNotFound("update NodeClaim "+claim, err)
}

// DeleteNodeClaim implements API.
func (c Client) DeleteNodeClaim(ctx context.Context, name string) error {
	return kube.IgnoreNotFound("delete NodeClaim "+name, c.request(http.MethodDelete, "nodeclaims").Name(name).Do(ctx).Error())
}
