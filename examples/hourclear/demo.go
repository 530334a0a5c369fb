package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"
	"golang.org/x/sync/errgroup"
)

//go:embed seed.sql
var seedScript string

func seed(ctx context.Context, db *sqlx.DB) error {
	for statement := range strings.SplitSeq(seedScript, ";\n") {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	fmt.Println("Created 23000 members.")
	return nil
}

// demo finds its database in QUERN_DSN, as its workers do.
func demo(ctx context.Context, db *sqlx.DB) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := seed(ctx, db); err != nil {
		return err
	}
	if err := enqueueExpired(ctx, db); err != nil {
		return err
	}

	workers, working := errgroup.WithContext(ctx)
	for range 3 {
		cmd := exec.CommandContext(working, self, "work", "--drain", "--no-schedule", "--log-level", "warn")
		cmd.Stderr = os.Stderr
		workers.Go(cmd.Run)
	}
	done := make(chan error, 1)
	go func() { done <- workers.Wait() }()
	for start := time.Now(); ; {
		select {
		case err := <-done:
			if err != nil {
				return err
			}
			fmt.Printf("Three workers finished in %.1f s.\n", time.Since(start).Seconds())
			return report(ctx, db)
		case <-time.After(time.Second):
			var completed, all, live int
			err := db.QueryRowContext(ctx, `
				SELECT SUM(status = 'completed'), COUNT(*), (SELECT COUNT(*) FROM task_workers) FROM task_queue`).Scan(&completed, &all, &live)
			if err == nil { // the workers report trouble with the database
				fmt.Printf("  %5d of %d completed, %d workers\n", completed, all, live)
			}
		}
	}
}

func report(ctx context.Context, db *sqlx.DB) error {
	open := 0
	for _, line := range [][2]string{
		{"jobs completed", `SELECT COUNT(*) FROM task_queue WHERE status = 'completed'`},
		{"jobs not completed", `SELECT COUNT(*) FROM task_queue WHERE status <> 'completed'`},
		{"members cleared", `SELECT COUNT(*) FROM vendor_member WHERE student_remain_hours = 0 AND goods_status = 1`},
		{"members who keep their hours", `SELECT COUNT(*) FROM vendor_member WHERE student_remain_hours > 0`},
		{"expired courses still open", `SELECT COUNT(*) FROM (` + expiredBefore + `NOW()) AS expired`},
	} {
		if err := db.GetContext(ctx, &open, line[1]); err != nil {
			return err
		}
		fmt.Printf("%6d %s\n", open, line[0])
	}
	if open > 0 {
		return errors.New("some expired courses are still open")
	}
	return nil
}
