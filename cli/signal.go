package cli

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// untilSignal returns a context that the first SIGTERM, SIGINT or SIGHUP ends. The second calls abort.
// Only long-running commands trap signals: any other dies of one, which rolls back what it has not committed.
func untilSignal(ctx context.Context, log *slog.Logger, abort func()) (_ context.Context, release func()) {
	ctx, stop := context.WithCancel(ctx)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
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
