package testdb

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/quern-queue/quern/migrations"
)

// ForExample is New for an example, which has no testing.T. The caller closes db.
func ForExample() (db *sql.DB, dsn string) {
	must := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	startShared()
	must(sharedErr)
	dsn, err := shared.CreateDatabase(context.Background(), fmt.Sprintf("example_%d", databases.Add(1)))
	must(err)
	db, err = sql.Open("mysql", dsn)
	must(err)
	must(migrations.Up(context.Background(), db))
	return db, dsn
}
