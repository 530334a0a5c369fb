// Package migrations creates and upgrades Quern's tables.
//
// The applied versions are kept in task_migrations, apart from any goose table of the application's.
package migrations

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/pressly/goose/v3"

	"github.com/quern-queue/quern/internal/store"
)

// Each file is one statement that is safe to run twice, because DDL commits by itself: a process can die between
// running a migration and noting it.
//
//go:embed sql/*.sql
var embedded embed.FS

// Migration is one step of the schema.
type Migration struct {
	Version int64  `json:"version"`
	Name    string `json:"name"`
	Applied bool   `json:"applied"`

	statement string
}

// Up applies the migrations that the database lacks. Any number of processes may call it at once, and one that was
// killed midway leaves nothing to clean up. If there is nothing to apply it needs only the SELECT privilege, so an
// application can call it at every start.
//
// It refuses a database in which a table of someone else's has one of Quern's names.
func Up(ctx context.Context, db *sql.DB) error {
	s := store.New(db)
	if _, err := s.CheckServer(ctx); err != nil {
		return err
	}
	all, err := Status(ctx, db)
	if err != nil || !slices.ContainsFunc(all, func(m Migration) bool { return !m.Applied }) {
		return err
	}
	if err := s.PrepareVersionTable(ctx); err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectMySQL, db, files(),
		goose.WithTableName(store.VersionTable),
		goose.WithDisableGlobalRegistry(true),
		goose.WithSessionLocker(new(store.MigrationLock)))
	if err != nil {
		return err
	}
	if _, err = provider.Up(ctx); err != nil { // the provider is not closed, since that would close db
		return store.Explain(err)
	}
	return restoreDropped(ctx, db)
}

// restoreDropped runs again the migrations that goose has noted, but whose tables someone has dropped since.
func restoreDropped(ctx context.Context, db *sql.DB) error {
	all, err := Status(ctx, db)
	for _, m := range all {
		if err == nil && !m.Applied {
			_, err = db.ExecContext(ctx, m.statement)
		}
	}
	return store.Explain(err)
}

// Status lists the migrations that this program knows, oldest first, and whether the database has each.
// It changes nothing.
func Status(ctx context.Context, db *sql.DB) ([]Migration, error) {
	applied, err := store.New(db).AppliedVersions(ctx)
	if err != nil {
		return nil, err
	}
	all := load()
	for i := range all {
		all[i].Applied = slices.Contains(applied, all[i].Version)
	}
	return all, nil
}

// SQL returns what Up does as a script for the mysql client. It is safe to apply again, and to an older schema.
func SQL() string {
	var script strings.Builder
	fmt.Fprintf(&script, "%s;\n%s;\n", store.CreateVersionTable, store.NoteVersion(0))
	for _, m := range load() {
		fmt.Fprintf(&script, "\n%s\n%s;\n", m.statement, store.NoteVersion(m.Version))
	}
	return script.String() + "\nCOMMIT;\n"
}

func files() fs.FS { return must(fs.Sub(embedded, "sql")) }

func load() []Migration {
	var all []Migration
	for _, file := range must(fs.Glob(files(), "*.sql")) {
		_, name, _ := strings.Cut(strings.TrimSuffix(file, ".sql"), "_")
		statement := strings.TrimPrefix(string(must(fs.ReadFile(files(), file))), "-- +goose Up")
		all = append(all, Migration{Version: must(goose.NumericComponent(file)), Name: name, statement: strings.TrimSpace(statement)})
	}
	return all
}

// must is for reading the embedded files, which are fixed when the program is built.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
