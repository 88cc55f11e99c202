// Package cloud connects to AWS and holds what the engines need of it: EKS clusters and
// their tokens, Auto Scaling groups and instances.
package cloud

import (
	"cmp"
	"context"
	"os"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/apigateway"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// DefaultMaxRetries is how often a throttled or failed call is repeated.
const DefaultMaxRetries = 10

// Config overrides the SDK's default chain wherever a field is set.
type Config struct {
	Region                 string
	Profile                string
	AccessKey              string
	SecretKey              string
	Token                  string
	SharedConfigFiles      []string
	SharedCredentialsFiles []string
	MaxRetries             *int
	WebIdentity            *WebIdentity
	AssumeRole             *Role
	Endpoints              Endpoints
}

// Role is a role to assume.
type Role struct {
	ARN         string
	SessionName string
	ExternalID  string
	Duration    time.Duration
}

// WebIdentity is a role to assume with an OIDC token, given as text or as a file.
type WebIdentity struct {
	Role
	Token     string
	TokenFile string
}

// GetIdentityToken makes WebIdentity a stscreds.IdentityTokenRetriever.
func (w WebIdentity) GetIdentityToken() ([]byte, error) {
	if w.Token != "" {
		return []byte(w.Token), nil
	}
	return stscreds.IdentityTokenFile(w.TokenFile).GetIdentityToken()
}

// Endpoints replaces the address of single services.
type Endpoints struct{ APIGateway, AutoScaling, CloudWatch, EC2, EKS, ELB, ELBv2, IAM, STS string }

// Client is a connection to one region of one account.
type Client struct {
	Region      string
	APIGateway  *apigateway.Client
	AutoScaling *autoscaling.Client
	CloudWatch  *cloudwatch.Client
	EC2         *ec2.Client
	EKS         *eks.Client
	ELB         *elb.Client
	ELBv2       *elbv2.Client
	IAM         *iam.Client
	STS         *sts.Client

	// launchData holds a digest by Template, since a version never changes.
	launchData sync.Map
}

// NewClient builds the clients without calling AWS.
func NewClient(ctx context.Context, c Config) (*Client, error) {
	shared, err := c.load(ctx)
	if err != nil {
		return nil, err
	}
	newSTS := func() *sts.Client {
		return sts.NewFromConfig(shared, func(o *sts.Options) { override(&o.BaseEndpoint, c.Endpoints.STS) })
	}
	if web := c.WebIdentity; web != nil {
		shared.Credentials = renewEarly(stscreds.NewWebIdentityRoleProvider(newSTS(), web.ARN, web, func(o *stscreds.WebIdentityRoleOptions) {
			o.RoleSessionName, o.Duration = web.SessionName, web.Duration
		}))
	}
	if role := c.AssumeRole; role != nil {
		shared.Credentials = renewEarly(stscreds.NewAssumeRoleProvider(newSTS(), role.ARN, func(o *stscreds.AssumeRoleOptions) {
			o.RoleSessionName, o.Duration = role.SessionName, role.Duration
			override(&o.ExternalID, role.ExternalID)
		}))
	}
	return &Client{
		Region: shared.Region,
		APIGateway: apigateway.NewFromConfig(shared, func(o *apigateway.Options) {
			override(&o.BaseEndpoint, c.Endpoints.APIGateway)
			o.HTTPClient = fenced{o.HTTPClient}
		}),
		AutoScaling: autoscaling.NewFromConfig(shared, func(o *autoscaling.Options) {
			override(&o.BaseEndpoint, c.Endpoints.AutoScaling)
			o.HTTPClient = pacedForAutoScaling(fenced{o.HTTPClient})
		}),
		CloudWatch: cloudwatch.NewFromConfig(shared, func(o *cloudwatch.Options) {
			override(&o.BaseEndpoint, c.Endpoints.CloudWatch)
			o.HTTPClient = pacedForAlarms(fenced{o.HTTPClient})
		}),
		EC2: ec2.NewFromConfig(shared, func(o *ec2.Options) {
			override(&o.BaseEndpoint, c.Endpoints.EC2)
			o.HTTPClient = pacedForEC2(fenced{o.HTTPClient})
		}),
		EKS: eks.NewFromConfig(shared, func(o *eks.Options) {
			override(&o.BaseEndpoint, c.Endpoints.EKS)
			o.HTTPClient = pacedForEKS(fenced{o.HTTPClient})
		}),
		ELB: elb.NewFromConfig(shared, func(o *elb.Options) {
			override(&o.BaseEndpoint, c.Endpoints.ELB)
			o.HTTPClient = pacedForELB(fenced{o.HTTPClient})
		}),
		ELBv2: elbv2.NewFromConfig(shared, func(o *elbv2.Options) {
			override(&o.BaseEndpoint, c.Endpoints.ELBv2)
			o.HTTPClient = pacedForELB(fenced{o.HTTPClient})
		}),
		IAM: iam.NewFromConfig(shared, func(o *iam.Options) {
			override(&o.BaseEndpoint, c.Endpoints.IAM)
			o.HTTPClient = fenced{o.HTTPClient}
		}),
		STS: newSTS(),
	}, nil
}

func (c Config) load(ctx context.Context) (aws.Config, error) {
	retries := *cmp.Or(c.MaxRetries, new(DefaultMaxRetries))
	options := []func(*config.LoadOptions) error{
		config.WithRegion(c.Region),
		config.WithSharedConfigProfile(c.Profile),
		config.WithSharedConfigFiles(c.SharedConfigFiles),
		config.WithSharedCredentialsFiles(c.SharedCredentialsFiles),
		config.WithCredentialsCacheOptions(expiryWindow),
		config.WithWebIdentityRoleCredentialOptions(func(o *stscreds.WebIdentityRoleOptions) {
			if client, ok := o.Client.(*sts.Client); ok {
				o.Client = c.redirect(client)
			}
		}),
		config.WithAssumeRoleCredentialOptions(func(o *stscreds.AssumeRoleOptions) {
			if client, ok := o.Client.(*sts.Client); ok {
				o.Client = c.redirect(client)
			}
		}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(requestTimeout)),
		config.WithRetryer(func() aws.Retryer { return newRetryer(retries) }),
	}
	if c.AccessKey != "" {
		options = append(options, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(c.AccessKey, c.SecretKey, c.Token)))
	}
	shared, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return shared, wait.Problem{
			Code: "aws_settings", Object: "The provider's aws settings", Cause: "are not usable: " + err.Error(),
			Remedy: "Correct them, or the AWS_ variables and files behind them.",
		}
	}
	if shared.Region == "" {
		return shared, wait.Problem{
			Code: "no_region", Object: "The AWS region", Cause: "is not set",
			Remedy: "Set aws.region in the provider block, or AWS_REGION.",
		}
	}
	return shared, nil
}

// redirect applies the endpoint settings to an STS client of the default chain, which the SDK builds before it reads them.
func (c Config) redirect(client *sts.Client) *sts.Client {
	return sts.New(client.Options(), func(o *sts.Options) {
		override(&o.BaseEndpoint, cmp.Or(c.Endpoints.STS, aws.ToString(o.BaseEndpoint), os.Getenv("AWS_ENDPOINT_URL")))
	})
}

// expiryWindow renews credentials while a token signed with them still has its whole reuse ahead.
func expiryWindow(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = 2 * tokenReuse }

func renewEarly(provider aws.CredentialsProvider) aws.CredentialsProvider {
	return aws.NewCredentialsCache(provider, expiryWindow)
}

func override(field **string, value string) {
	if value != "" {
		*field = &value
	}
}
