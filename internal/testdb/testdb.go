// Package testdb gives each test a database of its own on a real server.
package testdb

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern/internal/localdb"
	"github.com/quern-queue/quern/migrations"
)

var (
	shared    *localdb.Server
	sharedErr error
	startOnce sync.Once
	databases atomic.Int64
)

func start(flags ...string) (*localdb.Server, error) {
	program, err := localdb.Find()
	if err != nil {
		return nil, err
	}
	return localdb.Start(context.Background(), program, append([]string{"--max-connections=2000"}, flags...)...)
}

func startShared() {
	// A zone far from UTC shows up any statement that depends on it. This server is never killed, so it need not sync.
	startOnce.Do(func() {
		shared, sharedErr = start("--default-time-zone=-07:00", "--innodb-flush-log-at-trx-commit=2", "--sync-binlog=0")
	})
}

const poolOptions = "parseTime=true&interpolateParams=true"

// DB is a test's database, open as root.
type DB struct {
	*sqlx.DB
	Server *localdb.Server
	Name   string
	DSN    string
	t      testing.TB
}

// New returns a migrated database on the package's shared server.
func New(t testing.TB) *DB {
	t.Helper()
	return Empty(t).migrate()
}

// Empty returns a database without tables on the package's shared server.
func Empty(t testing.TB) *DB {
	t.Helper()
	startShared()
	require.NoError(t, sharedErr)
	return create(t, shared)
}

