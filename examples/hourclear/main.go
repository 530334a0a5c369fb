// Command hourclear clears the remaining hours of a school's members when their courses expire.
//
// It is the quern command line with two Go handlers, a nightly schedule and a few commands of its own.
// quern.yaml does the same without Go. Run it with "make demo".
package main

import (
	"context"
	"fmt"

	"github.com/jmoiron/sqlx"
	"github.com/spf13/cobra"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/cli"
	"github.com/quern-queue/quern/producer"
	"github.com/quern-queue/quern/scheduler"
)

func main() {
	cli.Main(cli.App{
		Handlers:  register,
		Schedules: []scheduler.Schedule{nightly},
		Commands: []*cobra.Command{
			command("clear", "Enqueue a job for each member whose course has expired", enqueueExpired),
			command("seed", "Create the school's tables, with 20,000 expired courses among 23,000 members", seed),
			command("report", "Count the members, and fail if an expired course is still open", report),
			command("demo", "Seed, clear with three worker processes, and report", demo),
		},
	})
}

func command(name, short string, run func(context.Context, *sqlx.DB) error) *cobra.Command {
	return &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		db, err := cli.DB(cmd)
		if err != nil {
			return err
		}
		return run(cmd.Context(), sqlx.NewDb(db, "mysql"))
	}}
}

func enqueueExpired(ctx context.Context, db *sqlx.DB) error {
	var ids []int64
	if err := db.SelectContext(ctx, &ids, expiredBefore+"NOW()"); err != nil {
		return err
	}
	tasks := make([]quern.Task, len(ids))
	for i, id := range ids {
		tasks[i] = clearHours.New(member{id})
	}
	if _, err := producer.New(db.DB).EnqueueMany(ctx, tasks); err != nil {
		return err
	}
	fmt.Printf("Enqueued %d jobs.\n", len(tasks))
	return nil
}
