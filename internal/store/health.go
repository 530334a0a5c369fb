package store

import (
	"context"
	"slices"
	"strings"
	"time"
)

// Health is the server's settings, as far as they bear on Quern.
type Health struct {
	Version        string
	ReadOnly       bool
	FlushAtCommit  int // innodb_flush_log_at_trx_commit
	Binlog         bool
	SyncBinlog     int
	MaxPacket      int
	MaxConnections int
	ZoneOffset     time.Duration // of a session that sets no zone
}

// Health reads the server's settings.
func (s *Store) Health(ctx context.Context) (h Health, err error) {
	err = queryRow(ctx, s.db, `
		SELECT VERSION(), CONCAT(@@read_only) NOT IN ('0', 'OFF'), @@innodb_flush_log_at_trx_commit, @@log_bin, @@sync_binlog,
		       @@max_allowed_packet, @@max_connections,
		       IFNULL(TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), CONVERT_TZ(UTC_TIMESTAMP(), '+00:00', @@global.time_zone)), 0) * 1000000000`,
		&h.Version, &h.ReadOnly, &h.FlushAtCommit, &h.Binlog, &h.SyncBinlog, &h.MaxPacket, &h.MaxConnections, &h.ZoneOffset)
	return h, err
}

// PurgeBacklog returns how many transactions InnoDB has yet to purge, and the age of the oldest that is open.
// It needs the PROCESS privilege.
func (s *Store) PurgeBacklog(ctx context.Context) (transactions int64, oldest time.Duration, err error) {
	err = queryRow(ctx, s.db, `
		SELECT (SELECT count FROM information_schema.innodb_metrics WHERE name = 'trx_rseg_history_len'),
		       IFNULL((SELECT TIMESTAMPDIFF(SECOND, MIN(trx_started), CONVERT_TZ(UTC_TIMESTAMP(), '+00:00', 'SYSTEM'))
		               FROM information_schema.innodb_trx), 0) * 1000000000`,
		&transactions, &oldest)
	return transactions, oldest, err
}

// MissingPrivileges returns what a worker needs and this account lacks, as in "DELETE on task_queue". It tries each
// sort of statement on no rows.
func (s *Store) MissingPrivileges(ctx context.Context) (missing []string, err error) {
	err = s.transact(ctx, func(tx Session) error {
		for _, table := range tables[1:firstView] {
			name, _, _ := strings.Cut(string(table.signature), ",")
			column := fragment(name)
			for _, statement := range []fragment{
				bind(`INSERT INTO ? (?) SELECT NULL FROM DUAL WHERE FALSE`, table.name, column),
				bind(`UPDATE ? SET ? = ? LIMIT 0`, table.name, column, column),
				bind(`DELETE FROM ? LIMIT 0`, table.name),
			} {
				const erNoDefault = 1364 // comes after the check of privileges
				if _, err := exec(ctx, tx, statement); isAny(err, erTableDenied, erColumnDenied) {
					missing = append(missing, string(statement[:len("INSERT")]+" on "+table.name))
				} else if err != nil && !isAny(err, erNoDefault) {
					return err
				}
			}
		}
		return nil
	})
	return missing, err
}

// ShiftedJobs returns those of the newest jobs whose times look as if they had been written in a zone this far from
// UTC: created in the future, or due at their creation plus that offset, with no delay asked for.
func (s *Store) ShiftedJobs(ctx context.Context, offset time.Duration) ([]int64, error) {
	ids, err := readRows(ctx, s, bind(`
		SELECT id
		FROM (SELECT id, created_at, available_at, delay_seconds, claims, status FROM task_queue ORDER BY id DESC LIMIT 5000) AS newest
		WHERE created_at > UTC_TIMESTAMP(6) + INTERVAL 5 MINUTE
		   OR ? <> 0 AND delay_seconds = 0 AND claims <= (status = 'completed')
		      AND ABS(TIMESTAMPDIFF(SECOND, created_at, available_at) - ?) <= 2`,
		int64(offset.Seconds()), int64(offset.Seconds())), only[int64])
	slices.Sort(ids)
	return ids, err
}
