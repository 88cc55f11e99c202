package lab

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
)

// Root is the checkout that this code was built from.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Tool returns the path of a program that make installed into one of the environments under .tools.
func Tool(environment, name string) (string, error) {
	path := filepath.Join(Root(), ".tools", environment, "bin", name)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%s is not installed: run make .tools/%s", name, environment)
	}
	return path, nil
}

// Process is a child that dies with this program, however that ends.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// StartProcess runs cmd with its output appended to a log file.
func StartProcess(cmd *exec.Cmd, log string) (*Process, error) {
	output, err := os.OpenFile(log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = output.Close() }()
	cmd.Stdout, cmd.Stderr = output, output
	// Its own group keeps a terminal's Ctrl-C from it, so that it stays up while others clean up.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}

	process := &Process{cmd: cmd, log: log, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // Pdeathsig fires when the thread that forked ends
		defer close(process.exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait()
		}
	}()
	return process, <-started
}

// Kill ends the process and its children at once.
func (p *Process) Kill() {
	if p.Err() == nil {
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
	}
	<-p.exited
}

// Interrupt is one Ctrl-C.
func (p *Process) Interrupt() { _ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGINT) }

// Terminate is what a CI runner does to a job that is cancelled.
func (p *Process) Terminate() { _ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGTERM) }

// Wait returns the exit code and all output.
func (p *Process) Wait() (int, string) {
	<-p.exited
	return p.cmd.ProcessState.ExitCode(), p.Output()
}

// Output is what the process has printed so far.
func (p *Process) Output() string {
	output, _ := os.ReadFile(p.log)
	return string(output)
}

// Err is nil while the process runs, and afterwards carries the end of its log.
func (p *Process) Err() error {
	select {
	case <-p.exited:
		output := p.Output()
		return fmt.Errorf("%s exited: %s", filepath.Base(p.cmd.Path), output[max(0, len(output)-2000):])
	default:
		return nil
	}
}

// privateLoopback gives each cluster an address of its own, so that clusters never race for a port.
func privateLoopback() string {
	return fmt.Sprintf("127.%d.%d.%d", 1+rand.IntN(250), rand.IntN(250), 2+rand.IntN(250))
}

// freePorts returns distinct ports that nothing listens on.
func freePorts(host string, count int) ([]string, error) {
	var ports []string
	for range count {
		listener, err := net.Listen("tcp", host+":0")
		if err != nil {
			return nil, err
		}
		defer func() { _ = listener.Close() }()
		_, port, _ := net.SplitHostPort(listener.Addr().String())
		ports = append(ports, port)
	}
	return ports, nil
}
