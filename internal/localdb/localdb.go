// Package localdb starts a private MySQL or MariaDB server, for the demo, the tests and the benchmarks.
//
// The server has no network port. It listens on a socket in a directory that only this user can open.
package localdb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/quern-queue/quern/internal/child"
	"github.com/quern-queue/quern/internal/dsn"
)

// Server is a private server. Its account root has no password.
type Server struct {
	Program Program
	dir     string
	flags   []string
	process *child.Process
}

// Start creates a data directory, starts program on it with the extra flags, and waits until it answers.
func Start(ctx context.Context, program Program, flags ...string) (*Server, error) {
	dir, err := os.MkdirTemp("", "quern-db-") // mode 0700
	if err != nil {
		return nil, err
	}
	s := &Server{Program: program, dir: dir, flags: flags}
	if err = s.initialize(ctx); err == nil {
		err = s.Restart(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Socket is the path of the server's socket.
func (s *Server) Socket() string { return filepath.Join(s.dir, "db.sock") }

// Config returns root's way into a database.
func (s *Server) Config(database string) *mysql.Config {
	config := mysql.NewConfig()
	config.User, config.Net, config.Addr, config.DBName = "root", "unix", s.Socket(), database
	return config
}

// CreateDatabase creates a database, if there is none of that name, and returns its DSN.
func (s *Server) CreateDatabase(ctx context.Context, name string) (string, error) {
	err := s.asRoot(func(db *sql.DB) error {
		_, err := db.ExecContext(ctx, "CREATE DATABASE IF NOT EXISTS `"+strings.ReplaceAll(name, "`", "``")+"`")
		return err
	})
	return s.Config(name).FormatDSN(), err
}

func (s *Server) asRoot(work func(*sql.DB) error) error {
	db, err := dsn.Open(s.Config(""), slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer db.Close()
	return work(db)
}

func (s *Server) commonFlags() []string {
	flags := []string{"--no-defaults", "--datadir=" + filepath.Join(s.dir, "data"), "--tmpdir=" + s.dir}
	if os.Geteuid() == 0 {
		flags = append(flags, "--user=root")
	}
	return flags
}

func (s *Server) initialize(ctx context.Context) error {
	const longestSocket = 100
	if len(s.Socket()) > longestSocket {
		return fmt.Errorf("the path %s is too long for a socket: set TMPDIR to a shorter one", s.Socket())
	}
	program, flags := s.Program.Path, []string{"--initialize-insecure"}
	if s.Program.IsMariaDB {
		program, flags = s.Program.Tool("mariadb-install-db"), []string{"--auth-root-authentication-method=normal", "--skip-test-db"}
	}
	if output, err := exec.CommandContext(ctx, program, append(s.commonFlags(), flags...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s could not create a data directory: %w: %s", program, err, lastLines(output))
	}
	return nil
}

// Restart starts the server again after Kill, on the same data, and waits until it answers.
func (s *Server) Restart(ctx context.Context) error {
	logFile := filepath.Join(s.dir, "server.log")
	cmd := exec.Command(s.Program.Path, slices.Concat(s.commonFlags(), []string{
		"--socket=" + s.Socket(), "--skip-networking", "--loose-mysqlx=OFF",
		"--pid-file=" + filepath.Join(s.dir, "server.pid"), "--log-error=" + logFile,
	}, s.flags)...)
	process, err := child.Start(cmd)
	if err != nil {
		return err
	}
	s.process = process

	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	return s.asRoot(func(db *sql.DB) error {
		for db.PingContext(ctx) != nil {
			select {
			case <-time.After(20 * time.Millisecond):
			case <-ctx.Done():
				return fmt.Errorf("waiting for %s: %w", s.Program.Path, ctx.Err())
			case <-process.Exited():
				log, _ := os.ReadFile(logFile) // if there is none, the exit status is all there is to say
				return fmt.Errorf("%s did not start: %w: %s", s.Program.Path, process.Wait(), lastLines(log))
			}
		}
		return nil
	})
}

// Kill ends the server as a crash would, and keeps its data.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Kill() // it may have ended already
		<-s.process.Exited()
	}
}

// Close ends the server and deletes its data.
func (s *Server) Close() error {
	s.Kill()
	return os.RemoveAll(s.dir)
}

func lastLines(output []byte) string {
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	return strings.Join(lines[max(0, len(lines)-5):], " / ")
}
