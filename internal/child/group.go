package child

import (
	"context"
	"errors"
	"os/exec"
	"syscall"
	"time"
)

// termGrace is the time from SIGTERM to SIGKILL.
const termGrace = 2 * time.Second

// RunGroup runs cmd, and ends whatever else is in its process group when it exits, when ctx ends, and when this
// process dies. If ctx ends first it returns the cause, however cmd then exits.
func RunGroup(ctx context.Context, cmd *exec.Cmd) error {
	// The kernel's parent-death signal does not reach grandchildren. This guard leads the group, and kills it when
	// its input ends, which the kernel sees to even after a SIGKILL. While it lives the group's id cannot be reused.
	guard := exec.Command("/bin/sh", "-c", `trap '' TERM INT HUP; read -r _; kill -s KILL 0`)
	guard.Env, guard.SysProcAttr = []string{}, &syscall.SysProcAttr{Setpgid: true}
	if _, err := guard.StdinPipe(); err != nil {
		return err
	}
	if err := guard.Start(); err != nil {
		return err
	}
	signal := func(s syscall.Signal) { _ = syscall.Kill(-guard.Process.Pid, s) } // the group may be gone already
	defer func() {
		signal(syscall.SIGKILL)
		_ = guard.Wait() // it was just killed
	}()

	cmd.SysProcAttr = &syscall.SysProcAttr{Pgid: guard.Process.Pid}
	cmd.WaitDelay = 250 * time.Millisecond // for output, in case something that cmd left behind holds the pipe open
	process, err := Start(cmd)
	if err != nil {
		return err
	}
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
		_ = process.Kill() // in case it has left the group
		<-process.Exited()
	}
	return context.Cause(ctx)
}
