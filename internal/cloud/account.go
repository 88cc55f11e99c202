package cloud

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

// Account returns the id of the account that the credentials belong to.
func (c *Client) Account(ctx context.Context) (string, error) {
	caller, err := c.STS.GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return "", fmt.Errorf("identify the AWS account: %w", err)
	}
	return aws.ToString(caller.Account), nil
}
