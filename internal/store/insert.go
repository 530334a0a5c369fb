package store

import (
	"cmp"
	"context"
	"fmt"

	"github.com/quern-queue/quern"
)

const (
	// smallStatement is taken to fit any server's max_allowed_packet without asking.
	smallStatement = 256 << 10
	// packetSlack leaves room for the protocol's own bytes.
	packetSlack = 64
)

type sessionSettings struct {
	idStep     int64
	maxPacket  int
	autocommit bool
}

var defaultSettings = sessionSettings{idStep: 1, autocommit: true}

// Inserter inserts jobs through one session.
type Inserter struct {
	on       Session
	settings *sessionSettings // read when first needed
	buffer   []byte
	// assumed, unless it is nil, makes the server refuse the INSERT if the session will not commit it, or has
	// another step between ids.
	assumed *sessionSettings
	// impatient makes it return ErrKeyBusy in place of waiting for a unique key. Its transaction seesUncommitted.
	impatient bool

	// oldSnapshot says that the transaction is a caller's, and may not see what was committed lately.
	oldSnapshot bool

	// Added counts the rows inserted: a task whose unique key is taken adds none.
	Added   int
	batchID int64              // that every task joins, while AddBatch is filling one
	first   int64              // the id of the first row added
	last    int64              // and of the last
	steps   map[string]int64   // the ids of the tasks that had a Step
	joined  map[int64]bool     // the batches that are locked, and known to be unfinished
	woken   map[[2]string]bool // order keys and limit keys
}

func (in *Inserter) readSettings(ctx context.Context) error {
	if in.settings != nil {
		return nil
	}
	var s sessionSettings
	err := queryRow(ctx, in.on, `SELECT @@auto_increment_increment, @@max_allowed_packet, @@autocommit`,
		&s.idStep, &s.maxPacket, &s.autocommit)
	if err == nil {
		in.settings = &s
	}
	return err
}

// Insert adds valid tasks and returns their ids. It may take several statements.
func (in *Inserter) Insert(ctx context.Context, tasks []quern.Task) ([]int64, error) {
	if in.batchID == 0 && !anyInFlow(tasks) {
		return in.insertRows(ctx, tasks)
	}
	ids := make([]int64, 0, len(tasks))
	for len(tasks) > 0 {
		n := statementLength(tasks)
		some, err := in.insertInFlow(ctx, tasks[:n])
		if err != nil {
			return nil, err
		}
		ids, tasks = append(ids, some...), tasks[n:]
	}
	return ids, nil
}

// insertRows writes the tasks' own rows.
func (in *Inserter) insertRows(ctx context.Context, tasks []quern.Task) ([]int64, error) {
	ids := make([]int64, 0, len(tasks))
	for len(tasks) > 0 {
		n := statementLength(tasks)
		in.buffer = appendInsert(in.buffer[:0], tasks[:n], in.guard(n))
		if n > 1 && in.assumed == nil || len(in.buffer) > smallStatement {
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
			id += cmp.Or(in.assumed, in.settings).idStep
			ids = append(ids, id)
		}
		in.Added, in.first, in.last, tasks = in.Added+n, cmp.Or(in.first, ids[0]), id, tasks[n:]
	}
	return ids, nil
}

// guard is the condition, if any, without which the server is to refuse an INSERT of so many rows.
func (in *Inserter) guard(rows int) fragment {
	switch {
	case in.assumed == nil:
		return ""
	case rows == 1:
		return "@@autocommit"
	}
	return bind("@@autocommit AND @@auto_increment_increment = ?", in.assumed.idStep)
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

func fitsOneStatement(tasks []quern.Task) bool {
	return statementLength(tasks) == len(tasks) && !anyInFlow(tasks)
}

// RowBytes is an upper bound on the bytes that task takes in a statement.
func RowBytes(task *quern.Task) int {
	size := 256 + 2*(len(task.Queue)+len(task.Kind)+len(task.OnFailure)+len(task.Params)+len(task.UniqueKey)+len(task.OrderKey)+len(task.LimitKey)) + 32*len(task.After)
	for key, value := range task.Meta {
		size += 12 * (len(key) + len(value) + 1) // JSON may take six bytes for one, and hex doubles that
	}
	return size
}
