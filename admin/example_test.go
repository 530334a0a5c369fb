package admin_test

import (
	"context"
	"fmt"
	"log"

	"github.com/quern-queue/quern/admin"
	"github.com/quern-queue/quern/internal/testdb"
)

func ExampleAdmin_Retry() {
	db, _ := testdb.ForExample() // the application's *sql.DB
	defer db.Close()
	_, err := db.Exec(`INSERT INTO task_queue (kind, status, last_error) VALUES
		('send_mail', 'failed', 'SMTP timeout'), ('send_mail', 'failed', 'no such mailbox'), ('charge', 'failed', 'timeout')`)
	if err != nil {
		log.Panic(err)
	}

	fmt.Println(admin.New(db).Retry(context.Background(), admin.Selection{All: &admin.Filter{Kind: "send_mail", Error: "timeout"}}))
	// Output: 1 <nil>
}
