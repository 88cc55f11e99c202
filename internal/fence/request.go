package fence

import (
	"context"
	"io"
	"net/http"
)

// Send passes a write to send, unless the Fence in its context refuses it.
// It checks again as the body goes out, since connecting can take longer than the Lease has left.
func Send(request *http.Request, send func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	ctx := request.Context()
	if err := Check(ctx); err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, err
	}
	if request.Body == nil || request.Body == http.NoBody {
		return send(request)
	}
	checked := *request
	checked.Body = checkedBody{ctx, request.Body}
	if request.GetBody != nil {
		checked.GetBody = func() (io.ReadCloser, error) {
			body, err := request.GetBody()
			return checkedBody{ctx, body}, err
		}
	}
	return send(&checked)
}

type checkedBody struct {
	ctx context.Context
	io.ReadCloser
}

func (b checkedBody) Read(p []byte) (int, error) {
	if err := Check(b.ctx); err != nil {
		return 0, err
	}
	return b.ReadCloser.Read(p)
}
