package worker_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/producer"
	"github.com/quern-queue/quern/worker"
)

func ExampleHandle() {
	db, dsn := testdb.ForExample() // the application's *sql.DB, and its DSN
	defer db.Close()
	ctx := context.Background()
	sendMail := quern.Define[string]("send_mail")
	if _, err := producer.New(db).Enqueue(ctx, sendMail.New("a@example.com")); err != nil {
		log.Panic(err)
	}

	// Without Drain, Run goes on until ctx ends.
	w, err := worker.New(worker.Config{DSN: dsn, Drain: true, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		log.Panic(err)
	}
	worker.Handle(w, sendMail, func(_ context.Context, job *worker.Job[string]) error {
		fmt.Println("attempt", job.Attempts, "for", job.Params)
		if job.Attempts == 1 {
			return errors.New("the mail server is busy")
		}
		return nil
	}, worker.Backoff(10*time.Millisecond))
	if err := w.Run(ctx); err != nil {
		log.Panic(err)
	}
	// Output:
	// attempt 1 for a@example.com
	// attempt 2 for a@example.com
}

func ExampleHandleTx() {
	db, dsn := testdb.ForExample() // the application's *sql.DB, and its DSN
	defer db.Close()
	ctx := context.Background()
	if _, err := db.Exec("CREATE TABLE credits (amount INT)"); err != nil {
		log.Panic(err)
	}
	credit := quern.Define[int]("credit")
	if _, err := producer.New(db).Enqueue(ctx, credit.New(25)); err != nil {
		log.Panic(err)
	}

	w, err := worker.New(worker.Config{DSN: dsn, Drain: true, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		log.Panic(err)
	}
	worker.HandleTx(w, credit, func(ctx context.Context, tx *sqlx.Tx, job *worker.Job[int]) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO credits VALUES (?)", job.Params)
		if err == nil && job.Attempts == 1 {
			return worker.RetryAfter(time.Millisecond, errors.New("the bank is closed")) // which undoes the INSERT
		}
		return err
	})
	if err := w.Run(ctx); err != nil {
		log.Panic(err)
	}

	var total int
	if err := db.QueryRow("SELECT SUM(amount) FROM credits").Scan(&total); err != nil {
		log.Panic(err)
	}
	fmt.Println(total)
	// Output: 25
}

// A workflow is a set of tasks that name those they wait for. A job can read its parents' results.
func ExampleJob_Parents() {
	db, dsn := testdb.ForExample() // the application's *sql.DB, and its DSN
	defer db.Close()
	ctx := context.Background()
	square, report := quern.Define[int]("square"), quern.Define[string]("report")
	_, err := producer.New(db).EnqueueMany(ctx, []quern.Task{
		square.New(3, quern.Step("a")),
		square.New(4, quern.Step("b")),
		report.New("squares:", quern.AfterSteps("a", "b")),
	})
	if err != nil {
		log.Panic(err)
	}

	w, err := worker.New(worker.Config{DSN: dsn, Drain: true, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		log.Panic(err)
	}
	worker.Handle(w, square, func(ctx context.Context, job *worker.Job[int]) error {
		return job.SetResult(ctx, job.Params*job.Params)
	})
	worker.Handle(w, report, func(ctx context.Context, job *worker.Job[string]) error {
		parents, err := job.Parents(ctx)
		for _, parent := range parents {
			fmt.Println(job.Params, string(parent.Result))
		}
		return err
	})
	if err := w.Run(ctx); err != nil {
		log.Panic(err)
	}
	// Output:
	// squares: 9
	// squares: 16
}
