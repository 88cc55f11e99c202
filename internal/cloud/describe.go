package cloud

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

type paginator[Page, Options any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(Options)) (Page, error)
}

// EachPage visits every page. One that fails is an error, never a short result.
func EachPage[Page, Options any](ctx context.Context, what string, pages paginator[Page, Options], visit func(Page)) error {
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return fmt.Errorf("describe %s: %w", what, err)
		}
		visit(page)
	}
	return nil
}

// FilterValues is how many values a filter takes.
const FilterValues = 200

// Filter is one of EC2's.
func Filter(name string, values ...string) []ec2types.Filter {
	return []ec2types.Filter{{Name: &name, Values: values}}
}

// TagsOf gives EC2's tags by key.
func TagsOf(tags []ec2types.Tag) map[string]string {
	plain := make(map[string]string, len(tags))
	for _, tag := range tags {
		plain[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return plain
}