// EmptyPrivate returns a database without tables on a server of the test's own, which it may reconfigure or kill.
func EmptyPrivate(t testing.TB, flags ...string) *DB {
	t.Helper()
	server, err := start(flags...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	return create(t, server)
}

// Private is EmptyPrivate, migrated.
func Private(t testing.TB, flags ...string) *DB {
	t.Helper()
	return EmptyPrivate(t, flags...).migrate()
}

func create(t testing.TB, server *localdb.Server) *DB {
	t.Helper()
	db := &DB{Server: server, Name: fmt.Sprintf("test_%d", databases.Add(1)), t: t}
	var err error
	db.DSN, err = server.CreateDatabase(t.Context(), db.Name)
	require.NoError(t, err)
	db.DB = db.Open(poolOptions)
	return db
}

func (db *DB) migrate() *DB {
	db.t.Helper()
	require.NoError(db.t, migrations.Up(db.t.Context(), db.DB.DB))
	return db
}

// Open returns another pool on the database, with these options in its DSN.
func (db *DB) Open(options string) *sqlx.DB { return db.OpenDSN(db.DSN + "?" + options) }

// OpenDSN returns a pool that is closed when the test ends.
func (db *DB) OpenDSN(dsn string) *sqlx.DB {
	db.t.Helper()
	config, err := mysql.ParseDSN(dsn)
	require.NoError(db.t, err)
	config.Logger = new(mysql.NopLogger)
	connector, err := mysql.NewConnector(config)
	require.NoError(db.t, err)
	pool := sqlx.NewDb(sql.OpenDB(connector), "mysql")
	db.t.Cleanup(func() { _ = pool.Close() })
	return pool
}

// Via returns the same database, reached by another DSN.
func (db *DB) Via(dsn string) *DB {
	other := *db
	other.DSN, other.DB = dsn, db.OpenDSN(dsn+"?"+poolOptions)
	return &other
}

// User creates an account with these privileges on the database, and returns its DSN.
func (db *DB) User(privileges string) string {
	config := db.Server.Config(db.Name)
	config.User, config.Passwd = fmt.Sprintf("user_%d", databases.Add(1)), "p@ss$w#rd"
	db.Do(fmt.Sprintf("CREATE USER %s@localhost IDENTIFIED BY '%s'", config.User, config.Passwd))
	db.Do(fmt.Sprintf("GRANT %s ON %s.* TO %s@localhost", privileges, db.Name, config.User))
	return config.FormatDSN()
}

// Do runs a statement and returns the id that it inserted, if any.
func (db *DB) Do(statement string, args ...any) int64 {
	db.t.Helper()
	result, err := db.Exec(statement, args...)
	require.NoError(db.t, err, statement)
	id, err := result.LastInsertId()
	require.NoError(db.t, err)
	return id
}

// Fill inserts n jobs. values may use n, which counts from 1.
func (db *DB) Fill(n int, columns, values string) {
	db.t.Helper()
	db.Do(fmt.Sprintf("INSERT INTO task_queue (%s) SELECT %s FROM %s ORDER BY n", columns, values, Numbers(n)))
}

// Numbers returns a table expression whose column n counts from 1 to count.
func Numbers(count int) string {
	const digit = "(SELECT 0 AS d UNION ALL SELECT 1 UNION ALL SELECT 2 UNION ALL SELECT 3 UNION ALL SELECT 4 UNION ALL " +
		"SELECT 5 UNION ALL SELECT 6 UNION ALL SELECT 7 UNION ALL SELECT 8 UNION ALL SELECT 9)"
	sum, tables := "1", []string{digit + " AS d1"}
	sum += " + d1.d"
	for unit := 10; unit < count; unit *= 10 {
		sum += fmt.Sprintf(" + %d * d%[1]d.d", unit)
		tables = append(tables, fmt.Sprintf("%s AS d%d", digit, unit))
	}
	return fmt.Sprintf("(SELECT %s AS n FROM %s WHERE %[1]s <= %[3]d) AS numbers", sum, strings.Join(tables, ", "), count)
}

// Int returns the one value that a query selects.
func (db *DB) Int(query string, args ...any) int {
	db.t.Helper()
	var n int
	require.NoError(db.t, db.Get(&n, query, args...), query)
	return n
}

// Text returns what a query selects: columns joined by spaces, rows by newlines, and NULL as NULL.
func (db *DB) Text(query string, args ...any) string {
	db.t.Helper()
	rows, err := db.Queryx(query, args...)
	require.NoError(db.t, err, query)
	defer rows.Close()
	var lines []string
	for rows.Next() {
		values, err := rows.SliceScan()
		require.NoError(db.t, err)
		fields := make([]string, len(values))
		for i, value := range values {
			switch value := value.(type) {
			case nil:
				fields[i] = "NULL"
			case []byte:
				fields[i] = string(value)
			default:
				fields[i] = fmt.Sprint(value)
			}
		}
		lines = append(lines, strings.Join(fields, " "))
	}
	require.NoError(db.t, rows.Err())
	return strings.Join(lines, "\n")
}

// Await waits until the Text of a query is want.
func (db *DB) Await(want, query string, args ...any) {
	db.t.Helper()
	deadline := time.Now().Add(Patience)
	for {
		start := time.Now()
		got := db.Text(query, args...)
		if got == want || start.After(deadline) {
			require.Equal(db.t, want, got, query)
			return
		}
		time.Sleep(10*time.Millisecond + 4*time.Since(start))
	}
}

// AwaitStatuses waits until the jobs' counts are want, as in "completed 2\nfailed 1".
func (db *DB) AwaitStatuses(want string) {
	db.t.Helper()
	db.Await(want, "SELECT status, COUNT(*) FROM task_queue GROUP BY status ORDER BY status")
}

// Client runs a script in the server's own command-line client and returns what it prints.
func (db *DB) Client(script string) string {
	db.t.Helper()
	cmd := exec.Command(db.Server.Program.Client(), "--no-defaults", "--user=root", "--socket="+db.Server.Socket(),
		"--default-character-set=utf8mb4", "--skip-column-names", db.Name)
	cmd.Stdin, cmd.Stderr = strings.NewReader(script), os.Stderr
	output, err := cmd.Output()
	require.NoError(db.t, err, script)
	return strings.TrimSpace(string(output))
}
