package hooks

import (
	"fmt"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/hook"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
)

func parseHookName(text string) (string, error) {
	if len(text) > hook.MaxNameLength {
		return "", fmt.Errorf("%q is longer than %d characters", text, hook.MaxNameLength)
	}
	return tf.ParseShortName(text)
}
