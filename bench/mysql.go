package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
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
		s.mysql = append(s.mysql, &mysqlServer{want[0], server})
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
}

type mysqlDatabase struct {
	*sql.DB
	dsn string
}

func (db mysqlDatabase) execAll(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// fresh measures on a new database, checks that count selects want, and leaves the server with nothing to do.
func (s *mysqlServer) fresh(ctx context.Context, measure func(mysqlDatabase) (float64, error), want int, count string) (float64, error) {
	dsn, err := s.CreateDatabase(ctx, "bench")
	if err != nil {
		return 0, err
	}
	db, err := sql.Open("mysql", dsn+"?interpolateParams=true") // saves the textbook loop two round trips
	if err != nil {
		return 0, err
	}
	defer db.Close()
	db.SetMaxIdleConns(64)
	if err := migrations.Up(ctx, db); err != nil {
		return 0, err
	}
	rate, err := measure(mysqlDatabase{db, dsn})
	if err != nil {
		return 0, err
	}
	var got int
	err = db.QueryRowContext(ctx, count).Scan(&got)
	if err := counted(got, want, err); err != nil {
		return 0, err
	}
	if _, err := db.ExecContext(ctx, "DROP DATABASE bench"); err != nil {
		return 0, err
	}
	return rate, awaitPurge(ctx, db)
}

// awaitPurge keeps one run's clean-up from taking a core during the next.
func awaitPurge(ctx context.Context, db *sql.DB) error {
	for range 100 {
		var backlog int
		err := db.QueryRowContext(ctx, "SELECT count FROM information_schema.innodb_metrics WHERE name = 'trx_rseg_history_len'").Scan(&backlog)
		if err != nil {
			return fmt.Errorf("reading the purge backlog: %w", err)
		}
		if backlog < 50 {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	return nil
}
