package fakeapi

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"sync"

	jsonpatch "github.com/evanphx/json-patch/v5"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
)

// Write is a change that a client asks for.
type Write struct {
	// Before is nil for a new object, and After for one that is deleted or evicted.
	Before, After Object
	Eviction      bool
}

// Server is one client's way to a Store.
type Server struct {
	Store *Store
	// Lock is held for each request, and not while a watch waits.
	Lock sync.Locker
	// Admit, unless it is nil, may refuse or delay any request. It is called without the Lock.
	Admit func(*http.Request) error
	// Write, unless it is nil, carries out each write in place of Store.Apply.
	Write func(Write) error
}

// Apply carries out a write.
func (s *Store) Apply(write Write) {
	if write.After == nil {
		s.Remove(write.Before)
	} else {
		s.Put(write.After)
	}
}

// Config reaches the server with no socket, and with no rate limit.
func (s *Server) Config() *rest.Config {
	return &rest.Config{Host: "http://127.0.0.1:1", Transport: s, RateLimiter: flowcontrol.NewFakeAlwaysRateLimiter()}
}

// kinds gives the kind of each resource.
var kinds = sync.OnceValue(func() map[schema.GroupVersionResource]schema.GroupVersionKind {
	found := map[schema.GroupVersionResource]schema.GroupVersionKind{}
	for kind := range scheme.Scheme.AllKnownTypes() {
		resource, _ := meta.UnsafeGuessKindToResource(kind)
		found[resource] = kind
	}
	return found
})

// request is one for an object, or for all of a resource.
type request struct {
	*http.Request
	resource                     schema.GroupVersionResource
	kind                         schema.GroupVersionKind
	goType                       reflect.Type
	namespace, name, subresource string
}

func parse(original *http.Request) request {
	r := request{Request: original}
	parts := strings.Split(strings.Replace(r.URL.Path, "/api/", "/apis//", 1), "/")
	parts = append(parts, "", "", "", "", "", "", "")[2:]
	r.resource = schema.GroupVersionResource{Group: parts[0], Version: parts[1]}
	parts = parts[2:]
	if parts[0] == "namespaces" && parts[2] != "" {
		r.namespace, parts = parts[1], parts[2:]
	}
	r.resource.Resource, r.name, r.subresource = parts[0], parts[1], parts[2]
	r.kind = kinds()[r.resource]
	if object, err := scheme.Scheme.New(r.kind); err == nil {
		r.goType = reflect.TypeOf(object)
	}
	return r
}

