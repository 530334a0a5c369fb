package dsn

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

// Connector connects as config says, except that
//   - its sessions are utf8mb4, since params are;
//   - it drops a connection that turns out to be read-only, as the old primary's are after a failover;
//   - the option timeout, 10 s by default, covers the login as well as the dial;
//   - the driver writes to log at debug level. What it logs it also returns as an error.
func Connector(config *mysql.Config, log *slog.Logger) (driver.Connector, error) {
	config = config.Clone()
	config.RejectReadOnly = true
	config.Logger = slog.NewLogLogger(log.Handler(), slog.LevelDebug)
	if !strings.HasPrefix(config.Collation, "utf8mb4") {
		config.Collation = ""
	}
	if err := config.Apply(mysql.Charset("utf8mb4", config.Collation)); err != nil {
		return nil, err
	}
	connector, err := mysql.NewConnector(config)
	return impatient{connector, cmp.Or(config.Timeout, 10*time.Second)}, err
}

type impatient struct {
	driver.Connector
	timeout time.Duration
}

func (c impatient) Connect(ctx context.Context) (driver.Conn, error) {
	limited, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	conn, err := c.Connector.Connect(limited)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		err = &net.OpError{Op: "dial", Err: fmt.Errorf("nothing answered as MySQL within %s", c.timeout)}
	}
	return conn, err
}

// Open returns a pool on a Connector. It does not connect yet.
func Open(config *mysql.Config, log *slog.Logger) (*sql.DB, error) {
	connector, err := Connector(config, log)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

// UsersPool returns the pool for users' own SQL: given, or if that is nil a bounded one that release closes.
func UsersPool(given *sql.DB, connector driver.Connector) (_ *sql.DB, release func()) {
	if given != nil {
		return given, func() {}
	}
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(16)
	db.SetMaxIdleConns(16)
	db.SetConnMaxIdleTime(time.Minute)
	return db, func() { _ = db.Close() }
}
