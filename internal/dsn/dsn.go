// Package dsn reads the two forms in which users name a database. Nothing it returns holds a password in text.
package dsn

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/go-sql-driver/mysql"
)

const forms = `write it as "user:password@tcp(host:3306)/database" or "mysql://user:password@host:3306/database"`

// Parse reads the driver's form, user:password@tcp(host:3306)/database?options, or a mysql:// URL with the same
// options. A URL names a Unix socket with the option socket.
func Parse(text string) (*mysql.Config, error) {
	text = strings.TrimSpace(text)
	parse := mysql.ParseDSN
	if IsURL(text) {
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

// IsURL reports whether text is in the URL form.
func IsURL(text string) bool {
	scheme, _, _ := strings.Cut(text, "://")
	return strings.EqualFold(scheme, "mysql") || strings.EqualFold(scheme, "mariadb")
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
