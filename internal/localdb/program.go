package localdb

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Program is an installed server.
type Program struct {
	Path      string
	IsMariaDB bool
}

// Find returns the server that the variable QUERN_MYSQLD names, or else the first that is installed.
func Find() (Program, error) {
	if path := os.Getenv("QUERN_MYSQLD"); path != "" {
		return At(path)
	}
	home, _ := os.UserHomeDir() // without one, the last candidate is just not found
	for _, name := range []string{
		"mysqld", "mariadbd", "/usr/sbin/mysqld", "/usr/sbin/mariadbd",
		filepath.Join(home, ".cache/quern/mysql-8.4/bin/mysqld"), // where the Makefile installs one
	} {
		if path, err := exec.LookPath(name); err == nil {
			return At(path)
		}
	}
	return Program{}, errors.New("neither mysqld nor mariadbd is installed: install MySQL or MariaDB, or set QUERN_MYSQLD to its path")
}

// At returns the server at path.
func At(path string) (Program, error) {
	version, err := exec.Command(path, "--version").Output()
	if err != nil {
		return Program{}, fmt.Errorf("%q is not a server that runs: %w", path, err)
	}
	return Program{Path: path, IsMariaDB: bytes.Contains(version, []byte("MariaDB"))}, nil
}

// Tool returns the path of a program that comes with the server, or its bare name, to be looked up in PATH.
func (p Program) Tool(name string) string {
	for _, dir := range []string{".", "../bin", "../scripts"} {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(p.Path), dir, name)); err == nil {
			return path
		}
	}
	return name
}

// Client returns the path of the server's own command-line client.
func (p Program) Client() string {
	if p.IsMariaDB {
		return p.Tool("mariadb")
	}
	return p.Tool("mysql")
}
