package kube

import (
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/fence"
)

// wire is the innermost round tripper. Below every rate limiter, retry and credential plugin, it sees each attempt just
// before it leaves, and every error that it sees is the network's.
type wire struct{ next http.RoundTripper }

func (w wire) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		return w.send(request)
	}
	return fence.Send(request, w.send)
}

func (w wire) send(request *http.Request) (*http.Response, error) {
	response, err := w.next.RoundTrip(request)
	if err != nil {
		return nil, connectionError{err}
	}
	response.Body = wireBody{response.Body}
	return response, nil
}

// WrappedRoundTripper lets client-go reach the transport, to close its connections.
func (w wire) WrappedRoundTripper() http.RoundTripper { return w.next }

type wireBody struct{ io.ReadCloser }

func (b wireBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = connectionError{err}
	}
	return n, err
}

// connectionError gives a type to the failures that net/http and http2 tell apart only by their text.
type connectionError struct{ error }

func (e connectionError) Unwrap() error { return e.error }

// ConnectionError is how the AWS SDK marks the same, and what wait.Transient looks for.
func (connectionError) ConnectionError() bool { return true }

// impatient is the outermost round tripper. client-go runs a credential plugin with no deadline, so one that hangs would
// hold its request past every timeout and interrupt.
type impatient struct{ next http.RoundTripper }

func (i impatient) RoundTrip(request *http.Request) (*http.Response, error) {
	type answer struct {
		response *http.Response
		err      error
	}
	ctx, answers := request.Context(), make(chan answer)
	go func() {
		response, err := i.next.RoundTrip(request)
		select {
		case answers <- answer{response, err}:
		case <-ctx.Done():
			if err == nil {
				_ = response.Body.Close()
			}
		}
	}()
	select {
	case got := <-answers:
		return got.response, got.err
	case <-ctx.Done():
		return nil, connectionError{fmt.Errorf("no answer from the API server or the credential plugin: %w", ctx.Err())}
	}
}
