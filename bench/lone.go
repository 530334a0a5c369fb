package main

import (
	"context"
	"database/sql"
	"encoding/json"

	"github.com/quern-queue/quern/producer"
)

// loneEnqueueScenario compares one goroutine's enqueues with the INSERT that its author could have written.
func loneEnqueueScenario(s *servers) scenario {
	const jobs = 2000
	type enqueue func(ctx context.Context, p *producer.Producer, on producer.Tx, job params) error
	bare := func(ctx context.Context, _ *producer.Producer, on producer.Tx, job params) error {
		encoded, _ := json.Marshal(job) // plain fields always encode
		_, err := on.ExecContext(ctx, `INSERT INTO task_queue (kind, params) VALUES ('bench', ?)`, string(encoded))
		return err
	}
	quern := func(ctx context.Context, p *producer.Producer, on producer.Tx, job params) error {
		if tx, ok := on.(*sql.Tx); ok {
			p = p.In(tx)
		}
		_, err := p.Enqueue(ctx, bench.New(job))
		return err
	}
	measure := func(enqueue enqueue, inTx bool) onMySQL {
		return func(ctx context.Context, server *mysqlServer) (figures, error) {
			return server.fresh(ctx, enqueued(jobs), func(db mysqlDatabase) (figures, error) {
				p := producer.New(db.DB)
				return spread(jobs, 1, func(i int) error {
					if !inTx {
						return enqueue(ctx, p, db.DB, newParams(i))
					}
					tx, err := db.BeginTx(ctx, nil)
					if err != nil {
						return err
					}
					defer tx.Rollback()
					if err := enqueue(ctx, p, tx, newParams(i)); err != nil {
						return err
					}
					return tx.Commit()
				})
			})
		}
	}
	return s.variants("enqueue single jobs from one goroutine",
		variant{"INSERT", "", measure(bare, false)},
		variant{"Enqueue", "INSERT", measure(quern, false)},
		variant{"INSERT in a transaction", "", measure(bare, true)},
		variant{"Enqueue in a transaction", "INSERT in a transaction", measure(quern, true)})
}
