package main

import (
	"context"
	"database/sql"
	"encoding/json"
)

// textbookSample is how many jobs of a backlog the textbook loop is timed on. All of it would take minutes.
const textbookSample = 8000

// textbook is the loop that people write by hand: 16 workers, each taking one job at a time from a minimal table.
type textbook struct {
	name string
	// holdsLock leaves out the commit that marks a job as processing, and keeps its row locked while it runs instead.
	// That is the fastest that one job at a time gets, at the price of a transaction as long as the job.
	holdsLock bool
}

var textbooks = []textbook{{"textbook", false}, {"held-lock textbook", true}}

func (t textbook) measure(ctx context.Context, server *mysqlServer, load workload) (figures, error) {
	return server.fresh(ctx, outcome{textbookSample, "SELECT COUNT(*) FROM textbook WHERE status = 'completed'"}, func(db mysqlDatabase) (figures, error) {
		if err := load.fill(ctx, db); err != nil {
			return nil, err
		}
		err := db.execAll(ctx,
			`CREATE TABLE textbook (id BIGINT PRIMARY KEY, status VARCHAR(10) NOT NULL, params TEXT, KEY (status, id))`,
			`INSERT INTO textbook SELECT id, 'pending', params FROM task_queue`,
			`ANALYZE TABLE textbook`)
		if err != nil {
			return nil, err
		}
		// READ COMMITTED, set once for each session, spares it gap locks.
		conns := make(chan *sql.Conn, 16)
		for range cap(conns) {
			conn, err := db.Conn(ctx)
			if err != nil {
				return nil, err
			}
			defer conn.Close()
			if _, err := conn.ExecContext(ctx, `SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED`); err != nil {
				return nil, err
			}
			conns <- conn
		}
		return spread(textbookSample, cap(conns), func(int) error {
			conn := <-conns
			defer func() { conns <- conn }()
			return t.runOne(ctx, conn, load.statement)
		})
	})
}

// runOne runs one job. Its work, if it has any, is a statement that commits with its completion.
func (t textbook) runOne(ctx context.Context, conn *sql.Conn, work string) (err error) {
	exec := func(statement string, args ...any) {
		if err == nil {
			_, err = conn.ExecContext(ctx, statement, args...)
		}
	}
	var id int64
	var encoded []byte
	var decoded params
	if exec(`BEGIN`); err == nil {
		err = conn.QueryRowContext(ctx,
			`SELECT id, params FROM textbook WHERE status = 'pending' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED`).Scan(&id, &encoded)
	}
	if err == nil {
		err = json.Unmarshal(encoded, &decoded)
	}
	if !t.holdsLock {
		exec(`UPDATE textbook SET status = 'processing' WHERE id = ?`, id)
		exec(`COMMIT`)
		if work != "" {
			exec(`BEGIN`)
		}
	}
	if work != "" {
		exec(work, decoded.N)
	}
	exec(`UPDATE textbook SET status = 'completed' WHERE id = ?`, id)
	if t.holdsLock || work != "" {
		exec(`COMMIT`)
	}
	return err
}
