package store

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/quern-queue/quern"
)

const (
	// smallStatement is taken to fit any server's max_allowed_packet without asking.
	smallStatement = 256 << 10
	// packetSlack leaves room for the protocol's own bytes.
	packetSlack = 64
)

// insertPlain serves the many tasks that set nothing but these columns. The server spends its time by the value.
const insertPlain = `INSERT INTO task_queue (queue, kind, priority, status, params) VALUES `

const insertFull = `INSERT INTO task_queue (queue, kind, priority, status, params,
	params_base64, delay_seconds, available_at, max_attempts, timeout_seconds, on_failure, meta) VALUES `

type sessionSettings struct {
	autocommit bool
	idStep     int64
	maxPacket  int
}

// Inserter inserts jobs through one session.
type Inserter struct {
	on       Session
	settings *sessionSettings // read when first needed
	buffer   []byte
}

func (in *Inserter) readSettings(ctx context.Context) error {
	if in.settings != nil {
		return nil
	}
	var s sessionSettings
	err := queryRow(ctx, in.on, `SELECT @@autocommit + 0, @@auto_increment_increment, @@max_allowed_packet`,
		&s.autocommit, &s.idStep, &s.maxPacket)
	if err == nil {
		in.settings = &s
	}
	return err
}

// Insert adds valid tasks and returns their ids. It may take several statements.
func (in *Inserter) Insert(ctx context.Context, tasks []quern.Task) ([]int64, error) {
	ids := make([]int64, 0, len(tasks))
	for len(tasks) > 0 {
		n := statementLength(tasks)
		in.buffer = appendInsert(in.buffer[:0], tasks[:n])
		if n > 1 || len(in.buffer) > smallStatement {
			if err := in.readSettings(ctx); err != nil {
				return nil, err
			}
			if len(in.buffer)+packetSlack > in.settings.maxPacket {
				return nil, fmt.Errorf("%w: it takes a statement of %d bytes, and the server's max_allowed_packet is %d: raise that, or shrink the params",
					quern.ErrInvalid, len(in.buffer), in.settings.maxPacket)
			}
		}
		result, err := in.on.ExecContext(ctx, string(in.buffer))
		if err != nil {
			return nil, Explain(err)
		}
		// InnoDB reserves the ids of an INSERT ... VALUES in one step, whatever its lock mode.
		id, err := result.LastInsertId()
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
		for range n - 1 {
			id += in.settings.idStep
			ids = append(ids, id)
		}
		tasks = tasks[n:]
	}
	return ids, nil
}

// statementLength returns how many of tasks, at least one, go into the next statement.
func statementLength(tasks []quern.Task) int {
	size := 0
	for i := range tasks {
		if size += RowBytes(&tasks[i]); size > smallStatement && i > 0 {
			return i
		}
	}
	return len(tasks)
}

func fitsOneStatement(tasks []quern.Task) bool { return statementLength(tasks) == len(tasks) }

// RowBytes is an upper bound on the bytes that task takes in a statement.
func RowBytes(task *quern.Task) int {
	size := 256 + 2*(len(task.Queue)+len(task.Kind)+len(task.OnFailure)+len(task.Params))
	for key, value := range task.Meta {
		size += 12 * (len(key) + len(value) + 1) // JSON may take six bytes for one, and hex doubles that
	}
	return size
}

func isPlain(task *quern.Task) bool {
	return task.Delay <= 0 && task.At.IsZero() && task.MaxAttempts == 0 && task.Timeout == 0 && task.OnFailure == "" &&
		len(task.Meta) == 0 && utf8.Valid(task.Params)
}

func appendInsert(out []byte, tasks []quern.Task) []byte {
	head := insertPlain
	for i := range tasks {
		if !isPlain(&tasks[i]) {
			head = insertFull
			break
		}
	}
	out = append(out, head...)
	for i := range tasks {
		out = append(appendRow(out, &tasks[i], head == insertFull), ',')
	}
	return out[:len(out)-1]
}

func appendRow(out []byte, task *quern.Task, full bool) []byte {
	status, availableAt := fragment("'pending'"), fragment("UTC_TIMESTAMP(6)")
	switch {
	case !task.At.IsZero():
		availableAt = bind("?", task.At.Add(time.Microsecond-1)) // rounds up, so that the job is never early
		status = bind("IF(? > UTC_TIMESTAMP(6), 'delayed', 'pending')", availableAt)
	case task.Delay > 0:
		status, availableAt = "'delayed'", bind("UTC_TIMESTAMP(6) + ?", task.Delay)
	}
	params, isBase64 := []byte(task.Params), full && !utf8.Valid(task.Params)
	if isBase64 {
		params = base64.StdEncoding.AppendEncode(nil, params)
	}

	out = appendText(append(out, '('), []byte(task.Queue))
	out = appendText(append(out, ','), []byte(task.Kind))
	out = strconv.AppendUint(append(out, ','), uint64(task.Priority), 10)
	out = append(append(out, ','), status...)
	if out = append(out, ','); len(params) > 0 {
		out = appendText(out, params)
	} else {
		out = append(out, null...) // JSON_EXTRACT accepts NULL, and fails a whole query on ''
	}
	if full {
		var meta []byte
		if len(task.Meta) > 0 {
			meta, _ = json.Marshal(task.Meta) // a map of strings always encodes
		}
		out = append(out, bind(",?,?,?,?,?,?,?", isBase64, seconds(max(task.Delay, 0)), availableAt,
			task.MaxAttempts, seconds(task.Timeout), orNull(task.OnFailure), orNull(string(meta)))...)
	}
	return append(out, ')')
}
