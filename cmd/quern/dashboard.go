package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/quern-queue/quern/cli"
	"github.com/quern-queue/quern/dashboard"
	"github.com/quern-queue/quern/internal/store"
)

const (
	dashboardAddress = "127.0.0.1:8080"
	passwordVariable = "QUERN_DASHBOARD_PASSWORD"
)

func dashboardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Serve the web dashboard, and Prometheus metrics",
		Long: `Serve the web dashboard, /metrics, /healthz and /readyz until stopped.

On any address but loopback it needs $` + passwordVariable + `, which it takes as the password of HTTP basic
authentication, with any user name, or as a bearer token. It has no TLS: put it behind a proxy that has.`,
		Example: "  quern dashboard\n  " + passwordVariable + "=... quern dashboard --listen :8080 --host queue.example.com --read-only",
		Args:    cobra.NoArgs,
	}
	var config dashboard.Config
	flags := cmd.Flags()
	address := flags.String("listen", dashboardAddress, "the `address`: HOST:PORT, or unix:PATH")
	flags.StringSliceVar(&config.Hosts, "host", nil, "the host `names` by which it is reached, besides localhost and IP addresses")
	flags.BoolVar(&config.ReadOnly, "read-only", false, "show everything, and change nothing")
	flags.BoolVar(&config.HideParams, "hide-params", false, "hide jobs' params, keys, checkpoints and results")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, release := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, os.Interrupt)
		defer release()
		listener, err := listen(*address)
		if err != nil {
			return err
		}
		return serveDashboard(ctx, cmd, config, listener)
	}
	return cmd
}

func serveDashboard(ctx context.Context, cmd *cobra.Command, config dashboard.Config, listener net.Listener) error {
	defer listener.Close()
	if password := os.Getenv(passwordVariable); password != "" {
		config.Guard = dashboard.Password(password)
	} else if config.Guard = dashboard.Anyone; !isLocal(listener) {
		return fmt.Errorf("%s is not a loopback address, so anyone could read and delete jobs: set %s", listener.Addr(), passwordVariable)
	}
	db, err := cli.DB(cmd)
	if err != nil {
		return err
	}
	db.SetMaxOpenConns(8)
	db.SetMaxIdleConns(8)
	config.Logger, config.Metrics = cli.Logger(cmd), metricsHandler(db)
	handler, err := dashboard.New(db, config)
	if err != nil {
		return cli.Misuse(err)
	}
	// An outage is shown on the pages, and only a mistake keeps it from starting.
	if _, err := store.New(db).Check(ctx); store.IsMistake(err) {
		return err
	} else if err != nil {
		config.Logger.Warn("the database is away", "error", err)
	}
	config.Logger.Info("serving the dashboard", "url", "http://"+listener.Addr().String()+"/")
	return serveHTTP(ctx, listener, db, config.Logger, "/", handler)
}
