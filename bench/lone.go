package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/quern-queue/quern/producer"
)

// loneEnqueueScenario compares one goroutine's enqueues with the INSERT that its author could have written.
func loneEnqueueScenario(s *servers) scenario {
	return s.variants("enqueue single jobs from one goroutine",
		variant{"Enqueue", "", loneEnqueue(false)},
		variant{"in a transaction", "", loneEnqueue(true)},
	).in("a second", "% of INSERT's")
}

// loneEnqueue makes the two take turns call by call, since they differ by less than one run does from the next.
func loneEnqueue(inTx bool) onMySQL {
	const pairs = 1500
	return func(ctx context.Context, server *mysqlServer) (figures, error) {
		return server.fresh(ctx, enqueued(2*pairs), func(db mysqlDatabase) (figures, error) {
			p := producer.New(db.DB)
			bare := func(on producer.Tx, job params) error {
				encoded, _ := json.Marshal(job) // plain fields always encode
				_, err := on.ExecContext(ctx, `INSERT INTO task_queue (kind, params) VALUES ('bench', ?)`, string(encoded))
				return err
			}
			quern := func(on producer.Tx, job params) error {
				p := p
				if inTx {
					p = p.In(on)
				}
				_, err := p.Enqueue(ctx, bench.New(job))
				return err
			}
			var took [2]time.Duration
			for i := range 2 * pairs {
				start, enqueue := time.Now(), []func(producer.Tx, params) error{quern, bare}[i%2]
				if err := commit(ctx, db.DB, inTx, func(on producer.Tx) error { return enqueue(on, newParams(i)) }); err != nil {
					return nil, err
				}
				took[i%2] += time.Since(start)
			}
			return figures{pairs / took[0].Seconds(), 100 * took[1].Seconds() / took[0].Seconds()}, nil
		})
	}
}

// commit runs work on db, or in a transaction.
func commit(ctx context.Context, db *sql.DB, inTx bool, work func(producer.Tx) error) error {
	if !inTx {
		return work(db)
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}
