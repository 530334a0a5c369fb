package cli

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/quern-queue/quern/worker"
)

func (s *session) workCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "work",
		Short: "Run jobs until stopped",
		Long: `Run jobs until stopped. While the database is away, it waits.

SIGTERM or SIGINT stops it claiming and lets running jobs finish. A second signal, or --shutdown-timeout,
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
	flags.BoolVar(&settings.Drain, "drain", false, "exit once no job is pending, processing, or a retry due within a minute")
	flags.IntVar(&settings.MaxJobs, "max-jobs", 0, "exit after running this many jobs")
	settableByVariable(flags, "queue", "concurrency", "shutdown-timeout", "lease", "max-jobs")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if settings.Concurrency < 1 {
			return misusef("--concurrency is %d: it must be at least 1", settings.Concurrency)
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
		w, err := s.worker(settings)
		if err != nil {
			return err
		}
		ctx, release := untilSignal(cmd.Context(), s.logger(), w.Abort)
		defer release()
		return w.Run(ctx)
	}
	return cmd
}

// untilSignal returns a context that the first SIGTERM or SIGINT ends. The second calls abort.
// Only long-running commands trap signals: any other dies of one, which rolls back what it has not committed.
func untilSignal(ctx context.Context, log *slog.Logger, abort func()) (_ context.Context, release func()) {
	ctx, stop := context.WithCancel(ctx)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	var listener sync.WaitGroup
	listener.Go(func() {
		if received, ok := <-signals; ok {
			log.Info("stopping; a second signal cancels what still runs", "signal", received.String())
			stop()
		}
		if _, ok := <-signals; ok {
			abort()
		}
	})
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		listener.Wait()
		stop()
	}
}
