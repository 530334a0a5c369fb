package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"log/slog"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/quern-queue/quern/internal/dsn"
)

// Open returns a store on a pool of its own, which does not connect yet. The server ends a session of this pool
// that is idle for lease, which frees the locks of a frozen process.
func Open(config *mysql.Config, connections int, lease time.Duration, log *slog.Logger) (*Store, error) {
	config = config.Clone()
	config.MaxAllowedPacket = 0 // the server's
	// The driver's Commit ignores its context, so nothing else would end a hang.
	config.ReadTimeout, config.WriteTimeout = max(lease, 10*time.Second), max(lease, 10*time.Second)
	connector, err := dsn.Connector(config, log)
	if err != nil {
		return nil, err
	}
	idle := max(lease, 2*time.Second)
	db := sql.OpenDB(ownConnector{connector, idle})
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	db.SetConnMaxIdleTime(idle / 2)
	return &Store{db: db}, nil
}

// DB returns the store's pool.
func (s *Store) DB() *sql.DB { return s.db }

// Close closes the pool of a store that Open returned.
func (s *Store) Close() error { return s.db.Close() }

// ownConnector overrides whatever the DSN and the server's defaults say about a session.
type ownConnector struct {
	driver.Connector
	idle time.Duration
}

func (c ownConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	for _, statement := range []fragment{
		`SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED`,
		bind(`
			SET autocommit = 1, completion_type = 0, sql_mode = 'STRICT_ALL_TABLES', sql_safe_updates = 0,
			    sql_select_limit = 18446744073709551615, innodb_lock_wait_timeout = 5, lock_wait_timeout = 5, wait_timeout = ?`,
			seconds(c.idle)),
	} {
		if _, err := conn.(driver.ExecerContext).ExecContext(ctx, string(statement), nil); err != nil {
			return nil, errors.Join(err, conn.Close())
		}
	}
	return conn, nil
}
