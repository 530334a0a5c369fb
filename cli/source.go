package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/quern-queue/quern"
)

// readLimit is the most that is read for one job's params. It leaves room for a line's end.
const readLimit = quern.MaxParamsBytes + 16

var errTooLarge = errors.New("params are over the limit of 4 MiB: store the data elsewhere and enqueue a reference to it")

// asText reads past a byte order mark, and decodes UTF-16 if it marks that, as PowerShell's files do.
func asText(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// readParams returns the params that an argument gives: itself, or for "-" what stdin holds.
func readParams(stdin io.Reader, arg string, raw bool) (params quern.Raw, err error) {
	if params = quern.Raw(arg); arg == "-" {
		if !raw {
			stdin = asText(stdin)
		}
		if params, err = io.ReadAll(io.LimitReader(stdin, readLimit)); err != nil {
			return nil, err
		}
		if len(params) == readLimit {
			return nil, errTooLarge
		}
		if !raw {
			params = bytes.TrimSpace(params)
		}
	}
	return params, checkParams(params, raw)
}

// lines yields what taskOf makes of each line that is not blank.
func lines(r io.Reader, name string, raw bool, taskOf func(line []byte) (quern.Task, error)) iter.Seq2[quern.Task, error] {
	return func(yield func(quern.Task, error) bool) {
		scanner := bufio.NewScanner(asText(r))
		scanner.Buffer(make([]byte, 64<<10), readLimit)
		number := 1
		var err error
		for ; scanner.Scan(); number++ {
			line := bytes.TrimPrefix(scanner.Bytes(), []byte("\uFEFF")) // files joined with cat have one each
			trimmed := bytes.TrimSpace(line)
			if len(trimmed) == 0 {
				continue
			}
			if !raw {
				line = trimmed
			}
			if err = checkParams(line, raw); err != nil {
				if number == 1 && !errors.Is(err, errTooLarge) {
					err = fmt.Errorf("each line must be one whole JSON value: %w", err)
				}
				break
			}
			var task quern.Task
			if task, err = taskOf(bytes.Clone(line)); err != nil {
				break
			}
			if !yield(task, nil) {
				return
			}
		}
		if err = cmp.Or(scanner.Err(), err); errors.Is(err, bufio.ErrTooLong) {
			err = errTooLarge
		}
		if err != nil {
			yield(quern.Task{}, fmt.Errorf("%s, line %d: %w; nothing was enqueued", name, number, err))
		}
	}
}

func checkParams(params []byte, raw bool) error {
	switch {
	case len(params) > quern.MaxParamsBytes:
		return errTooLarge
	case raw:
		return nil
	case !utf8.Valid(params):
		return errors.New("params are not UTF-8: convert them, or pass --raw to enqueue the bytes as they are")
	case json.Valid(params):
		return nil
	}
	err := json.Unmarshal(params, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("%w, at byte %d", err, syntax.Offset)
	}
	return fmt.Errorf("params are not JSON (%w): correct them, or pass --raw to enqueue them as they are", err)
}

// withProgress shows the count of tasks so far.
func withProgress(tasks iter.Seq2[quern.Task, error]) iter.Seq2[quern.Task, error] {
	return func(yield func(quern.Task, error) bool) {
		progress, count := newProgress("%d jobs read; all are committed at the end"), int64(0)
		defer progress.end()
		for task, err := range tasks {
			count++
			if progress.show(count); !yield(task, err) {
				return
			}
		}
	}
}
