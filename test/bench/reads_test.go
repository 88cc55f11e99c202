//go:build cluster

package bench

import (
	"bytes"
	"encoding/binary"
	"net/http"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/kubernetes/scheme"
)

// objectsRead counts what the API server sends in answer to reads: one for a get, the items of a list, and the events of a watch.
type objectsRead struct{ atomic.Int64 }

func (o *objectsRead) intercept(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if r.Method != http.MethodGet {
		next.ServeHTTP(w, r)
		return
	}
	r.Header.Set("Accept-Encoding", "identity")
	tee := &teeWriter{ResponseWriter: w}
	if r.URL.Query().Has("watch") {
		tee.events = o
	}
	if next.ServeHTTP(tee, r); tee.events != nil {
		return
	}
	if object, _, err := scheme.Codecs.UniversalDeserializer().Decode(tee.body.Bytes(), nil, nil); err == nil && meta.IsListType(object) {
		o.Add(int64(meta.LenList(object)))
	} else {
		o.Add(1)
	}
}

type teeWriter struct {
	http.ResponseWriter
	body bytes.Buffer
	// events is set for a watch, whose protobuf events each follow their length.
	events *objectsRead
}

func (t *teeWriter) Unwrap() http.ResponseWriter { return t.ResponseWriter }

func (t *teeWriter) Write(data []byte) (int, error) {
	t.body.Write(data)
	for t.events != nil && t.body.Len() >= 4 && t.body.Len() >= 4+int(binary.BigEndian.Uint32(t.body.Bytes())) {
		t.body.Next(4 + int(binary.BigEndian.Uint32(t.body.Bytes())))
		t.events.Add(1)
	}
	return t.ResponseWriter.Write(data)
}
