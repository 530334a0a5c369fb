package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/quern-queue/quern/internal/localdb"
	"github.com/quern-queue/quern/migrations"
)

// servers run with the settings they ship with, so every commit is durable, apart from 2 GiB of cache each.
type servers struct {
	mysql    []*mysqlServer
	postgres *postgresServer
}

func startServers(ctx context.Context) (*servers, error) {
	s := &servers{}
	for _, want := range [][2]string{{"MySQL", *mysqld}, {"MariaDB", *mariadbd}} {
		program, err := localdb.At(want[1])
		if err != nil {
			return s, err
		}
		server, err := localdb.Start(ctx, program, "--innodb-buffer-pool-size=2G")
		if err != nil {
			return s, err
		}
		s.mysql = append(s.mysql, &mysqlServer{want[0], server, map[string]mysqlDatabase{}})
	}
	s.postgres = &postgresServer{}
	return s, s.postgres.start(ctx)
}

func (s *servers) close() {
	var err error
	for _, server := range s.mysql {
		err = errors.Join(err, server.Close())
	}
	if s.postgres != nil {
		err = errors.Join(err, s.postgres.close())
	}
	if err != nil {
		log.Print("bench: ", err)
	}
}

type mysqlServer struct {
	name string
	*localdb.Server
	kept map[string]mysqlDatabase // by the statements that filled them
}

type mysqlDatabase struct {
	*sql.DB
	name, dsn string
}

func (db mysqlDatabase) execAll(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func (s *mysqlServer) create(ctx context.Context, name string) (db mysqlDatabase, err error) {
	db.name = name
	if db.dsn, err = s.CreateDatabase(ctx, name); err != nil {
		return db, err
	}
	if db.DB, err = sql.Open("mysql", db.dsn+"?interpolateParams=true"); err != nil { // saves hand-written SQL two round trips
		return db, err
	}
	db.SetMaxIdleConns(64)
	return db, migrations.Up(ctx, db.DB)
}

func (db mysqlDatabase) drop(ctx context.Context) error {
	return errors.Join(db.execAll(ctx, "DROP DATABASE "+db.name), awaitPurge(ctx, db.DB), db.Close())
}

// fresh measures on a new database, checks the outcome, and leaves the server with nothing to do.
func (s *mysqlServer) fresh(ctx context.Context, want outcome, measure func(mysqlDatabase) (figures, error)) (figures, error) {
	db, err := s.create(ctx, "bench")
	if err != nil {
		return nil, err
	}
	measured, err := measure(db)
	if err != nil {
		return nil, err
	}
	return measured, errors.Join(want.check(db.QueryRowContext(ctx, want.count).Scan), db.drop(ctx))
}

// crowded is fresh for a database that takes long to fill. The runs of a scenario share it, and leave their jobs there.
func (s *mysqlServer) crowded(ctx context.Context, crowd []string, want outcome, measure func(mysqlDatabase) (figures, error)) (_ figures, err error) {
	if len(crowd) == 0 {
		return s.fresh(ctx, want, measure)
	}
	key := strings.Join(crowd, ";")
	db, filled := s.kept[key]
	if !filled {
		if db, err = s.create(ctx, fmt.Sprint("crowded", len(s.kept))); err != nil {
			return nil, err
		}
		s.kept[key] = db
		db.SetMaxOpenConns(1) // so that the session that has written the pages out is the one to unlock
		if err := db.execAll(ctx, slices.Concat(crowd, []string{"FLUSH TABLES task_queue FOR EXPORT", "UNLOCK TABLES"})...); err != nil {
			return nil, err
		}
	}
	var lastID int64
	if err := db.QueryRowContext(ctx, "SELECT MAX(id) FROM task_queue").Scan(&lastID); err != nil {
		return nil, err
	}
	measured, err := measure(db)
	if err != nil {
		return nil, err
	}
	count := strings.Replace(want.count, "task_queue", "task_queue FORCE INDEX (PRIMARY)", 1) + " AND id > ?"
	return measured, errors.Join(want.check(db.QueryRowContext(ctx, count, lastID).Scan), awaitPurge(ctx, db.DB))
}

func (s *servers) dropKept(ctx context.Context) (err error) {
	for _, server := range s.mysql {
		for _, db := range server.kept {
			err = errors.Join(err, db.drop(ctx))
		}
		clear(server.kept)
	}
	return err
}

// awaitPurge keeps one run's clean-up from taking a core during the next.
func awaitPurge(ctx context.Context, db *sql.DB) error {
	for range 100 {
		var backlog int
		err := db.QueryRowContext(ctx, "SELECT count FROM information_schema.innodb_metrics WHERE name = 'trx_rseg_history_len'").Scan(&backlog)
		if err != nil {
			return fmt.Errorf("reading the purge backlog: %w", err)
		}
		if backlog < 200 {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	return nil
}
