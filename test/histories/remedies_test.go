package histories_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubecycle/terraform-provider-kubecycle/test/histories"
)

func TestTheManualGivesEachRemedy(t *testing.T) {
	for _, remedy := range histories.Remedies() {
		page, err := os.ReadFile("../../docs/guides/" + remedy.Page + ".md")
		require.NoError(t, err)
		require.Contains(t, strings.Join(strings.Fields(string(page)), " "), remedy.Words)
	}
}
