// Command app is the application that the end-to-end tests run: the quern commands, with handlers that keep a ledger
// in the directory $LEDGER. The kinds "plain" and "limited" do only that; "tx" also writes its token to the table effects.
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"syscall"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/cli"
	"github.com/quern-queue/quern/e2e/ledger"
	"github.com/quern-queue/quern/worker"
)

type job = worker.Job[ledger.Params]

func main() {
	book, err := ledger.Open(os.Getenv("LEDGER"))
	if err != nil {
		log.Fatal(err)
	}
	run := func(ctx context.Context, j *job) error {
		if err := book.Write(ledger.Entry{Event: ledger.Ran, Token: j.Params.Token, At: time.Now(), ID: j.ID}); err != nil {
			return err
		}
		return act(ctx, j)
	}
	cli.Main(cli.App{Handlers: func(w *worker.Worker) {
		backoff := worker.Backoff(100 * time.Millisecond)
		worker.Handle(w, quern.Define[ledger.Params]("plain"), run, backoff)
		worker.Handle(w, quern.Define[ledger.Params]("limited", quern.Queue("limited")), run, backoff)
		worker.HandleTx(w, quern.Define[ledger.Params]("tx"), func(ctx context.Context, tx *sqlx.Tx, j *job) error {
			if _, err := tx.ExecContext(ctx, "INSERT INTO effects (token) VALUES (?)", j.Params.Token); err != nil {
				return err
			}
			return run(ctx, j)
		}, backoff)
	}})
}

func act(ctx context.Context, j *job) error {
	if j.Params.Deaf {
		ctx = context.Background()
	}
	if j.Params.Kill {
		return syscall.Kill(os.Getpid(), syscall.SIGKILL)
	}
	for j.Params.WaitFor != "" {
		if _, err := os.Stat(j.Params.WaitFor); err == nil {
			break
		}
		if err := sleep(ctx, 20); err != nil {
			return err
		}
	}
	if err := sleep(ctx, j.Params.SleepMS); err != nil {
		return err
	}
	if j.Attempts <= j.Params.Fail {
		return errors.New("told to fail")
	}
	return nil
}

func sleep(ctx context.Context, ms int) error {
	if ms == 0 {
		return nil
	}
	select {
	case <-time.After(time.Duration(ms) * time.Millisecond):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
