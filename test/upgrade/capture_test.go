//go:build cluster

package upgrade

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubecycle/terraform-provider-kubecycle/test/awsproxy"
	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

// heldWrite is a write that has not been passed on yet. The provider gets its reply once answer is closed.
type heldWrite struct {
	step     step
	forward  func() (accepted bool)
	answer   chan struct{}
	canceled <-chan struct{}
}

// holdWrites hands over the provider's writes to Kubernetes and AWS, so that they happen one at a time.
func (c *site) holdWrites() <-chan heldWrite {
	writes := make(chan heldWrite)
	hold := func(s step, r *http.Request, forward func() bool) {
		write := heldWrite{step: s, forward: forward, answer: make(chan struct{}), canceled: r.Context().Done()}
		select {
		case writes <- write:
		case <-c.T.Context().Done():
		}
		select {
		case <-write.answer:
		case <-c.T.Context().Done():
		}
	}
	c.Gateway.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !labtest.IsWork(lab.RequestOf(r)) {
			next.ServeHTTP(w, r)
			return
		}
		s, err := kubernetesStep(r)
		if err != nil {
			c.T.Errorf("cannot record %s: %v", s.Kubernetes, err)
		}
		reply := httptest.NewRecorder()
		hold(s, r, func() bool { next.ServeHTTP(reply, r); return reply.Code < http.StatusMultipleChoices })
		maps.Copy(w.Header(), reply.Header())
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w)
	})
	c.AWS.Intercept(func(call *awsproxy.Call, next awsproxy.Handler) awsproxy.Reply {
		if !call.IsWrite() {
			return next(call)
		}
		reply := call.Fail(http.StatusForbidden, "AccessDenied", "The test has ended")
		hold(awsStep(call), call.Request, func() bool { reply = next(call); return reply.Status < http.StatusMultipleChoices })
		return reply
	})
	return writes
}

func kubernetesStep(r *http.Request) (step, error) {
	s := step{Kubernetes: r.Method + " " + r.URL.Path}
	if r.URL.Query().Has("dryRun") {
		s.Kubernetes += "?dryRun=All"
	}
	body, err := io.ReadAll(r.Body)
	if r.Body = io.NopCloser(bytes.NewReader(body)); err != nil || len(body) == 0 {
		return s, err
	}
	if contentType := r.Header.Get("Content-Type"); r.Method == http.MethodPatch {
		s.ContentType = contentType
	} else if contentType == runtime.ContentTypeProtobuf {
		decoded, kind, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
		if err != nil {
			return s, err
		}
		decoded.GetObjectKind().SetGroupVersionKind(*kind)
		body = []byte(encode(decoded))
	}
	var object map[string]any
	if err := json.Unmarshal(body, &object); err != nil {
		return s, err
	}
	// These hold only in the cluster that was recorded.
	for _, field := range []string{"resourceVersion", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(object, "metadata", field)
	}
	unstructured.RemoveNestedField(object, "preconditions", "resourceVersion")
	if object["kind"] == "ConfigMap" {
		data, _, _ := unstructured.NestedStringMap(object, "data")
		s.Records = map[string]json.RawMessage{}
		for key, record := range data {
			s.Records[key] = json.RawMessage(record)
		}
		unstructured.RemoveNestedField(object, "data")
		unstructured.RemoveNestedField(object, "metadata", "uid")
	}
	s.Body = json.RawMessage(encode(object))
	return s, nil
}

func awsStep(call *awsproxy.Call) step {
	s := step{AWS: call.Service + " " + call.Request.Method + " " + call.Request.URL.RequestURI(), Form: map[string]string{}}
	for key := range call.Form {
		s.Form[key] = call.Form.Get(key)
	}
	if len(s.Form) == 0 {
		s.Body = call.Body
	}
	return s
}
