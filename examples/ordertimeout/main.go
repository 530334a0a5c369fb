// Command ordertimeout cancels orders that are not paid in time. An order and the job that will cancel it commit
// together, so there is never one without the other. Run it with "make example-ordertimeout".
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/producer"
	"github.com/quern-queue/quern/worker"
)

type order struct {
	ID int64 `json:"id"`
}

var (
	cancelOrder = quern.Define[order]("cancel_order", quern.Queue("orders"))
	timeToPay   = flag.Duration("time-to-pay", 30*time.Minute, "how long an order may stay unpaid")
)

func placeOrder(ctx context.Context, db *sqlx.DB, p *producer.Producer, customer string) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	result, err := tx.ExecContext(ctx, `INSERT INTO orders (customer, state) VALUES (?, 'unpaid')`, customer)
	if err != nil {
		return err
	}
	id, err := result.LastInsertId()
	if err != nil {
		return err
	}
	if _, err := p.In(tx).Enqueue(ctx, cancelOrder.New(order{id}, quern.Delay(*timeToPay))); err != nil {
		return err
	}
	return tx.Commit()
}

// cancelIfUnpaid and pay each change only an unpaid order, so whichever comes first wins.
func cancelIfUnpaid(ctx context.Context, tx *sqlx.Tx, job *worker.Job[order]) error {
	_, err := tx.ExecContext(ctx, `UPDATE orders SET state = 'cancelled' WHERE id = ? AND state = 'unpaid'`, job.Params.ID)
	return err
}

func pay(ctx context.Context, db *sqlx.DB, customer string) error {
	_, err := db.ExecContext(ctx, `UPDATE orders SET state = 'paid' WHERE customer = ? AND state = 'unpaid'`, customer)
	return err
}

func main() {
	flag.Parse()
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
	if _, err := db.ExecContext(ctx, `CREATE TABLE orders (id SERIAL PRIMARY KEY, customer VARCHAR(50), state VARCHAR(10))`); err != nil {
		return err
	}
	p := producer.New(db.DB)
	for _, customer := range []string{"prompt", "forgetful"} {
		if err := placeOrder(ctx, db, p, customer); err != nil {
			return err
		}
	}
	if err := pay(ctx, db, "prompt"); err != nil {
		return err
	}
	fmt.Printf("Two orders are placed and one is paid. Their cancel jobs run in %s.\n", *timeToPay)

	w, err := worker.New(worker.Config{DSN: dsn, MaxJobs: 2})
	if err != nil {
		return err
	}
	worker.HandleTx(w, cancelOrder, cancelIfUnpaid)
	if err := w.Run(ctx); err != nil {
		return err
	}

	var lines []string
	err = db.SelectContext(ctx, &lines, `SELECT CONCAT(customer, ' customer: ', state) FROM orders ORDER BY id`)
	for _, line := range lines {
		fmt.Println(line)
	}
	return err
}
