// Package child starts processes that belong to this one: a terminal's Ctrl-C does not reach them, and on Linux they
// are killed if this process dies.
package child

import (
	"cmp"
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// Process is a child that has been started.
type Process struct {
	*os.Process
	exited chan struct{}
	err    error
}

// Start starts cmd in a process group of its own.
func Start(cmd *exec.Cmd) (*Process, error) {
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
	cmd.SysProcAttr.Setpgid = true
	dieWithParent(cmd.SysProcAttr)
	p := &Process{exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the thread that started the child ends, so that thread is kept.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	p.Process = cmd.Process
	return p, nil
}

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Wait returns what exec.Cmd.Wait did. It may be called any number of times.
func (p *Process) Wait() error {
	<-p.exited
	return p.err
}
