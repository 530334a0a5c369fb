package migrations_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/migrations"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func requireMigrated(t *testing.T, db *testdb.DB) {
	t.Helper()
	all, err := migrations.Status(t.Context(), db.DB.DB)
	require.NoError(t, err)
	require.Len(t, all, store.SchemaVersion)
	for _, m := range all {
		require.True(t, m.Applied, m.Name)
	}
	require.Equal(t, store.SchemaVersion+1, db.Int("SELECT COUNT(*) FROM task_migrations"))
	db.Do("INSERT INTO task_queue (params) VALUES ('{}')")
}

func TestTenPoolsCanMigrateAtOnceWhateverTheirOptions(t *testing.T) {
	t.Parallel()
	db := testdb.Empty(t)
	var group errgroup.Group
	for i := range 10 {
		pool := db.Open([]string{"", "autocommit=0", "charset=latin1&sql_mode=ANSI", "parseTime=true&multiStatements=true"}[i%4])
		pool.SetMaxOpenConns(1)
		group.Go(func() error { return migrations.Up(t.Context(), pool.DB) })
	}
	require.NoError(t, group.Wait())
	requireMigrated(t, db)
}

func TestUpFinishesWhateverAKilledRunLeft(t *testing.T) {
	t.Parallel()
	statements := strings.SplitAfter(migrations.SQL(), ";\n")
	require.Greater(t, len(statements), 2*store.SchemaVersion)
	for done := 1; done < len(statements); done++ {
		db := testdb.Empty(t)
		db.Client(strings.Join(statements[:done], ""))
		require.NoError(t, migrations.Up(t.Context(), db.DB.DB), "after %d statements", done)
		requireMigrated(t, db)
	}
}

func TestUpLeavesTheApplicationsGooseTableAndSessionAlone(t *testing.T) {
	t.Parallel()
	db := testdb.Empty(t)
	db.Do("CREATE TABLE goose_db_version (id SERIAL, version_id BIGINT, is_applied BOOLEAN)")
	db.Do("INSERT INTO goose_db_version VALUES (1, 20270101, TRUE)")
	db.SetMaxOpenConns(1)
	db.Do("SET lock_wait_timeout = 77")

	require.NoError(t, migrations.Up(t.Context(), db.DB.DB))
	requireMigrated(t, db)
	require.Equal(t, "1 20270101 1", db.Text("SELECT * FROM goose_db_version"))
	require.Equal(t, 77, db.Int("SELECT @@lock_wait_timeout"))
	require.Equal(t, "goose_db_version", db.Text(
		`SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name NOT LIKE 'task\_%'`))
}

func TestUpRefusesATableOfSomeoneElses(t *testing.T) {
	t.Parallel()
	for _, table := range []string{"task_queue", "task_workers", "task_migrations"} {
		db := testdb.Empty(t)
		db.Do("CREATE TABLE " + table + " (id INT PRIMARY KEY, status INT, params TEXT)")
		err := migrations.Up(t.Context(), db.DB.DB)
		require.ErrorIs(t, err, quern.ErrSchema)
		require.ErrorContains(t, err, "a table "+table+" that is not Quern's")
		require.Equal(t, table, db.Text("SHOW TABLES"))
	}
}

func TestAfterTheScriptUpNeedsOnlySelect(t *testing.T) {
	t.Parallel()
	db := testdb.Empty(t)
	reader := db.OpenDSN(db.User("SELECT"))
	require.ErrorContains(t, migrations.Up(t.Context(), reader.DB), "lacks a privilege")

	db.Client(migrations.SQL() + migrations.SQL())
	require.NoError(t, migrations.Up(t.Context(), reader.DB))
	requireMigrated(t, db)
}

func TestANewerSchemaIsFine(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Do(store.NoteVersion(store.SchemaVersion + 1))
	require.NoError(t, migrations.Up(t.Context(), db.DB.DB))
	require.NoError(t, store.New(db.DB.DB).CheckSchema(t.Context()))
}

func TestTheTableFillsInWhatPlainSQLLeavesOut(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	require.Equal(t, "default\tdefault\tpending\t1024\t0\t1\t邮\n邮件\t邮件\tdelayed\t1024\t60\t1\tNULL", db.Client(`
		SET time_zone = '+08:00';
		INSERT INTO task_queue (params) VALUES ('{"to":"邮"}');
		INSERT INTO task_queue (queue, delay_seconds) VALUES ('邮件', 60);
		SELECT queue, kind, status, priority, TIMESTAMPDIFF(SECOND, created_at, available_at),
		       TIMESTAMPDIFF(SECOND, created_at, UTC_TIMESTAMP(6)) BETWEEN 0 AND 600, JSON_UNQUOTE(JSON_EXTRACT(params, '$.to'))
		FROM task_queue ORDER BY id`))
}

func TestTheServerRejectsAnUnknownStatusInAnyMode(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	for _, mode := range []string{"''", "TRADITIONAL"} {
		_, err := db.Open("sql_mode=" + mode).Exec("INSERT INTO task_queue (status) VALUES ('done')")
		require.Error(t, err, mode)
	}
}

func TestUpRestoresATableThatWasDropped(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Do("DROP TABLE task_queue")
	require.NoError(t, migrations.Up(t.Context(), db.DB.DB))
	requireMigrated(t, db)
}
