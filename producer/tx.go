package producer

import (
	"context"
	"database/sql"
	"fmt"
	"reflect"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/store"
)

// Tx is a transaction: a *sql.Tx, a *sqlx.Tx, or the Statement.ConnPool of a GORM transaction.
// A pool has these methods too, and [Producer.In] refuses it.
type Tx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// In returns a producer whose jobs commit or roll back with tx. Workers see them only after the commit.
//
// A call that fails adds nothing to the transaction and is never retried, because some errors, such as a deadlock,
// have rolled the whole transaction back. End it soon in any case: under REPEATABLE READ, undoing the call's rows can
// leave a gap lock that holds up other enqueues.
func (p *Producer) In(tx Tx) *Producer {
	var refusal error
	if _, ok := tx.(interface{ Commit() error }); !ok {
		refusal = fmt.Errorf("In needs a transaction and got %T, on which jobs would commit at once: begin one, or enqueue without In", tx)
	}
	tx = unwrap(tx)
	return &Producer{
		middleware: p.middleware,
		insert: func(ctx context.Context, tasks []quern.Task) ([]int64, error) {
			if refusal != nil {
				return nil, refusal
			}
			return store.EnqueueIn(ctx, tx, tasks)
		},
		insertAll: func(ctx context.Context, fill func(*store.Inserter) error) error {
			if refusal != nil {
				return refusal
			}
			return store.EnqueueAllIn(ctx, tx, fill)
		},
	}
}

// unwrap gets past GORM's PrepareStmt mode, which prepares and caches every distinct statement. No two of Quern's
// inserts are alike, so they would fill the server's table of prepared statements. Reflection spares everyone else
// a dependency on GORM.
func unwrap(tx Tx) Tx {
	wrapper := reflect.Indirect(reflect.ValueOf(tx))
	if wrapper.Kind() == reflect.Struct && wrapper.Type().Name() == "PreparedStmtTX" {
		if field := wrapper.FieldByName("Tx"); field.IsValid() {
			if inner, ok := reflect.TypeAssert[Tx](field); ok {
				return inner
			}
		}
	}
	return tx
}
