package store

import (
	"context"
	"database/sql/driver"
	"fmt"
)

// A worker that freezes, or whose machine loses power, leaves its handlers' transactions open with all their locks,
// for hours. So each session of its pool for handlers holds a named lock, by which whoever ends its lease can find and
// end the session. Unlike a stored connection id, a name cannot come to mean someone else's session.

// sessionTags returns twice as many names as that pool has connections, since a closed one may linger on the server.
func sessionTags(worker WorkerID) []string {
	tags := make([]string, 32)
	for i := range tags {
		tags[i] = fmt.Sprintf("quern.worker.%d.%d", worker, i)
	}
	return tags
}

// Tagged returns a connector whose sessions are ended when the worker is declared dead.
func Tagged(connector driver.Connector, worker WorkerID) driver.Connector {
	return taggedConnector{connector, "DO " + join(sessionTags(worker), " OR ", func(tag string) fragment { return bind("GET_LOCK(?, 0)", tag) })}
}

type taggedConnector struct {
	driver.Connector
	takeTag fragment
}

func (c taggedConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err == nil {
		// A server without named locks, such as Galera, still runs jobs. A broken connection fails its next statement.
		_, _ = conn.(driver.ExecerContext).ExecContext(ctx, string(c.takeTag), nil)
	}
	return conn, err
}

// endSessions ends the tagged sessions of a dead worker, as far as this account may: it can always end its own.
func (s *Store) endSessions(ctx context.Context, worker WorkerID) {
	for _, tag := range sessionTags(worker) {
		_, _ = exec(ctx, s.db, bind("KILL IS_USED_LOCK(?)", tag)) // most tags are not in use, which is an error
	}
}
