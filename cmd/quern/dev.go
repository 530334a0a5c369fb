package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/quern-queue/quern/cli"
	"github.com/quern-queue/quern/dashboard"
	"github.com/quern-queue/quern/internal/beanstalk"
	"github.com/quern-queue/quern/internal/localdb"
	"github.com/quern-queue/quern/migrations"
)

func devCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev [-- COMMAND...]",
		Short: "Start a private, migrated database with a worker, the dashboard and the beanstalkd port",
		Long: `Start a private MySQL or MariaDB, migrate it, and run the config's handlers and schedules, the dashboard and the
beanstalkd protocol on it until stopped. With a command, run that instead, with QUERN_DSN set.

It uses the mysqld or mariadbd that is installed, or the one that QUERN_MYSQLD names. The database has no network
port, and its data is deleted at the end.`,
		Example: "  quern dev\n  quern dev -- go run ./examples/flashsale",
		RunE:    runDev,
	}
	cmd.Flags().String("dashboard", dashboardAddress, "the dashboard's `address`; a free port is taken if the default is in use")
	cmd.Flags().String("beanstalkd", beanstalkdAddress, "the `address` for the beanstalkd protocol, likewise")
	return cmd
}

func runDev(cmd *cobra.Command, args []string) (err error) {
	if cmd.Flags().Changed("dsn") {
		return errors.New("dev makes a database of its own: leave --dsn out")
	}
	// Held to the end, so that no signal can skip the clean-up.
	ctx, release := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, os.Interrupt, syscall.SIGHUP)
	defer release()
	program, err := localdb.Find()
	if err != nil {
		return err
	}
	cmd.PrintErrf("Starting a private %s ...\n", program.Path)
	server, err := localdb.Start(ctx, program, "--character-set-server=utf8mb4")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	dsn, err := server.CreateDatabase(ctx, "quern")
	if err != nil {
		return err
	}
	// The flag, since it overrides any database that the config names.
	if err := errors.Join(cmd.Flags().Set("dsn", dsn), os.Setenv("QUERN_DSN", dsn)); err != nil {
		return err
	}
	if err := migrate(ctx, dsn); err != nil {
		return err
	}
	if len(args) > 0 {
		return runCommand(ctx, args)
	}
	return serve(ctx, cmd, server, dsn)
}

func migrate(ctx context.Context, dsn string) error {
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		return err
	}
	defer db.Close()
	return migrations.Up(ctx, db)
}

func runCommand(ctx context.Context, args []string) error {
	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.WaitDelay = 10 * time.Second
	if err := command.Run(); err != nil {
		return fmt.Errorf("%s: %w", args[0], err)
	}
	return nil
}

func serve(ctx context.Context, cmd *cobra.Command, server *localdb.Server, dsn string) error {
	fmt.Fprintf(cmd.OutOrStdout(), "# In another terminal:\nexport QUERN_DSN=%s\n# %s --no-defaults -u root -S %s quern\n",
		shellQuote(dsn), server.Program.Client(), shellQuote(server.Socket()))

	if _, err := cli.DB(cmd); err != nil { // here, since the first call is not safe for concurrent use
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	ctx, stop := context.WithCancel(ctx)
	start := func(flag string, serve func(net.Listener) error) {
		group.Go(func() error {
			listener, err := listen(cmd.Flag(flag).Value.String())
			if errors.Is(err, syscall.EADDRINUSE) && !cmd.Flag(flag).Changed {
				listener, err = listen("127.0.0.1:0")
			}
			if err != nil {
				return err
			}
			return serve(listener)
		})
	}
	start("dashboard", func(listener net.Listener) error { return serveDashboard(ctx, cmd, dashboard.Config{}, listener) })
	start("beanstalkd", func(listener net.Listener) error { return serveBeanstalkd(ctx, cmd, beanstalk.Config{}, listener) })
	group.Go(func() error {
		defer stop()
		return runWorker(ctx, cmd)
	})
	return group.Wait()
}

func runWorker(ctx context.Context, cmd *cobra.Command) error {
	work, _, err := cmd.Root().Find([]string{"work"})
	if err != nil {
		return err
	}
	work.SetContext(ctx)
	if err := cmd.Root().PersistentPreRunE(work, nil); err != nil { // reads the QUERN_* variables of work
		return err
	}
	for err == nil && ctx.Err() == nil { // it is the worker's supervisor, for one that is asked to restart
		err = work.RunE(work, nil)
	}
	if errors.Is(err, cli.ErrNoHandlers) {
		cmd.PrintErrln("There are no handlers in a config.yaml, so no worker runs. Ctrl-C stops it.")
		<-ctx.Done()
		return nil
	}
	return err
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
