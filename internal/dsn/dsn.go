// Package dsn reads the two forms in which users name a database. Nothing it returns holds a password in text.
package dsn

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

const forms = `write it as "user:password@tcp(host:3306)/database" or "mysql://user:password@host:3306/database"`

// Parse reads the driver's form, user:password@tcp(host:3306)/database?options, or a mysql:// URL with the same
// options. A URL names a Unix socket with the option socket.
func Parse(text string) (*mysql.Config, error) {
	text = strings.TrimSpace(text)
	parse := mysql.ParseDSN
	if scheme, _, _ := strings.Cut(text, "://"); strings.EqualFold(scheme, "mysql") || strings.EqualFold(scheme, "mariadb") {
		parse = parseURL
	}
	config, err := parse(text)
	switch {
	case err != nil:
		// The parsers' messages quote pieces of the text, and in a malformed DSN any piece may be the password.
		return nil, errors.New("the DSN, or one of its options, is malformed: " + forms + "; in a URL, percent-encode the password")
	case config.Params["password"] != "" || config.Params["user"] != "":
		return nil, errors.New("the DSN has the user or the password as an option: " + forms)
	case config.DBName == "":
		return nil, errors.New("the DSN names no database: " + forms)
	case config.Addr == "" && config.Net != "tcp" && config.Net != "unix":
		return nil, errors.New("the DSN has no tcp(...) around its address: " + forms)
	}
	return config, nil
}

// Resolve returns the database of a Config that has the fields DSN and MySQL, exactly one of which must be set.
func Resolve(text string, config *mysql.Config) (*mysql.Config, error) {
	switch {
	case text == "" && config == nil:
		return nil, errors.New("no database: set Config.DSN (also beside Config.DB, since Quern opens a pool of its own)")
	case text != "" && config != nil:
		return nil, errors.New("both Config.DSN and Config.MySQL are set: keep one")
	case config != nil:
		return config, nil
	}
	return Parse(text)
}

func parseURL(text string) (*mysql.Config, error) {
	u, err := url.Parse(text)
	if err != nil {
		return nil, err
	}
	if strings.Contains(u.EscapedPath()+u.Fragment, "@") || strings.Contains(u.RawQuery, "@") && u.Path == "" {
		return nil, errors.New("part of the password was taken for the host")
	}
	options := u.Query()
	address := "tcp(" + net.JoinHostPort(cmp.Or(u.Hostname(), "127.0.0.1"), cmp.Or(u.Port(), "3306")) + ")"
	if options.Has("socket") {
		address = "unix(" + options.Get("socket") + ")"
		options.Del("socket")
	}
	// The driver unescapes only some options, and reads a list of charsets with its commas as they are.
	query := strings.ReplaceAll(options.Encode(), "%2C", ",")
	config, err := mysql.ParseDSN(address + "/" + url.PathEscape(strings.TrimPrefix(u.Path, "/")) + "?" + query)
	if err != nil {
		return nil, err
	}
	config.User = u.User.Username()
	config.Passwd, _ = u.User.Password()
	return config, nil
}

// Describe names the database for a message.
func Describe(config *mysql.Config) string {
	return fmt.Sprintf("%s(%s)/%s", config.Net, config.Addr, config.DBName)
}

// Quiet returns a copy of config that gives up on a dial after 10 s, unless it has its own limit, and whose driver
// writes to log at debug level instead of to standard error. What the driver logs it also returns as an error.
func Quiet(config *mysql.Config, log *slog.Logger) *mysql.Config {
	config = config.Clone()
	config.Timeout = cmp.Or(config.Timeout, 10*time.Second)
	config.Logger = slog.NewLogLogger(log.Handler(), slog.LevelDebug)
	return config
}

// Open returns a pool whose sessions are as config describes them. It does not connect yet.
func Open(config *mysql.Config, log *slog.Logger) (*sql.DB, error) {
	config = Quiet(config, log)
	config.RejectReadOnly = true // after a failover the old primary still answers
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

// UsersPool returns the pool for users' own SQL: given, or if that is nil a bounded one that release closes.
func UsersPool(given *sql.DB, config *mysql.Config, log *slog.Logger) (_ *sql.DB, release func(), _ error) {
	if given != nil {
		return given, func() {}, nil
	}
	db, err := Open(config, log)
	if err != nil {
		return nil, nil, err
	}
	db.SetMaxOpenConns(16)
	db.SetMaxIdleConns(16)
	db.SetConnMaxIdleTime(time.Minute)
	return db, func() { _ = db.Close() }, nil
}
