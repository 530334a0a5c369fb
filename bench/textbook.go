package main

import (
	"context"
	"database/sql"
	"encoding/json"

	"github.com/quern-queue/quern/producer"
)

// textbookSample is how many jobs of the backlog the textbook loop is timed on. All of it would take minutes.
const textbookSample = 10_000

func textbookDrain(ctx context.Context, server *mysqlServer) (float64, error) {
	return server.fresh(ctx, func(db mysqlDatabase) (float64, error) {
		if _, err := producer.New(db.DB).EnqueueMany(ctx, noopTasks(backlog)); err != nil {
			return 0, err
		}
		return textbookLoop(ctx, db, func(*sql.Tx, params) error { return nil })
	}, textbookSample, "SELECT COUNT(*) FROM textbook WHERE status = 'completed'")
}

// textbookLoop copies the jobs of task_queue to a minimal table and works them off, one job a transaction, on 16
// connections.
func textbookLoop[T any](ctx context.Context, db mysqlDatabase, handle func(*sql.Tx, T) error) (float64, error) {
	for _, statement := range []string{
		`CREATE TABLE textbook (id BIGINT PRIMARY KEY, status VARCHAR(10) NOT NULL, params TEXT, KEY (status, id))`,
		`INSERT INTO textbook SELECT id, 'pending', params FROM task_queue`,
		`ANALYZE TABLE textbook`,
	} {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return 0, err
		}
	}
	return spread(textbookSample, 16, func(int) error {
		tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
		if err != nil {
			return err
		}
		defer tx.Rollback()
		var id int64
		var encoded []byte
		var decoded T
		err = tx.QueryRowContext(ctx,
			`SELECT id, params FROM textbook WHERE status = 'pending' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED`).Scan(&id, &encoded)
		if err != nil {
			return err
		}
		if err := json.Unmarshal(encoded, &decoded); err != nil {
			return err
		}
		if err := handle(tx, decoded); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `UPDATE textbook SET status = 'completed' WHERE id = ?`, id); err != nil {
			return err
		}
		return tx.Commit()
	})
}
