package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/quern-queue/quern/cli"
	"github.com/quern-queue/quern/telemetry/prom"
	"github.com/quern-queue/quern/worker"
)

// workMetrics is the flag --metrics of the command work.
type workMetrics struct {
	address string
	runs    *prom.Runs // nil without the flag
}

func (m *workMetrics) middleware(next worker.HandlerFunc) worker.HandlerFunc {
	if m.runs == nil {
		return next
	}
	return m.runs.Middleware(next)
}

func (m *workMetrics) extend(root *cobra.Command) {
	work, _, _ := root.Find([]string{"work"}) // it is built in
	work.Flags().StringVar(&m.address, "metrics", "", "serve /metrics, /healthz and /readyz at this `address`, as in 127.0.0.1:9090 [$QUERN_METRICS]")
	run := work.RunE
	work.RunE = func(cmd *cobra.Command, args []string) error {
		if !cmd.Flags().Changed("metrics") {
			m.address = os.Getenv("QUERN_METRICS")
		}
		if m.address == "" {
			return run(cmd, args)
		}
		db, err := cli.DB(cmd)
		if err != nil {
			return err
		}
		listener, err := listen(m.address)
		if err != nil {
			return err
		}
		m.runs = prom.NewRuns()
		cli.Logger(cmd).Info("serving metrics", "address", listener.Addr().String())
		// They are served until the last job has finished, whatever signal has come.
		serving, stop := context.WithCancel(context.WithoutCancel(cmd.Context()))
		var group errgroup.Group
		group.Go(func() error {
			return serveHTTP(serving, listener, db, cli.Logger(cmd), "GET /metrics", metricsHandler(db, m.runs))
		})
		group.Go(func() error {
			defer stop()
			return run(cmd, args)
		})
		return group.Wait()
	}
}
