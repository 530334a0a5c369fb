package cli

import (
	"context"
	"errors"
	"runtime/metrics"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/quern-queue/quern/internal/trouble"
	"github.com/quern-queue/quern/scheduler"
	"github.com/quern-queue/quern/worker"
)

// ErrNoHandlers is the error of the command work when neither the application nor the config has a handler.
var ErrNoHandlers = errors.New("there are no handlers: add some to config.yaml, or name the file with --config")

func (s *session) workCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "work",
		Short: "Run jobs and schedules until stopped",
		Long: `Run jobs and schedules until stopped. While the database is away, it waits.

SIGTERM, SIGINT or SIGHUP stops it claiming and lets running jobs finish. A second signal, or --shutdown-timeout,
cancels them and hands them back without spending an attempt.`,
		Example: "  quern work --queue mail,default --concurrency 20",
		Args:    cobra.NoArgs,
	}
	var settings worker.Config
	flags := cmd.Flags()
	flags.StringSliceVar(&settings.Queues, "queue", nil, "serve only these `queues`, the first strictly first (default: the handlers' and \"default\", in turn)")
	flags.IntVar(&settings.Concurrency, "concurrency", 10, "how many jobs may run at once")
	durationFlag(flags, &settings.ShutdownTimeout, "shutdown-timeout", "when stopping, cancel the jobs that still run after this long (default: never)")
	durationFlag(flags, &settings.Lease, "lease", "how long a silent worker keeps its jobs (default 25s)")
	flags.BoolVar(&settings.Once, "once", false, "run one job, if one is ready, and exit")
	flags.BoolVar(&settings.Drain, "drain", false, "exit once no job is pending, processing, about to be unblocked, or a retry due within a minute")
	flags.IntVar(&settings.MaxJobs, "max-jobs", 0, "exit after running this many jobs")
	var limits limits
	durationFlag(flags, &limits.time, "max-time", "exit after this long, once the running jobs have finished")
	flags.Uint64Var(&limits.megabytes, "memory", 0, "exit when this process uses so many `MB`, once the running jobs have finished")
	noSchedule := flags.Bool("no-schedule", false, "do not run the schedules")
	settableByVariable(flags, "queue", "concurrency", "shutdown-timeout", "lease", "max-jobs", "max-time", "memory", "no-schedule")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		settings := settings // dev runs the command again, and the flags must be as they were
		if settings.Concurrency < 1 || settings.MaxJobs < 0 {
			return misusef("--concurrency must be at least 1, and --max-jobs at least 0")
		}
		for i, queue := range settings.Queues {
			settings.Queues[i] = strings.TrimSpace(queue)
		}
		file, err := s.config()
		if err != nil {
			return err
		}
		if !flags.Changed("queue") {
			settings.Queues = file.Worker.Queues
		}
		if !flags.Changed("concurrency") {
			settings.Concurrency = file.Worker.Concurrency
		}
		if !flags.Changed("shutdown-timeout") {
			settings.ShutdownTimeout = file.Worker.ShutdownTimeout
		}
		if !flags.Changed("lease") {
			settings.Lease = file.Worker.Lease
		}
		return s.work(cmd.Context(), settings, limits, !*noSchedule)
	}
	return cmd
}

func (s *session) work(ctx context.Context, settings worker.Config, limits limits, schedule bool) error {
	w, err := s.goWorker(settings)
	if err != nil {
		return err
	}
	if s.app.Handlers == nil && len(s.file.Handlers) == 0 {
		return ErrNoHandlers
	}
	if err := s.addConfigHandlers(w); err != nil {
		return err
	}
	ctx, release := untilSignal(ctx, s.logger(), w.Abort)
	defer release()

	var sch *scheduler.Scheduler
	if schedule && s.hasSchedules() {
		if sch, err = s.scheduler(w, settings.Lease); err != nil {
			return err
		}
		defer sch.Close()
	}

	// A failure or a signal ends ctx. A limit, or the worker's own end, lets jobs and ticks under way finish.
	group, ctx := errgroup.WithContext(ctx)
	working, windDown := context.WithCancel(ctx)
	defer windDown()
	group.Go(func() error {
		if limit := limits.await(working); limit != "" {
			s.logger().Info("stopping once the running jobs have finished", "limit", limit)
			w.Stop()
			windDown()
		}
		return nil
	})
	if sch != nil {
		context.AfterFunc(working, sch.Stop)
		group.Go(func() error { return sch.Run(ctx) })
		if settings.Drain || settings.Once { // or it could exit just before a tick that is due
			select {
			case <-sch.CaughtUp():
			case <-working.Done():
			}
		}
	}
	group.Go(func() error {
		defer windDown()
		return w.Run(ctx)
	})
	return group.Wait()
}

// limits end a worker, for its supervisor to start a fresh one. Zero is no limit.
type limits struct {
	time      time.Duration
	megabytes uint64
}

// await returns the flag of the first limit that is reached, or "" if ctx ends first.
func (l limits) await(ctx context.Context) string {
	start := time.Now()
	for (l.time > 0 || l.megabytes > 0) && trouble.Sleep(ctx, 100*time.Millisecond) {
		if l.time > 0 && time.Since(start) >= l.time {
			return "--max-time"
		}
		memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
		metrics.Read(memory)
		if l.megabytes > 0 && (memory[0].Value.Uint64()-memory[1].Value.Uint64())>>20 >= l.megabytes {
			return "--memory"
		}
	}
	return ""
}
