package scheduler_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/scheduler"
)

func ExampleNew() {
	db, dsn := testdb.ForExample() // the application's *sql.DB, and its DSN
	defer db.Close()
	if _, err := db.Exec("CREATE TABLE trials AS SELECT 7 AS user_id UNION SELECT 8"); err != nil {
		log.Panic(err)
	}

	s, err := scheduler.New(scheduler.Config{DSN: dsn, Logger: slog.New(slog.DiscardHandler)}, scheduler.Schedule{
		Name: "reminders", Cron: "0 9 * * mon-fri", Timezone: "Asia/Shanghai",
		Task:    quern.Define[quern.Raw]("remind").New(nil),
		ForEach: "SELECT user_id FROM trials ORDER BY user_id",
	})
	if err != nil {
		log.Panic(err)
	}
	defer s.Close()

	// s.Run(ctx) would enqueue these at each tick, once among any number of processes.
	_, tasks, err := s.DryRun(context.Background(), "reminders")
	if err != nil {
		log.Panic(err)
	}
	for _, task := range tasks {
		fmt.Println(task.Kind, string(task.Params))
	}
	// Output:
	// remind {"user_id":7}
	// remind {"user_id":8}
}

// A job at a time of day that the clocks skip still runs that day.
func ExamplePreview() {
	ticks, err := scheduler.Preview("30 2 * * *", "Europe/Berlin", time.Date(2027, time.March, 27, 0, 0, 0, 0, time.UTC))
	if err != nil {
		log.Panic(err)
	}
	for tick := range ticks {
		if fmt.Println(tick.Format(time.RFC3339)); tick.Day() == 29 {
			break
		}
	}
	// Output:
	// 2027-03-27T02:30:00+01:00
	// 2027-03-28T03:00:00+02:00
	// 2027-03-29T02:30:00+02:00
}
