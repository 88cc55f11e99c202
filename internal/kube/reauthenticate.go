package kube

import "net/http"

// onceMoreIfUnauthorized keeps a token that expires from ending a long run. After a 401, client-go
// renews an EKS or exec token for the next request, but does not repeat the refused one.
type onceMoreIfUnauthorized struct{ next http.RoundTripper }

func (t onceMoreIfUnauthorized) RoundTrip(request *http.Request) (*http.Response, error) {
	again := request.Clone(request.Context()) // before an exec plugin's token is written into it
	response, err := t.next.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusUnauthorized {
		return response, err
	}
	_ = response.Body.Close()
	if request.GetBody != nil {
		if again.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	return t.next.RoundTrip(again)
}
