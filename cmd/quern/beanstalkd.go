package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/cli"
	"github.com/quern-queue/quern/internal/beanstalk"
	"github.com/quern-queue/quern/internal/timetext"
)

const beanstalkdAddress = "127.0.0.1:11300"

func beanstalkdCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "beanstalkd",
		Short: "Serve the beanstalkd protocol, so that its clients work unchanged",
		Long: `Serve the beanstalkd protocol until stopped. A tube is a queue, and a job a row of task_queue.

The protocol has no authentication: whoever can connect can read, add and delete jobs.
SIGUSR1 makes it answer puts with DRAINING.`,
		Example: "  quern beanstalkd --listen 127.0.0.1:11300\n  quern beanstalkd --listen unix:/run/quern/beanstalkd.sock",
		Args:    cobra.NoArgs,
	}
	var config beanstalk.Config
	flags := cmd.Flags()
	address := flags.String("listen", beanstalkdAddress, "the `address`: HOST:PORT, or unix:PATH")
	flags.IntVar(&config.MaxJobSize, "max-job-size", beanstalk.DefaultMaxJobSize, "the largest body that a put may have, in `bytes`, up to 4194304")
	flags.IntVar(&config.MaxConnections, "max-connections", beanstalk.DefaultMaxConnections, "close any connection beyond this many")
	flags.Func("lease", "the `duration` for which its clients keep their jobs if this process falls silent (default 25s)", func(text string) (err error) {
		config.Lease, err = timetext.ParseDuration(text)
		return err
	})
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if config.MaxJobSize < 1 || config.MaxJobSize > quern.MaxParamsBytes {
			return cli.Misuse(fmt.Errorf("--max-job-size must be from 1 to %d", quern.MaxParamsBytes))
		} else if config.MaxConnections < 1 {
			return cli.Misuse(errors.New("--max-connections must be at least 1"))
		}
		ctx, release := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, os.Interrupt)
		defer release()
		context.AfterFunc(ctx, release) // so that a second signal kills it
		listener, err := listen(*address)
		if err != nil {
			return err
		}
		return serveBeanstalkd(ctx, cmd, config, listener)
	}
	return cmd
}

func serveBeanstalkd(ctx context.Context, cmd *cobra.Command, config beanstalk.Config, listener net.Listener) (err error) {
	defer listener.Close()
	if config.MySQL, err = cli.MySQL(cmd); err != nil {
		return err
	}
	config.Log = cli.Logger(cmd)
	server, err := beanstalk.New(config)
	if err != nil {
		return cli.Misuse(err)
	}
	if !isLocal(listener) {
		config.Log.Warn("the protocol has no authentication: keep this address behind a firewall", "address", listener.Addr().String())
	}
	drain, release := signal.NotifyContext(context.Background(), syscall.SIGUSR1)
	defer release()
	defer context.AfterFunc(drain, server.Drain)()
	return server.Serve(ctx, listener)
}
