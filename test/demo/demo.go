package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/kubecycle/terraform-provider-kubecycle/test/lab"
)

// demo keeps the first error and then does nothing, so that an act reads as a script.
type demo struct {
	*lab.Cluster
	workspace *lab.Workspace
	err       error
}

func (d *demo) do(step func() error) {
	if d.err == nil {
		d.err = step()
	}
}

func heading(text string) { fmt.Printf("\n=== %s\n\n", text) }

func (d *demo) say(text string) { d.do(func() error { heading(text); return nil }) }

// configure makes a new workspace the current one, and installs the provider into it.
func (d *demo) configure(ctx context.Context, name, configuration string) {
	dir := filepath.Join(d.Dir, name)
	d.do(func() error { return os.Mkdir(dir, 0o700) })
	d.do(func() (err error) {
		d.workspace, err = d.NewWorkspace(dir, lab.Applier)
		return err
	})
	d.do(func() error { return d.workspace.Write(lab.Requirements + "\n" + configuration) })
	d.do(func() error { return d.runCLI(ctx, false, "init") })
}

// terraform prints a command and its output as it comes.
func (d *demo) terraform(ctx context.Context, args ...string) {
	d.do(func() error {
		fmt.Println("$ terraform " + strings.Join(args, " "))
		return d.runCLI(ctx, true, args...)
	})
}

func (d *demo) runCLI(ctx context.Context, show bool, args ...string) error {
	process, err := d.workspace.Start(args...)
	if err != nil {
		return err
	}
	defer process.Kill()
	for shown, running := 0, true; running; time.Sleep(100 * time.Millisecond) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		running = process.Err() == nil
		if output := process.Output(); show {
			fmt.Print(output[shown:])
			shown = len(output)
		}
	}
	if code, output := process.Wait(); code != 0 {
		return fmt.Errorf("terraform %s ended with code %d: %s", args[0], code, output[max(0, len(output)-2000):])
	}
	return nil
}

func pluginFolder() string { return filepath.Join(lab.Root(), ".tools", "bin") }

// kubecycle prints a command of the kubectl plugin and its output, and expects an exit code.
func (d *demo) kubecycle(ctx context.Context, code int, args ...string) {
	d.do(func() error {
		fmt.Println("\n$ kubectl kubecycle " + strings.Join(args, " "))
		command := exec.CommandContext(ctx, filepath.Join(pluginFolder(), "kubectl-kubecycle"), append(args, "--kubeconfig", d.Kubeconfig())...)
		command.Stdout, command.Stderr = os.Stdout, os.Stderr
		if err := command.Run(); command.ProcessState.ExitCode() != code {
			return fmt.Errorf("kubectl kubecycle %s did not end with code %d: %w", args[0], code, err)
		}
		return nil
	})
}

// stayUp hands the cluster to the user until Ctrl-C.
func (d *demo) stayUp(ctx context.Context) {
	d.configure(ctx, "try", d.example("runtime-migration"))
	d.do(func() error {
		script := "export PATH=" + shellescape.Quote(filepath.Dir(d.workspace.CLI)+":"+pluginFolder()) + ":\"$PATH\"\n"
		for _, variable := range append(d.workspace.Env, "KUBECONFIG="+d.Kubeconfig()) {
			if name, value, _ := strings.Cut(variable, "="); !slices.Contains([]string{"TF_INPUT", "TF_IN_AUTOMATION", "TF_CLI_ARGS"}, name) {
				script += "export " + name + "=" + shellescape.Quote(value) + "\n"
			}
		}
		return os.WriteFile(filepath.Join(d.workspace.Dir, "env.sh"), []byte(script), 0o600)
	})
	d.show(ctx)
	d.do(func() error {
		fmt.Printf(`
The cluster is up, and the group %q now launches containerd nodes. In a new shell:

  cd %s && . ./env.sh
  kubectl get nodes -o wide
  kubectl kubecycle check
  terraform plan

Edit main.tf there, or source env.sh in a folder of your own. Ctrl-C here removes everything.
`, lab.Workers, d.workspace.Dir)
		<-ctx.Done()
		return nil
	})
}

func (d *demo) example(name string) (configuration string) {
	d.do(func() (err error) {
		configuration, err = lab.Example(name)
		return err
	})
	return configuration
}
