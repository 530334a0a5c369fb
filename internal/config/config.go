// Package config reads config.yaml.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"time"

	"go.yaml.in/yaml/v3"
)

const maxFileBytes = 4 << 20

// File is a config.yaml. What it leaves out is zero.
type File struct {
	Path string
	// DSN returns database.dsn. Its variables are needed only if nothing overrides it, so their errors wait until then.
	DSN       func() (string, error)
	Worker    Worker
	Handlers  []Handler
	Schedules []Schedule
}

// Worker is the section worker.
type Worker struct {
	Concurrency     int
	Queues          []string
	Lease           time.Duration
	ShutdownTimeout time.Duration
}

// Empty is the config of a program that has no file.
func Empty() *File { return &File{DSN: func() (string, error) { return "", nil }} }

// Load reads a file. An error names the line at fault.
func Load(path string) (*File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("%s is over the limit of 4 MiB", path)
	}

	file := Empty()
	file.Path = path
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return file, nil
	} else if err != nil {
		return nil, syntaxError(path, content, err)
	}
	if err := decoder.Decode(&second); !errors.Is(err, io.EOF) && (err != nil || second.Content[0].Tag != nullTag) {
		return nil, fmt.Errorf("%s holds more than one YAML document: remove the --- between them", path)
	}
	if err := file.read(value{file: path, node: document.Content[0], budget: new(maxNodes)}); err != nil {
		return nil, err
	}
	return file, nil
}

func (f *File) read(root value) error {
	return root.fields(fields{
		"database": func(v value) error {
			return v.fields(fields{"dsn": func(v value) error {
				f.DSN = v.dsn
				return nil
			}})
		},
		"handlers":  into(&f.Handlers, named(readHandler)),
		"schedules": into(&f.Schedules, named(readSchedule)),
		"worker": func(v value) error {
			return v.fields(fields{
				"concurrency":      into(&f.Worker.Concurrency, value.count),
				"queues":           into(&f.Worker.Queues, listOf(value.name)),
				"lease":            into(&f.Worker.Lease, value.duration),
				"shutdown_timeout": into(&f.Worker.ShutdownTimeout, value.duration),
			})
		},
	})
}

// syntaxError names the slips that people make most, for which the parser has a puzzling message and the wrong line.
func syntaxError(path string, content []byte, err error) error {
	for _, slip := range [][2]string{
		{`(?im)^[^#\n]*cron: +(@|\*[ /])`, "put the cron expression in quotes, since * and @ mean something to YAML"},
		{`(?m)^[^#\n'"]*: +[\[{][^\n'"]*\$\{`, "inside [...] or {...}, put a value with ${...} in quotes"},
		{`(?m)^ *\t`, "indent with spaces, not tabs"},
	} {
		if at := regexp.MustCompile(slip[0]).FindIndex(content); at != nil {
			return fmt.Errorf("%s, line %d: %s (%w)", path, 1+bytes.Count(content[:at[1]], []byte("\n")), slip[1], err)
		}
	}
	return fmt.Errorf("%s: %w", path, err)
}
