package producer_test

import (
	"context"
	"fmt"
	"log"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/producer"
)

func ExampleProducer_Enqueue() {
	db, _ := testdb.ForExample() // the application's *sql.DB
	defer db.Close()
	reindex := quern.Define[string]("reindex")
	p := producer.New(db)

	// While a job with a unique key waits or runs, others with that key are dropped, and get its id.
	for _, shop := range []string{"north", "south", "north"} {
		id, err := p.Enqueue(context.Background(), reindex.New(shop, quern.UniqueKey(shop)))
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(shop, id)
	}
	// Output:
	// north 1
	// south 2
	// north 1
}

func ExampleProducer_In() {
	db, _ := testdb.ForExample() // the application's *sql.DB
	defer db.Close()
	welcome := quern.Define[string]("welcome")
	p := producer.New(db)

	signUp := func(ctx context.Context, email string, paid bool) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback()
		if _, err := p.In(tx).Enqueue(ctx, welcome.New(email)); err != nil {
			return err
		}
		if !paid {
			return fmt.Errorf("%s has not paid", email) // the job is rolled back with all else
		}
		return tx.Commit()
	}
	fmt.Println(signUp(context.Background(), "a@example.com", false))
	fmt.Println(signUp(context.Background(), "b@example.com", true))

	var enqueued string
	if err := db.QueryRow("SELECT GROUP_CONCAT(params) FROM task_queue").Scan(&enqueued); err != nil {
		log.Panic(err)
	}
	fmt.Println(enqueued)
	// Output:
	// a@example.com has not paid
	// <nil>
	// "b@example.com"
}

func ExampleProducer_EnqueueSeq() {
	db, _ := testdb.ForExample() // the application's *sql.DB
	defer db.Close()
	remind := quern.Define[int]("remind")

	fmt.Println(producer.New(db).EnqueueSeq(context.Background(), func(yield func(quern.Task, error) bool) {
		for user := range 10_000 {
			if !yield(remind.New(user), nil) {
				return
			}
		}
	}))
	// Output: 10000 <nil>
}
