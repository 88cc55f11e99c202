package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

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
func (d *demo) configure(ctx context.Context, name, configuration string, mirrors ...string) {
	dir := filepath.Join(d.Dir, name)
	d.do(func() error { return os.Mkdir(dir, 0o700) })
	d.do(func() (err error) {
		d.workspace, err = d.NewWorkspace(dir, lab.Applier, mirrors...)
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

func (d *demo) example(name string) (configuration string) {
	d.do(func() (err error) {
		configuration, err = lab.Example(name)
		return err
	})
	return configuration
}
