package fakeapi

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
)

// stream is the body of a watch of a whole resource.
type stream struct {
	store   *Store
	goType  reflect.Type
	version int
	unread  bytes.Buffer
	ended   <-chan struct{}
	end     context.CancelFunc
}

func (s *Store) watch(r request) io.ReadCloser {
	version, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
	seconds, _ := strconv.Atoi(r.URL.Query().Get("timeoutSeconds"))
	ctx, cancel := context.WithTimeout(r.Context(), time.Duration(seconds)*time.Second)
	return &stream{store: s, goType: r.goType, version: version, ended: ctx.Done(), end: cancel}
}

func (s *stream) Read(p []byte) (int, error) {
	for s.unread.Len() == 0 {
		changes, more := s.store.changesAfter(s.goType, s.version)
		for _, change := range changes {
			object, err := encode(change.object, runtime.ContentTypeJSON)
			if err != nil {
				return 0, err
			}
			fmt.Fprintf(&s.unread, `{"type":%q,"object":%s}`, change.event, object)
			s.version = change.version
		}
		if len(changes) == 0 {
			select {
			case <-more:
			case <-s.ended:
				return 0, io.EOF
			}
		}
	}
	return s.unread.Read(p)
}

func (s *stream) Close() error {
	s.end()
	return nil
}
