// Command flashsale sells 10 items to 1,000 buyers who all click at once, some of them twice.
//
// A click only enqueues, so the crowd shares a few INSERTs and never waits on the item's row. A worker then takes the
// stock and writes the order in the transaction that completes the job. Run it with "make example-flashsale".
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/jmoiron/sqlx"
	"golang.org/x/sync/errgroup"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/producer"
	"github.com/quern-queue/quern/worker"
)

const buyers, stock = 1000, 10

type click struct {
	Buyer int `json:"buyer"`
}

var buy = quern.Define[click]("buy", quern.Queue("sale"))

func sell(ctx context.Context, tx *sqlx.Tx, job *worker.Job[click]) error {
	// The lock on the item puts the buyers in line, so the checks below cannot race.
	var left, bought int
	if err := tx.GetContext(ctx, &left, `SELECT stock FROM sale_item WHERE id = 1 FOR UPDATE`); err != nil || left == 0 {
		return err
	}
	if err := tx.GetContext(ctx, &bought, `SELECT COUNT(*) FROM sale_order WHERE buyer = ?`, job.Params.Buyer); err != nil || bought > 0 {
		return err
	}
	if _, err := tx.ExecContext(ctx, `INSERT INTO sale_order (buyer) VALUES (?)`, job.Params.Buyer); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, `UPDATE sale_item SET stock = stock - 1 WHERE id = 1`)
	return err
}

func main() {
	if err := run(context.Background(), os.Getenv("QUERN_DSN")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, dsn string) error {
	db, err := sqlx.Open("mysql", dsn)
	if err != nil {
		return err
	}
	defer db.Close()
	for _, statement := range []string{
		`CREATE TABLE sale_item (id INT PRIMARY KEY, stock INT NOT NULL)`,
		`CREATE TABLE sale_order (id SERIAL PRIMARY KEY, buyer INT NOT NULL UNIQUE)`,
		fmt.Sprintf(`INSERT INTO sale_item VALUES (1, %d)`, stock),
	} {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return err
		}
	}

	p := producer.New(db.DB)
	var crowd errgroup.Group
	for buyer := range buyers {
		for range 1 + buyer%2 {
			crowd.Go(func() error {
				_, err := p.Enqueue(ctx, buy.New(click{buyer}))
				return err
			})
		}
	}
	if err := crowd.Wait(); err != nil {
		return err
	}

	w, err := worker.New(worker.Config{DSN: dsn, Drain: true})
	if err != nil {
		return err
	}
	worker.HandleTx(w, buy, sell)
	if err := w.Run(ctx); err != nil {
		return err
	}

	var clicks, orders, winners, left int
	err = db.QueryRowContext(ctx, `
		SELECT (SELECT COUNT(*) FROM task_queue WHERE status = 'completed'), COUNT(*), COUNT(DISTINCT buyer), (SELECT stock FROM sale_item)
		FROM sale_order`).Scan(&clicks, &orders, &winners, &left)
	if err == nil {
		fmt.Printf("%d clicks by %d buyers: %d orders for %d buyers, %d items left\n", clicks, buyers, orders, winners, left)
	}
	return err
}
