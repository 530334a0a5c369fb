// Package ledger is a record, in plain files, of what producers were told and what handlers did. It survives any
// kill, and owes nothing to Quern.
package ledger

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// Event is what an entry says of its job.
type Event string

// The events. Asked comes before the enqueue; a job with neither Acknowledged nor RolledBack may or may not exist.
const (
	Asked        Event = "asked"
	Acknowledged Event = "acknowledged"
	RolledBack   Event = "rolled back"
	Ran          Event = "ran"
	Crowded      Event = "crowded" // Running jobs of one limit key, or of the limited queue, were seen at once
)

// Entry is one line of a ledger.
type Entry struct {
	Event Event
	Token int64     // the job's identity, chosen by its producer
	At    time.Time `json:",omitzero"` // for Asked the earliest that it may run, and for Ran when it did
	ID    int64     `json:",omitzero"` // the job's id

	Running int `json:",omitzero"`
}

// Writer appends entries to a file of its process's own.
type Writer struct{ file *os.File }

// Open starts a file in dir.
func Open(dir string) (*Writer, error) {
	file, err := os.CreateTemp(dir, fmt.Sprintf("%d-*.ledger", os.Getpid()))
	return &Writer{file}, err
}

// Write hands the entry to the kernel before it returns.
func (w *Writer) Write(entry Entry) error { return json.NewEncoder(w.file).Encode(entry) }

// Close closes the file.
func (w *Writer) Close() error { return w.file.Close() }

// Read returns the entries of every file in dir.
func Read(dir string) ([]Entry, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.ledger"))
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		for line := range bytes.Lines(content) {
			var entry Entry
			if !bytes.HasSuffix(line, []byte("\n")) {
				break // it is being written, or its writer was killed at a page's edge
			}
			if err := json.Unmarshal(line, &entry); err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
			entries = append(entries, entry)
		}
	}
	return entries, nil
}

// Params tell the test application's handlers what to do.
type Params struct {
	Token   int64   `json:"token"`
	After   int64   `json:"after,omitzero"` // the token of its parent
	Ends    []int64 `json:"ends,omitzero"`  // the tokens of the batch that it follows up
	SleepMS int     `json:"sleep_ms,omitzero"`
	Fail    int     `json:"fail,omitzero"`     // so many attempts fail
	Kill    bool    `json:"kill,omitzero"`     // the handler kills its process
	WaitFor string  `json:"wait_for,omitzero"` // the handler waits until this file exists
	Deaf    bool    `json:"deaf,omitzero"`     // and ignores its context meanwhile
}
