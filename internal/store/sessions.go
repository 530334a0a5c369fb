package store

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"
)

// Sessions is the connector of a worker's own pool for handlers. It sees to it that no session outlives its use.
//
// When a worker freezes or loses power, a connection goes silent or a statement is cancelled, the server may keep the
// session, with its locks, for hours. So each session holds two named locks by which it can be found and ended: one
// that other workers can guess, and one of its own. Unlike a connection id, a name never comes to mean someone else.
type Sessions struct {
	driver.Connector
	Worker WorkerID
	// Patience is how long a BEGIN, a COMMIT or a ROLLBACK may take.
	Patience time.Duration

	made atomic.Int64
	// doubted is the value of made when a connection last broke. The idle ones from before are not used again:
	// after a failover each would cost a job another try.
	doubted atomic.Int64

	mu     sync.Mutex
	broken []string // the names of sessions that may linger
}

// workerLocks returns twice as many names as the pool has connections, since closed ones may linger on the server.
func workerLocks(worker WorkerID) []string {
	names := make([]string, 32)
	for i := range names {
		names[i] = fmt.Sprintf("quern.worker.%d.%d", worker, i)
	}
	return names
}

// Connect opens a session and takes its locks.
func (s *Sessions) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := s.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	c := &session{mysqlConn: conn.(mysqlConn), sessions: s, number: s.made.Add(1)}
	lock := func(name string) fragment { return bind("GET_LOCK(?, 0)", name) }
	// A server without named locks, such as Galera, still runs jobs. A broken connection fails its next statement.
	_ = c.exec(bind("DO ?, ?", lock(c.name()), join(workerLocks(s.Worker), " OR ", lock)))
	return c, nil
}

// mysqlConn is all that the driver's connections can do.
type mysqlConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
	driver.Pinger
	driver.SessionResetter
	driver.Validator
}

// session is also its own transaction, because the driver's Commit and Rollback would wait for ever.
type session struct {
	mysqlConn
	sessions *Sessions
	number   int64
}

func (c *session) name() string {
	return fmt.Sprintf("quern.session.%d.%d", c.sessions.Worker, c.number)
}

func (c *session) exec(statement fragment) error {
	ctx, cancel := context.WithTimeout(context.Background(), c.sessions.Patience)
	defer cancel()
	_, err := c.ExecContext(ctx, string(statement), nil)
	return err
}

func (c *session) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	ctx, cancel := context.WithTimeout(ctx, c.sessions.Patience)
	defer cancel()
	_, err := c.mysqlConn.BeginTx(ctx, options)
	return c, err
}

func (c *session) Commit() error   { return c.exec("COMMIT") }
func (c *session) Rollback() error { return c.exec("ROLLBACK") }

func (c *session) ResetSession(ctx context.Context) error {
	if c.number <= c.sessions.doubted.Load() {
		return driver.ErrBadConn
	}
	return c.mysqlConn.ResetSession(ctx)
}

func (c *session) Close() error {
	if s := c.sessions; !c.IsValid() {
		s.doubted.Store(s.made.Load())
		s.mu.Lock()
		s.broken = append(s.broken, c.name())
		s.mu.Unlock()
	}
	return c.mysqlConn.Close()
}

// EndBroken ends what is left on the server of the sessions whose connections broke. One goroutine may call it.
func (s *Store) EndBroken(ctx context.Context, sessions *Sessions) error {
	sessions.mu.Lock()
	names := slices.Clone(sessions.broken)
	sessions.mu.Unlock()
	if err := s.endSessions(ctx, names); err != nil {
		return err
	}
	sessions.mu.Lock()
	defer sessions.mu.Unlock()
	sessions.broken = slices.Delete(sessions.broken, 0, len(names))
	return nil
}

// endSessions ends the sessions that hold these locks, as far as this account may: it can always end its own.
func (s *Store) endSessions(ctx context.Context, locks []string) error {
	for _, name := range locks {
		// The server answers with an error when there is no such session, and when it is not ours to end.
		_, err := exec(ctx, s.db, bind("KILL IS_USED_LOCK(?)", name))
		if _, answered := errors.AsType[*mysql.MySQLError](err); err != nil && !answered {
			return err
		}
	}
	return nil
}
