package child

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"syscall"
	"time"
)

// termGrace is the time from SIGTERM to SIGKILL.
const termGrace = 2 * time.Second

// RunGroup runs cmd, and ends whatever else is in its process group when it exits, when ctx ends, and when this
// process dies. If ctx ends first it returns the cause, however cmd then exits.
func RunGroup(ctx context.Context, cmd *exec.Cmd) error {
	// The kernel's parent-death signal does not reach grandchildren. This guard kills the group when its input ends,
	// which the kernel sees to even after a SIGKILL.
	guard := exec.Command("/bin/sh", "-c", `read -r group && { read -r _; kill -s KILL -- "-$group"; }`)
	guard.Env, guard.SysProcAttr = []string{}, &syscall.SysProcAttr{Setpgid: true}
	toGuard, err := guard.StdinPipe()
	if err != nil {
		return err
	}
	if err := guard.Start(); err != nil {
		return err
	}
	defer func() {
		_ = guard.Process.Kill()
		_ = guard.Wait() // it was just killed
	}()

	cmd.WaitDelay = 250 * time.Millisecond // for output, in case something that cmd left behind holds the pipe open
	process, err := Start(cmd)
	if err != nil {
		return err
	}
	fmt.Fprintln(toGuard, process.Pid)
	signal := func(s syscall.Signal) { _ = syscall.Kill(-process.Pid, s) } // the group may be gone already
	defer signal(syscall.SIGKILL)
	select {
	case <-process.Exited():
		if err := process.Wait(); !errors.Is(err, exec.ErrWaitDelay) {
			return err
		}
		return nil
	case <-ctx.Done():
	}
	signal(syscall.SIGTERM)
	select {
	case <-process.Exited():
	case <-time.After(termGrace):
		signal(syscall.SIGKILL)
		<-process.Exited()
	}
	return context.Cause(ctx)
}