// RoundTrip implements http.RoundTripper.
func (s *Server) RoundTrip(original *http.Request) (*http.Response, error) {
	r := parse(original)
	if s.Admit != nil {
		if err := s.Admit(original); err != nil {
			return r.refuse(err)
		}
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	if r.URL.Path == "/version" {
		return response(http.StatusOK, runtime.ContentTypeJSON, io.NopCloser(strings.NewReader(`{"gitVersion": "v1.34.0"}`))), nil
	}
	if r.URL.Query().Get("watch") == "true" {
		return response(http.StatusOK, runtime.ContentTypeJSON, s.Store.watch(r)), nil
	}
	s.Lock.Lock()
	defer s.Lock.Unlock()
	answer, err := s.serve(r)
	if err != nil {
		return r.refuse(err)
	}
	return r.answer(http.StatusOK, answer)
}

func (s *Server) serve(r request) (runtime.Object, error) {
	switch {
	case r.goType == nil:
		return nil, apierrors.NewNotFound(r.resource.GroupResource(), r.name)
	case r.name == "" && r.Method == http.MethodGet:
		return s.list(r)
	case r.name == "":
		return s.create(r)
	}
	stored := s.Store.get(r.goType, r.namespace, r.name)
	switch {
	case stored == nil:
		return nil, apierrors.NewNotFound(r.resource.GroupResource(), r.name)
	case r.Method == http.MethodGet:
		return stored, nil
	case r.Method == http.MethodDelete, r.subresource == "eviction":
		return &metav1.Status{Status: metav1.StatusSuccess}, s.write(Write{Before: stored, Eviction: r.subresource != ""})
	}
	changed, err := r.body(stored)
	if err != nil {
		return nil, err
	}
	if changed.GetResourceVersion() != stored.GetResourceVersion() {
		return nil, apierrors.NewConflict(r.resource.GroupResource(), r.name, errors.New("the object has been modified"))
	}
	return changed, s.write(Write{Before: stored, After: changed})
}

func (s *Server) write(write Write) error {
	if s.Write != nil {
		return s.Write(write)
	}
	s.Store.Apply(write)
	return nil
}

func (s *Server) create(r request) (runtime.Object, error) {
	object, err := r.body(nil)
	if err != nil {
		return nil, err
	}
	if review, isReview := object.(*authorizationv1.SelfSubjectAccessReview); isReview {
		review.Status.Allowed = true
		return review, nil
	}
	object.SetNamespace(r.namespace)
	if s.Store.get(r.goType, r.namespace, object.GetName()) != nil && object.GetName() != "" {
		return nil, apierrors.NewAlreadyExists(r.resource.GroupResource(), object.GetName())
	}
	if r.URL.Query().Has("dryRun") {
		return object, nil
	}
	return object, s.write(Write{After: object})
}

func (s *Server) list(r request) (runtime.Object, error) {
	byLabel, badLabels := labels.Parse(r.URL.Query().Get("labelSelector"))
	byField, badFields := fields.ParseSelector(r.URL.Query().Get("fieldSelector"))
	list, unknown := scheme.Scheme.New(r.kind.GroupVersion().WithKind(r.kind.Kind + "List"))
	if err := errors.Join(badLabels, badFields, unknown); err != nil {
		return nil, err
	}
	objects, version := s.Store.list(r.goType)
	var items []runtime.Object
	for _, object := range objects {
		own := fields.Set{metav1.ObjectNameField: object.GetName()}
		if pod, isPod := object.(*corev1.Pod); isPod {
			own["spec.nodeName"] = pod.Spec.NodeName
		}
		inNamespace := r.namespace == "" || r.namespace == object.GetNamespace()
		if inNamespace && byLabel.Matches(labels.Set(object.GetLabels())) && byField.Matches(own) {
			items = append(items, object)
		}
	}
	list.(metav1.ListInterface).SetResourceVersion(strconv.Itoa(version))
	return list, meta.SetList(list, items)
}

// body gives the object that a request sends, or that its merge patch makes of the stored one.
func (r request) body(stored Object) (Object, error) {
	text, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	object := reflect.New(r.goType.Elem()).Interface().(Object)
	if r.Method != http.MethodPatch {
		return object, runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), text, object)
	}
	before, err := json.Marshal(stored)
	if err != nil {
		return nil, err
	}
	after, err := jsonpatch.MergePatch(before, text)
	if err != nil {
		return nil, err
	}
	return object, json.Unmarshal(after, object)
}

func (r request) refuse(err error) (*http.Response, error) {
	refusal, isStatus := errors.AsType[*apierrors.StatusError](err)
	if !isStatus {
		refusal = apierrors.NewBadRequest(err.Error())
	}
	return r.answer(int(refusal.ErrStatus.Code), new(refusal.ErrStatus))
}

func (r request) answer(status int, object runtime.Object) (*http.Response, error) {
	mediaType := runtime.ContentTypeJSON
	if strings.HasPrefix(r.Header.Get("Accept"), runtime.ContentTypeProtobuf) {
		mediaType = runtime.ContentTypeProtobuf
	}
	body, err := encode(object, mediaType)
	return response(status, mediaType, io.NopCloser(bytes.NewReader(body))), err
}

// encode names the kind on a shallow copy, since the object may be shared.
func encode(object runtime.Object, mediaType string) ([]byte, error) {
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	if err != nil {
		return nil, err
	}
	copied := reflect.New(reflect.TypeOf(object).Elem())
	copied.Elem().Set(reflect.ValueOf(object).Elem())
	named := copied.Interface().(runtime.Object)
	named.GetObjectKind().SetGroupVersionKind(kinds[0])
	format, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), mediaType)
	return runtime.Encode(format.Serializer, named)
}

func response(status int, mediaType string, body io.ReadCloser) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{"Content-Type": {mediaType}}, Body: body}
}
