package handlers_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/handlers"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/worker"
)

func ExampleSQL() {
	db, dsn := testdb.ForExample() // the application's *sql.DB, and its DSN
	defer db.Close()
	for _, statement := range []string{
		`CREATE TABLE members AS SELECT 7 AS id, 5 AS hours`,
		`INSERT INTO task_queue (kind, params) VALUES ('add_hours', '{"id": 7, "hours": 10}')`,
	} {
		if _, err := db.Exec(statement); err != nil {
			log.Panic(err)
		}
	}

	w, err := worker.New(worker.Config{DSN: dsn, Drain: true, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		log.Panic(err)
	}
	err = handlers.SQL(w, quern.Define[quern.Raw]("add_hours"), []string{"UPDATE members SET hours = hours + :hours WHERE id = :id"})
	if err != nil {
		log.Panic(err)
	}
	if err := w.Run(context.Background()); err != nil {
		log.Panic(err)
	}

	var hours int
	if err := db.QueryRow("SELECT hours FROM members").Scan(&hours); err != nil {
		log.Panic(err)
	}
	fmt.Println(hours)
	// Output: 15
}
