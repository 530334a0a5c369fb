package handlers

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/child"
	"github.com/quern-queue/quern/worker"
)

// Exit statuses with a meaning of their own, from sysexits.h.
const (
	exitDataError = 65
	exitTempFail  = 75
)

// Command describes a program to run for each job.
type Command struct {
	// Args is the program and its arguments. No shell reads them.
	Args []string
	// Dir is the working directory. The default is the worker's.
	Dir string
	// Env adds to the worker's environment, which the program gets without QUERN_DSN and the variables in Unset.
	Env   map[string]string
	Unset []string
	// ReleaseDelay is how long a job waits after exit status 75. The default is 5 s.
	ReleaseDelay time.Duration
	// Logger, if set, gets the end of what a successful run printed, at the level Info.
	Logger *slog.Logger
}

// Exec registers a handler that runs a program with the params on its standard input, and with QUERN_JOB_ID,
// QUERN_JOB_KIND, QUERN_JOB_QUEUE, QUERN_JOB_ATTEMPT and QUERN_JOB_MAX_ATTEMPTS in its environment.
//
// Exit status 0 completes the job, 65 fails it for good and 75 releases it. Any other retries it, with the last 4 KiB
// of the program's output as the error.
//
// The program has a process group of its own. When the job's context ends the group gets SIGTERM, and SIGKILL two
// seconds later. It is also killed when the program exits and when the worker dies.
func Exec(w *worker.Worker, kind quern.Kind[quern.Raw], c Command, options ...worker.Option) error {
	if len(c.Args) == 0 {
		return errors.New("there is no program to run")
	}
	if info, err := os.Stat(cmp.Or(c.Dir, ".")); err != nil || !info.IsDir() {
		return fmt.Errorf("the working directory %s does not exist", c.Dir)
	}
	program := c.Args[0]
	if strings.Contains(program, "/") && !filepath.IsAbs(program) {
		program = cmp.Or(c.Dir, ".") + "/" + program
	}
	if _, err := exec.LookPath(program); err != nil {
		return fmt.Errorf("the program cannot be run: install it, or correct its name (%w)", err)
	}
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == "QUERN_DSN" || slices.Contains(c.Unset, name)
	})
	for name, value := range c.Env {
		env = append(env, name+"="+value)
	}

	worker.Handle(w, kind, func(ctx context.Context, job *rawJob) error {
		var output tail
		cmd := exec.Command(c.Args[0], c.Args[1:]...)
		cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Dir, bytes.NewReader(job.Params), &output, &output
		cmd.Env = append(slices.Clip(env),
			fmt.Sprint("QUERN_JOB_ID=", job.ID), "QUERN_JOB_KIND="+job.Kind, "QUERN_JOB_QUEUE="+job.Queue,
			fmt.Sprint("QUERN_JOB_ATTEMPT=", job.Attempts), fmt.Sprint("QUERN_JOB_MAX_ATTEMPTS=", job.MaxAttempts))

		err := child.RunGroup(ctx, cmd)
		printed := strings.TrimSpace(string(output))
		if err == nil {
			if c.Logger != nil && printed != "" {
				c.Logger.InfoContext(ctx, "job printed", "job_id", job.ID, "kind", job.Kind, "output", printed)
			}
			return nil
		}
		if printed != "" {
			err = fmt.Errorf("%w: %s", err, printed)
		}
		switch exit, _ := errors.AsType[*exec.ExitError](err); {
		case exit != nil && exit.ExitCode() == exitDataError:
			return worker.Permanent(err)
		case exit != nil && exit.ExitCode() == exitTempFail:
			return worker.Release(cmp.Or(c.ReleaseDelay, 5*time.Second))
		}
		return err
	}, options...)
	return nil
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const keep = 4 << 10
	*t = append(*t, p[max(0, len(p)-keep):]...)
	*t = slices.Delete(*t, 0, max(0, len(*t)-keep))
	return len(p), nil
}
