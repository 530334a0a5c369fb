package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/quern-queue/quern"
)

// SchemaVersion is the last migration that this code needs. A newer schema is fine.
const SchemaVersion = 19

// VersionTable is where goose notes the migrations that it has applied.
const VersionTable = "task_migrations"

// CreateVersionTable is goose's table with a unique key, so that any number of processes, or one that was killed
// between this and NoteVersion(0), can set it up without a lock.
const CreateVersionTable = `CREATE TABLE IF NOT EXISTS task_migrations (
  id         BIGINT UNSIGNED NOT NULL AUTO_INCREMENT,
  version_id BIGINT NOT NULL,
  is_applied BOOLEAN NOT NULL,
  tstamp     DATETIME NULL DEFAULT (UTC_TIMESTAMP()),
  PRIMARY KEY (id),
  UNIQUE KEY by_version (version_id)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin COMMENT = 'Quern: applied migrations'`

// NoteVersion returns the statement that notes a migration as applied.
func NoteVersion(version int64) string {
	return string(bind(`INSERT IGNORE INTO task_migrations (version_id, is_applied) VALUES (?, TRUE)`, version))
}

// firstView is the first migration that makes a view. Those are for people: no statement of Quern's reads one.
const firstView = 15

// tables lists each table and view, the migration that creates it, and columns that a namesake would lack.
var tables = []struct {
	version         int64
	name, signature fragment
}{
	{0, VersionTable, "version_id, is_applied"},
	{1, "task_queue", "claims, sort_key"},
	{2, "task_errors", "job_id, claim"},
	{3, "task_workers", "lease_ms, suspected_at"},
	{4, "task_queue_settings", "keep_failed_seconds"},
	{5, "task_schedules", "definition, next_at"},
	{6, "task_batches", "straggler_id, completed_earlier"},
	{7, "task_batch_ranges", "first_id, last_id"},
	{8, "task_progress", "job_id, checkpoint"},
	{9, "task_history", "span, duration_us"},
	{10, "task_keys", "job_id"},
	{11, "task_edges", "job_id, met"},
	{12, "task_holders", "job_id, gate"},
	{13, "task_gates", "wake_at"},
	{14, "task_wakeups", "jobs, gates"},
	{15, "task_queue_summary", "blocked, buried"},
	{16, "task_failed_jobs", "failed_at, batch_id"},
	{17, "task_running_jobs", "running_seconds"},
	{18, "task_schedule_summary", "last_batch_id"},
	{19, "task_batch_summary", "unfinished"},
}

// AppliedVersions returns the migrations that the database has, having made sure that no table of someone else's
// bears one of Quern's names. If a table has been dropped, its migration and all later ones do not count.
// It needs only the SELECT privilege.
func (s *Store) AppliedVersions(ctx context.Context) (versions []int64, err error) {
	// A transaction, so that none is left open in a pool that has autocommit off.
	err = s.transact(ctx, func(tx Session) error {
		firstMissing := int64(math.MaxInt64)
		for _, table := range tables {
			switch _, err := exec(ctx, tx, bind(`SELECT ? FROM ? LIMIT 0`, table.signature, table.name)); {
			case isAny(err, erUnknownColumn):
				return mistake{fmt.Errorf("%w: this database has a table %s that is not Quern's: rename it (RENAME TABLE %[2]s TO old_%[2]s), or use another database",
					quern.ErrSchema, table.name)}
			case isAny(err, erTableDenied, erBrokenView) && table.version >= firstView:
			case isAny(err, erNoTable):
				firstMissing = min(firstMissing, table.version)
			case err != nil:
				return err
			}
		}
		versions, err = query(ctx, tx, bind(`
			SELECT version_id FROM task_migrations WHERE is_applied AND version_id > 0 AND version_id < ?`, firstMissing), only[int64])
		if isAny(err, erNoTable) {
			return nil
		}
		return err
	})
	return versions, err
}

var errStatementBinlog = errors.New("the server has binlog_format=STATEMENT, which cannot log Quern's claims: set it to ROW or MIXED")

