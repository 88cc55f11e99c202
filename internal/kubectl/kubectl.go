// Package kubectl is the plugin kubectl-kubecycle. It starts no roll, and knows neither Terraform nor AWS.
package kubectl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/kubecycle/terraform-provider-kubecycle/internal/kube"
)

// The exit codes.
const (
	exitBlocked = 1
	exitError   = 2
)

// errBlocked ends a check that has printed a blocker.
var errBlocked = errors.New("a drain would be blocked")

// plugin is what the commands share.
type plugin struct {
	connection *genericclioptions.ConfigFlags
	out        io.Writer
}

// Run runs one command, and returns its exit code.
func Run(ctx context.Context, version string, args []string, out, errOut io.Writer) int {
	p := plugin{connection: genericclioptions.NewConfigFlags(true), out: out}
	p.connection.Namespace, p.connection.CacheDir = nil, nil
	root := &cobra.Command{
		Use: "kubectl-kubecycle", Short: "Check what a drain would do, and watch and steer the rolls of terraform-provider-kubecycle", Version: version,
		Annotations:  map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl kubecycle"},
		SilenceUsage: true, SilenceErrors: true, CompletionOptions: cobra.CompletionOptions{HiddenDefaultCmd: true},
	}
	p.connection.AddFlags(root.PersistentFlags())
	root.AddCommand(p.check(), p.status(), p.history(), p.stop(), p.abort(), p.resume(), p.skip())
	root.SetArgs(args)
	root.SetOut(out)
	root.SetErr(errOut)
	switch err := root.ExecuteContext(ctx); {
	case err == nil:
		return 0
	case errors.Is(err, errBlocked):
		return exitBlocked
	default:
		for line := range strings.Lines("error: " + err.Error()) {
			_, _ = fmt.Fprintln(errOut, printable(strings.TrimSuffix(line, "\n")))
		}
		return exitError
	}
}

// connect asks the cluster once, so that one which cannot be reached is an error at once.
func (p plugin) connect(ctx context.Context) (*kube.Client, error) {
	config, err := p.connection.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	if _, err := client.ServerVersion(ctx); err != nil {
		return nil, fmt.Errorf("cannot reach the cluster at %s: %w", config.Host, err)
	}
	return client, nil
}

// format is the flag -o.
type format struct{ json bool }

func (f *format) addTo(command *cobra.Command) {
	command.Flags().VarP(f, "output", "o", "Output format: json")
}

func (*format) String() string { return "" }
func (*format) Type() string   { return "string" }

func (f *format) Set(name string) error {
	f.json = strings.EqualFold(strings.TrimSpace(name), "json")
	if !f.json {
		return errors.New("the only format is json")
	}
	return nil
}
