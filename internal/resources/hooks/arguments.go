package hooks

import (
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/hook"
	"github.com/kubecycle/terraform-provider-kubecycle/internal/resources/tf"
)

func parseHookName(text string) (string, error) {
	if len(text) > hook.MaxNameLength {
		return "", fmt.Errorf("%q is longer than %d characters", text, hook.MaxNameLength)
	}
	return tf.ParseShortName(text)
}

func hookEnvironmentValidators() []validator.Map {
	return []validator.Map{
		mapvalidator.KeysAre(tf.Parses(tf.Checked("the name of an environment variable", validation.IsCIdentifier))),
		mapvalidator.NoNullValues(), mapvalidator.ValueStringsAre(tf.Parses(tf.ParseProgramText)),
	}
}