// Server is what a worker needs to know of its server.
type Server struct {
	MaxPacket int
}

// Check is CheckServer and CheckSchema.
func (s *Store) Check(ctx context.Context) (Server, error) {
	server, err := s.CheckServer(ctx)
	if err != nil {
		return server, err
	}
	return server, s.CheckSchema(ctx)
}

// CheckServer returns an error, with the cure, unless the server can run Quern.
func (s *Store) CheckServer(ctx context.Context) (Server, error) {
	var server Server
	var version string
	var statementBinlog bool
	err := queryRow(ctx, s.db, `SELECT VERSION(), @@log_bin AND @@binlog_format = 'STATEMENT', @@max_allowed_packet`,
		&version, &statementBinlog, &server.MaxPacket)
	switch {
	case err != nil:
		return server, err
	case !isSupported(version):
		return server, mistake{fmt.Errorf("the server is version %s: Quern needs MySQL 8.0.23 or MariaDB 10.11, or later", version)}
	case statementBinlog:
		return server, mistake{errStatementBinlog}
	}
	return server, nil
}

func isSupported(version string) bool {
	have, need := make([]int, 3), []int{8, 0, 23}
	if strings.Contains(version, "MariaDB") {
		need = []int{10, 11, 0}
	}
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &have[0], &have[1], &have[2]) // what cannot be read stays 0
	return slices.Compare(have, need) >= 0
}

// CheckSchema returns an error, with the cure, unless the tables are ready for this code.
func (s *Store) CheckSchema(ctx context.Context) error {
	versions, err := s.AppliedVersions(ctx)
	switch {
	case err != nil:
		return err
	case len(versions) == 0:
		return mistake{fmt.Errorf(`%w: table task_queue does not exist: run "quern migrate"`, quern.ErrSchema)}
	case slices.Max(versions) < SchemaVersion:
		return mistake{fmt.Errorf(`%w: it is at version %d and this program needs %d: run "quern migrate"`,
			quern.ErrSchema, slices.Max(versions), SchemaVersion)}
	}
	return nil
}

// PrepareVersionTable creates the version table as goose expects to find it.
func (s *Store) PrepareVersionTable(ctx context.Context) error {
	return s.transact(ctx, func(tx Session) error {
		if _, err := exec(ctx, tx, CreateVersionTable); err != nil {
			return err
		}
		_, err := exec(ctx, tx, fragment(NoteVersion(0)))
		return err
	})
}

// MigrationLock lets one session at a time migrate a database. It is a session locker for goose.
// The server frees it when the session ends, so a killed process leaves nothing behind.
type MigrationLock struct {
	lockWaitTimeout int64 // the session's own, to be put back
}

const migrationLockName fragment = `LEFT(CONCAT('quern.', DATABASE()), 64)`

// SessionLock waits for the lock for as long as ctx lasts.
func (l *MigrationLock) SessionLock(ctx context.Context, conn *sql.Conn) error {
	for locked := false; !locked; {
		if err := queryRow(ctx, conn, bind(`SELECT GET_LOCK(?, 1) <=> 1, @@lock_wait_timeout`, migrationLockName), &locked, &l.lockWaitTimeout); err != nil {
			return err
		}
	}
	// With autocommit off the session may hold a snapshot from before the last holder's work.
	if _, err := exec(ctx, conn, `COMMIT`); err != nil {
		return err
	}
	// DDL that waits for a table blocks every later statement on it, so it must give up soon.
	_, err := exec(ctx, conn, `SET lock_wait_timeout = 5`)
	return err
}

// SessionUnlock frees the lock and leaves the session as SessionLock found it.
func (l *MigrationLock) SessionUnlock(ctx context.Context, conn *sql.Conn) error {
	for _, statement := range []fragment{
		`COMMIT`,
		bind(`DO RELEASE_LOCK(?)`, migrationLockName),
		bind(`SET lock_wait_timeout = ?`, l.lockWaitTimeout),
	} {
		if _, err := exec(ctx, conn, statement); err != nil {
			return err
		}
	}
	return nil
}
