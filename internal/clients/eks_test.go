package clients

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/aws-iam-authenticator/pkg/token"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/cloud"
	"github.com/kubecycle/terraform-provider-kubecycle/test/labtest"
)

type inProcess http.HandlerFunc

func (handler inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	handler(recorder, r)
	return recorder.Result(), nil
}

// checkSignature plays STS: it checks a presigned request's signature, which covers the cluster's name.
func checkSignature(w http.ResponseWriter, r *http.Request) {
	unsigned, query := r.Clone(context.Background()), r.URL.Query()
	signature := query.Get("X-Amz-Signature")
	query.Del("X-Amz-Signature")
	unsigned.URL.RawQuery, unsigned.Header = query.Encode(), http.Header{"X-K8s-Aws-Id": r.Header["X-K8s-Aws-Id"]}
	signedAt, _ := time.Parse("20060102T150405Z", query.Get("X-Amz-Date"))
	empty := sha256.Sum256(nil)
	expected, _, err := v4.NewSigner().PresignHTTP(r.Context(), aws.Credentials{AccessKeyID: "key", SecretAccessKey: "secret"},
		unsigned, hex.EncodeToString(empty[:]), "sts", "eu-west-1", signedAt)
	if err != nil || !strings.HasSuffix(expected, "X-Amz-Signature="+signature) {
		http.Error(w, "SignatureDoesNotMatch", http.StatusForbidden)
		return
	}
	_, _ = fmt.Fprint(
		w,
		`{"GetCallerIdentityResponse":{"GetCallerIdentityResult":{"Account":"123456789012","Arn":"arn:aws:iam::123456789012:user/deploy","UserId":"AIDA"}}}`,
	)
}

func TestEKSTokensPassTheAuthenticatorAcrossAnExpiry(t *testing.T) {
	labtest.Isolate()
	// The verifier calls STS through the default transport, which here opens no socket.
	transport := http.DefaultTransport
	http.DefaultTransport = inProcess(checkSignature)
	t.Cleanup(func() { http.DefaultTransport = transport })

	synctest.Test(t, func(t *testing.T) {
		client, err := cloud.NewClient(t.Context(), cloud.Config{Region: "eu-west-1", AccessKey: "key", SecretKey: "secret"})
		require.NoError(t, err)
		verifier := token.NewVerifier("prod", "aws", "eu-west-1")
		var sent string
		apiServer := withEKSTokens(client, "prod")(inProcess(func(_ http.ResponseWriter, r *http.Request) {
			sent = strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		}))
		request := func() string {
			response, err := apiServer.RoundTrip(httptest.NewRequest(http.MethodGet, "https://127.0.0.1/api", nil))
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			return sent
		}

		first := request()
		identity, err := verifier.Verify(first)
		require.NoError(t, err)
		require.Equal(t, "arn:aws:iam::123456789012:user/deploy", identity.ARN)
		_, err = token.NewVerifier("staging", "aws", "eu-west-1").Verify(first)
		require.ErrorContains(t, err, "SignatureDoesNotMatch")

		time.Sleep(16 * time.Minute)
		_, err = verifier.Verify(first)
		require.ErrorContains(t, err, "expired")
		_, err = verifier.Verify(request())
		require.NoError(t, err)
	})
}
