package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/quern-queue/quern/internal/child"
)

// postgresServer listens, like the others, only on a socket in a private directory.
type postgresServer struct {
	dir     string
	process *child.Process
}

func (s *postgresServer) start(ctx context.Context) (err error) {
	if s.dir, err = os.MkdirTemp("", "quern-pg-"); err != nil {
		return err
	}
	var account *syscall.Credential
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		const nobody = 65534
		account = &syscall.Credential{Uid: nobody, Gid: nobody}
		if err := os.Chown(s.dir, nobody, nobody); err != nil {
			return err
		}
	}
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(filepath.Dir(*postgres), program), append(args, "-D", filepath.Join(s.dir, "data"))...)
		cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: account}
		return cmd
	}
	if output, err := command("initdb", "--username=bench", "--auth=trust", "--locale=C", "--encoding=UTF8").CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w: %s", err, output)
	}
	if s.process, err = child.Start(command("postgres", "-k", s.dir, "-h", "", "-c", "shared_buffers=2GB")); err != nil {
		return err
	}
	for range 300 {
		if err = s.exec(ctx, "SELECT 1"); err == nil {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	return err
}

func (s *postgresServer) close() error {
	if s.process != nil {
		_ = s.process.Signal(syscall.SIGQUIT) // stops at once; it may have ended already
		<-s.process.Exited()
	}
	return os.RemoveAll(s.dir)
}

func (s *postgresServer) exec(ctx context.Context, statement string) error {
	conn, err := pgx.Connect(ctx, "user=bench dbname=postgres host="+s.dir)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statement)
	return errors.Join(err, conn.Close(ctx))
}

// fresh measures on a new database, checks the outcome, and leaves the server with nothing to do.
func (s *postgresServer) fresh(ctx context.Context, want outcome, measure func(*pgxpool.Pool) (figures, error)) (figures, error) {
	if err := s.exec(ctx, "CREATE DATABASE bench"); err != nil {
		return nil, err
	}
	pool, err := pgxpool.New(ctx, "user=bench dbname=bench pool_max_conns=64 host="+s.dir)
	if err != nil {
		return nil, err
	}
	defer pool.Close()
	migrator, err := rivermigrate.New(riverpgxv5.New(pool), &rivermigrate.Config{Logger: warnings})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	measured, err := measure(pool)
	if err != nil {
		return nil, err
	}
	if err := want.check(pool.QueryRow(ctx, want.count).Scan); err != nil {
		return nil, err
	}
	return measured, s.exec(ctx, "DROP DATABASE bench WITH (FORCE)")
}
