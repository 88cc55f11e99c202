package kube

import (
	"context"
	"fmt"
	"path"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/wait"
)

// May asks the API server whether this client has a permission.
func (c *Client) May(ctx context.Context, need authorizationv1.ResourceAttributes) (allowed bool, err error) {
	err = wait.Retry(ctx, func(ctx context.Context) error {
		review, err := c.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &need},
		}, metav1.CreateOptions{})
		if err != nil {
			return fmt.Errorf("check the permission to %s %s: %w", need.Verb, path.Join(need.Resource, need.Subresource), err)
		}
		allowed = review.Status.Allowed
		return nil
	})
	return allowed, err
}

// Skipped is the code of CheckSkipped.
const Skipped wait.Code = "check_skipped"

// CheckSkipped says what is lost without a permission that the released roles lack.
func CheckSkipped(permission, unchecked string) wait.Problem {
	return wait.Problem{
		Code: Skipped, Object: "Without the permission to " + permission + ",", Cause: unchecked,
		Remedy: "Grant the roles in examples/permissions again. Until then the run goes on without these checks.",
	}
}
