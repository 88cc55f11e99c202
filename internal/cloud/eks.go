package cloud

import (
	"context"
	"encoding/base64"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/oauth2"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// Cluster returns an EKS cluster, or nil when EKS says that there is none of that name.
func (c *Client) Cluster(ctx context.Context, name string) (*ekstypes.Cluster, error) {
	out, err := c.EKS.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &name})
	if wait.HasAWSCode(err, "ResourceNotFoundException") {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("describe EKS cluster %s: %w", name, err)
	}
	return out.Cluster, nil
}

// Lives reports a cluster that exists, and that is neither being deleted nor beyond use.
func Lives(cluster *ekstypes.Cluster) bool {
	return cluster != nil && cluster.Status != ekstypes.ClusterStatusDeleting && cluster.Status != ekstypes.ClusterStatusFailed
}

// TokenPrefix begins every EKS token.
const TokenPrefix = "k8s-aws-v1."

// tokenReuse is far below the 15 minutes that EKS accepts a token for, because a token
// also dies with the temporary credentials that signed it. Minting one makes no call.
const tokenReuse = time.Minute

// TokenSource mints bearer tokens for an EKS cluster.
func (c *Client) TokenSource(cluster string) oauth2.TokenSource {
	return tokenSource{cluster: cluster, presigner: sts.NewPresignClient(c.STS, sts.WithPresignClientFromClientOptions(func(o *sts.Options) {
		o.BaseEndpoint = nil // EKS makes the call, and only to STS's public names
		o.APIOptions = append(o.APIOptions,
			smithyhttp.SetHeaderValue("x-k8s-aws-id", cluster),
			smithyhttp.SetHeaderValue("X-Amz-Expires", "60"))
	}))}
}

type tokenSource struct {
	cluster   string
	presigner *sts.PresignClient
}

func (s tokenSource) Token() (*oauth2.Token, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	request, err := s.presigner.PresignGetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return nil, fmt.Errorf("sign a token for EKS cluster %s: %w", s.cluster, err)
	}
	return &oauth2.Token{
		AccessToken: TokenPrefix + base64.RawURLEncoding.EncodeToString([]byte(request.URL)),
		Expiry:      time.Now().Add(tokenReuse),
	}, nil
}
