//go:build cluster

package upgrade

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
)

const (
	leaseName = "kubecycle"
	stateFile = "terraform.tfstate"
)

// replay repeats the steps as an administrator. It returns Terraform's state at the last, and who then held the Lease.
func (c *site) replay(s scenario, steps []step) (state, holder string) {
	now := c.look()
	var last step
	for i, recorded := range steps {
		if recorded.Kubernetes == "" && recorded.Then != nil {
			awaitNextSecond(now.nodes)
		}
		c.repeat(s, recorded, c.aliases(now))
		if recorded.Then != nil {
			last.Then = recorded.Then
		}
		last.State, last.Lease = cmp.Or(recorded.State, last.State), cmp.Or(recorded.Lease, last.Lease)
		now = c.await(last.Then, fmt.Sprintf("step %d", i+1))
	}
	if last.State != "" {
		var missing []string
		state, missing = resolve(readFile(c.T, c.release.file(s, last.State)), c.aliases(now))
		require.Empty(c.T, missing, "the cluster lacks what the state names")
	}
	return state, last.Lease
}

func (c *site) repeat(s scenario, recorded step, aliases []alias) {
	event, missing := resolve(recorded.event(), aliases)
	// The pod that was nudged may have gone by itself.
	nudge := strings.Contains(event, "kubecycle.io/nudged")
	if nudge && missing != nil {
		return
	}
	require.Empty(c.T, missing, "the cluster lacks what a step names")
	var live step
	c.Must(json.Unmarshal([]byte(event), &live))
	switch {
	case live.Kubernetes != "":
		if err := c.sendToKubernetes(live); !nudge || !apierrors.IsNotFound(err) {
			require.NoError(c.T, err, live.Kubernetes)
		}
	case live.AWS != "":
		c.sendToAWS(live)
	case live.Operator != "":
		c.Must(s.operator(c.T.Context(), c, live.Operator))
	}
}

func (c *site) sendToKubernetes(s step) error {
	body := []byte(s.Body)
	if s.Records != nil {
		var configMap map[string]any
		c.Must(json.Unmarshal(body, &configMap))
		data := map[string]string{}
		for key, record := range s.Records {
			data[key] = string(record)
		}
		configMap["data"] = data
		body = []byte(encode(configMap))
	}
	method, path, _ := strings.Cut(s.Kubernetes, " ")
	var err error
	c.Eventually("a budget allows "+s.Kubernetes, func() bool {
		err = c.Kube.CoreV1().RESTClient().Verb(method).AbsPath(path).MaxRetries(0).
			SetHeader("Content-Type", cmp.Or(s.ContentType, runtime.ContentTypeJSON)).Body(body).Do(c.T.Context()).Error()
		return !apierrors.IsTooManyRequests(err)
	})
	return err
}

func (c *site) sendToAWS(s step) {
	body, contentType := string(s.Body), runtime.ContentTypeJSON
	if s.Form != nil {
		form := url.Values{}
		for key, value := range s.Form {
			form.Set(key, value)
		}
		body, contentType = form.Encode(), "application/x-www-form-urlencoded"
	}
	parts := strings.Fields(s.AWS)
	service, method, path := parts[0], parts[1], parts[2]
	request, err := http.NewRequestWithContext(c.T.Context(), method, c.AWS.URL+path, strings.NewReader(body))
	c.Must(err)
	request.Header.Set("Content-Type", contentType)
	// The local AWS reads the region and the service from this, and checks no signature.
	request.Header.Set("Authorization", fmt.Sprintf("AWS4-HMAC-SHA256 Credential=lab/20260101/%s/%s/aws4_request", awsproxy.Region, service))
	response, err := c.AWS.Client().Do(request)
	c.Must(err)
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(response.Body)
	c.Must(err)
	require.Equal(c.T, http.StatusOK, response.StatusCode, "%s: %s", s.event(), reply)
}

// leaveLease leaves a killed run's Lease, with one second to go.
func (c *site) leaveLease(holder string) {
	now := metav1.NewMicroTime(time.Now())
	_, err := c.Kube.CoordinationV1().Leases(metav1.NamespaceSystem).Create(c.T.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: leaseName},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: new(int32(1)), AcquireTime: &now, RenewTime: &now},
	}, metav1.CreateOptions{})
	c.Must(err)
}
