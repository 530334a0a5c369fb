package cli

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"github.com/go-sql-driver/mysql"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quern-queue/quern/internal/config"
	"github.com/quern-queue/quern/internal/dsn"
)

// session is one run of the program: its global flags, and what they lead to, loaded when a command first needs it.
type session struct {
	app    App
	parsed bool // the command line was accepted

	dsnFlag    *pflag.Flag
	configPath string
	logLevel   slog.Level
	logJSON    bool

	file *config.File
	pool *sql.DB
}

type sessionKey struct{}

// DB returns a pool on the database that the flags, the variables or the config file name.
// It is for [App.Commands], and is closed when the command ends.
func DB(cmd *cobra.Command) (*sql.DB, error) {
	return sessionOf(cmd).db()
}

// MySQL returns the description of that database, for a command that opens its own pool.
func MySQL(cmd *cobra.Command) (*mysql.Config, error) { return sessionOf(cmd).database() }

// Logger returns a logger as the flags describe it.
func Logger(cmd *cobra.Command) *slog.Logger { return sessionOf(cmd).logger() }

// sessionOf panics in a command that Main is not running.
func sessionOf(cmd *cobra.Command) *session { return cmd.Context().Value(sessionKey{}).(*session) }

func (s *session) close() {
	if s.pool != nil {
		_ = s.pool.Close() // everything is committed by now
	}
}

func (s *session) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: s.logLevel}
	if s.logJSON {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

func (s *session) config() (*config.File, error) {
	if s.file != nil {
		return s.file, nil
	}
	file, err := config.Load(cmp.Or(s.configPath, "config.yaml"))
	if s.configPath == "" && errors.Is(err, fs.ErrNotExist) {
		file, err = config.Empty(), nil
	}
	s.file = file
	return file, err
}

// database settles which database is meant.
func (s *session) database() (*mysql.Config, error) {
	file, err := s.config()
	if err != nil {
		return nil, err
	}
	if s.dsnFlag.Changed {
		return parseDSN("--dsn", s.dsnFlag.Value.String())
	}
	inVariable := os.Getenv("QUERN_DSN")
	inFile, err := file.DSN()
	switch {
	case err != nil:
		return nil, err
	case inVariable == "" && inFile == "":
		return nil, misusef("no database is named: pass --dsn, set QUERN_DSN, or set database.dsn in config.yaml")
	case inVariable == "":
		return parseDSN(file.Path, inFile)
	}
	chosen, err := parseDSN("QUERN_DSN", inVariable)
	if err != nil || inFile == "" {
		return chosen, err
	}
	// A variable left over in a shell must not send a command meant for one database to another.
	other, err := parseDSN(file.Path, inFile)
	if err == nil && dsn.Describe(other) != dsn.Describe(chosen) {
		err = fmt.Errorf("QUERN_DSN names %s but %s names %s: unset one, or pass --dsn", dsn.Describe(chosen), file.Path, dsn.Describe(other))
	}
	return chosen, err
}

func parseDSN(source, text string) (*mysql.Config, error) {
	parsed, err := dsn.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return parsed, nil
}

func (s *session) db() (*sql.DB, error) {
	if s.pool != nil {
		return s.pool, nil
	}
	database, err := s.database()
	if err != nil {
		return nil, err
	}
	s.pool, err = dsn.Open(database, s.logger())
	return s.pool, err
}
