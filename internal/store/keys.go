package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/lists"
)

// ErrKeyBusy means that an open transaction has one of the unique keys. Nothing was enqueued.
var ErrKeyBusy = errors.New("another transaction is using the unique key")

// keyHash is the id of a row of task_keys.
type keyHash [sha256.Size]byte

// hashOfRowsKey is hashKey for a row of task_queue.
const hashOfRowsKey fragment = `UNHEX(SHA2(CONCAT(SHA2(CAST(kind AS BINARY), 256), CAST(unique_key AS BINARY)), 256))`

func hashKey(kind, key string) keyHash {
	return sha256.Sum256(fmt.Appendf(nil, "%x%s", sha256.Sum256([]byte(kind)), key))
}

func (h keyHash) literal() fragment { return fragment(fmt.Sprintf("X'%x'", h[:])) }

func (h *keyHash) Scan(value any) error {
	stored, _ := value.([]byte)
	copy(h[:], stored)
	return nil
}

// keyTable is idTable for hashes.
func keyTable(hashes []keyHash) fragment {
	return bind("JSON_TABLE('[?]', '$[*]' COLUMNS (hex CHAR(64) CHARACTER SET ascii PATH '$')) AS ids",
		join(hashes, ",", func(h keyHash) fragment { return fragment(fmt.Sprintf(`"%x"`, h[:])) }))
}

// uniqueKey is a key that a transaction has locked.
type uniqueKey struct {
	hash        keyHash
	jobID       int64 // the last job that took it, or 0
	held        bool  // that job still has it
	running     bool  // and is processing
	first, last int   // of the tasks that have this key
}

func (k *uniqueKey) isTakenBy(task int) bool { return !k.held && task == k.first }

// takeKeys locks the unique keys of tasks, finds out which are held, and debounces. It returns each task's key, or nil.
func (in *Inserter) takeKeys(ctx context.Context, tasks []quern.Task) ([]*uniqueKey, error) {
	byTask, byHash := make([]*uniqueKey, len(tasks)), map[keyHash]*uniqueKey{}
	for i := range tasks {
		if tasks[i].UniqueKey != "" {
			hash := hashKey(tasks[i].Kind, tasks[i].UniqueKey)
			if byHash[hash] == nil {
				byHash[hash] = &uniqueKey{hash: hash, first: i}
			}
			byTask[i], byHash[hash].last = byHash[hash], i
		}
	}
	if len(byHash) == 0 {
		return byTask, nil
	}
	if err := in.lockKeys(ctx, byHash); err != nil {
		return nil, err
	}
	if err := in.readHolders(ctx, byHash); err != nil {
		return nil, err
	}
	for _, key := range byHash {
		switch first, last := &tasks[key.first], &tasks[key.last]; {
		case last.Debounce == 0:
			key.running = false
		case key.held && !key.running:
			if err := in.debounce(ctx, key.jobID, last); err != nil {
				return nil, err
			}
		default:
			if first.Params, first.Delay, key.held = last.Params, last.Delay, false; key.running {
				first.After = append(slices.Clip(first.After), key.jobID)
			}
		}
	}
	return byTask, nil
}

func keyRows(ctx context.Context, on Session, hashes []keyHash, lock fragment) ([]uniqueKey, error) {
	return query(ctx, on, bind(`
		SELECT taken.id, taken.job_id FROM ? STRAIGHT_JOIN task_keys AS taken FORCE INDEX (PRIMARY) ON taken.id = UNHEX(ids.hex) ?`,
		lockable(keyTable(hashes)), lock), func(k *uniqueKey) []any { return []any{&k.hash, &k.jobID} })
}

// lockKeys gives each key a row, so that no gap is locked, and reads its job's id.
func (in *Inserter) lockKeys(ctx context.Context, keys map[keyHash]*uniqueKey) error {
	hashes := slices.SortedFunc(maps.Keys(keys), func(a, b keyHash) int { return bytes.Compare(a[:], b[:]) })
	if in.impatient {
		existing, err := keyRows(ctx, in.on, hashes, "")
		if err != nil {
			return err
		}
		if len(existing) > 0 {
			if locked, err := keyRows(ctx, in.on, hashes, "FOR UPDATE SKIP LOCKED"); err != nil {
				return err
			} else if len(locked) < len(existing) {
				return ErrKeyBusy
			}
		}
	}
	// The update changes nothing, but makes the reply tell that a key was there already, even under clientFoundRows.
	result, err := in.on.ExecContext(ctx, string(bind(`
		INSERT INTO task_keys (id) VALUES ? ON DUPLICATE KEY UPDATE job_id = LAST_INSERT_ID(job_id + 1) - 1`,
		list(lists.Map(hashes, func(h keyHash) fragment { return "(" + h.literal() + ")" })))))
	if err != nil {
		return Explain(err)
	}
	inserted, _ := result.RowsAffected() // the driver has no error for either
	if duplicate, _ := result.LastInsertId(); duplicate == 0 && inserted == int64(len(hashes)) {
		return nil
	}
	rows, err := keyRows(ctx, in.on, hashes, "FOR UPDATE")
	for _, row := range rows {
		keys[row.hash].jobID = row.jobID
	}
	return err
}

// holdsKey holds for a job that keeps others from taking its unique key.
const holdsKey fragment = `
	(job.status IN ('pending', 'delayed', 'blocked', 'processing') OR job.status = 'completed' AND job.unique_until > UTC_TIMESTAMP(6))`

// readHolders finds out which keys are held, and locks the jobs that hold them.
func (in *Inserter) readHolders(ctx context.Context, keys map[keyHash]*uniqueKey) error {
	used := map[keyHash]*uniqueKey{}
	for hash, key := range keys {
		if key.jobID != 0 {
			used[hash] = key
		}
	}
	if len(used) > 0 && !in.impatient {
		// Under REPEATABLE READ a lock on a job that is gone locks its gap, which may be where all new jobs go.
		// A snapshot that has the key's present job id is new enough to say that the job is gone.
		gone, err := query(ctx, in.on, bind(`
			SELECT taken.id, taken.job_id
			FROM ? STRAIGHT_JOIN task_keys AS taken FORCE INDEX (PRIMARY) ON taken.id = UNHEX(ids.hex)
			LEFT JOIN task_queue AS job FORCE INDEX (PRIMARY) ON job.id = taken.job_id
			WHERE job.id IS NULL`,
			keyTable(slices.Collect(maps.Keys(used)))), func(k *uniqueKey) []any { return []any{&k.hash, &k.jobID} })
		if err != nil {
			return err
		}
		for _, key := range gone {
			if keys[key.hash].jobID == key.jobID {
				delete(used, key.hash)
			}
		}
	}
	if len(used) == 0 {
		return nil
	}
	ids := lists.Map(slices.Collect(maps.Values(used)), func(k *uniqueKey) int64 { return k.jobID })
	// The hash is checked because ids start again when the table is truncated.
	holders, err := query(ctx, in.on, bind(`
		SELECT ?, job.id, job.status = 'processing'
		FROM ? STRAIGHT_JOIN task_queue AS job FORCE INDEX (PRIMARY) ON job.id = ids.id
		WHERE unique_key IS NOT NULL AND ?
		FOR UPDATE`,
		hashOfRowsKey, lockable(idTable(lists.Distinct(ids))), holdsKey),
		func(k *uniqueKey) []any { return []any{&k.hash, &k.jobID, &k.running} })
	for _, holder := range holders {
		if key := keys[holder.hash]; key != nil && key.jobID == holder.jobID {
			key.held, key.running = true, holder.running
		}
	}
	return err
}

// debounce gives a waiting job, which is locked, the params and the time of a later task, and a fresh start.
func (in *Inserter) debounce(ctx context.Context, id int64, task *quern.Task) error {
	changed, err := exec(ctx, in.on, bind(`
		UPDATE task_queue SET params = ?, params_base64 = ?, attempts = 0, available_at = ? WHERE id = ? AND status <> 'completed'`,
		fragment(appendParams(nil, task)), !utf8.Valid(task.Params), availableAt(task), id))
	if err != nil || changed == 0 {
		return err
	}
	// A plain read first, because deleting nothing would lock a gap.
	notes, err := query(ctx, in.on, bind(`SELECT job_id FROM task_progress WHERE job_id = ?`, id), only[int64])
	if err == nil {
		err = deleteByID(ctx, in.on, "task_progress", "job_id", notes)
	}
	if err != nil {
		return err
	}
	return requeue(ctx, in.on, []int64{id})
}

// keepKeys notes the new jobs of the keys that were free.
func keepKeys(ctx context.Context, tx Session, byTask []*uniqueKey) error {
	var rows []fragment
	for i, key := range byTask {
		if key != nil && key.isTakenBy(i) {
			rows = append(rows, bind("(?, ?)", key.hash.literal(), key.jobID))
		}
	}
	return execRows(ctx, tx, `INSERT INTO task_keys (id, job_id) VALUES ? ON DUPLICATE KEY UPDATE job_id = VALUES(job_id)`, rows)
}

// deleteKeys deletes the keys of jobs that are about to be deleted.
func deleteKeys(ctx context.Context, tx Session, ids []int64) error {
	keys, err := query(ctx, tx, bind(`
		SELECT ?, id FROM task_queue FORCE INDEX (PRIMARY) WHERE ? AND unique_key IS NOT NULL`, hashOfRowsKey, idIn(ids)),
		func(k *uniqueKey) []any { return []any{&k.hash, &k.jobID} })
	if err != nil {
		return err
	}
	return deleteUnchangedKeys(ctx, tx, keys)
}

// deleteUnchangedKeys leaves alone a key that is locked, or that another job has taken.
func deleteUnchangedKeys(ctx context.Context, tx Session, keys []uniqueKey) error {
	if len(keys) == 0 {
		return nil
	}
	hashOf := func(k uniqueKey) keyHash { return k.hash }
	seen := map[uniqueKey]bool{}
	for _, key := range keys {
		seen[key] = true
	}
	locked, err := keyRows(ctx, tx, lists.Map(keys, hashOf), "FOR UPDATE SKIP LOCKED")
	if locked = slices.DeleteFunc(locked, func(k uniqueKey) bool { return !seen[k] }); err != nil || len(locked) == 0 {
		return err
	}
	_, err = exec(ctx, tx, bind(`
		DELETE doomed FROM ? STRAIGHT_JOIN task_keys AS doomed FORCE INDEX (PRIMARY) ON doomed.id = UNHEX(ids.hex)`,
		keyTable(lists.Map(locked, hashOf))))
	return err
}

// pruneKeys deletes keys whose jobs are gone, of the next limit after a position, which it moves on.
func (s *Store) pruneKeys(ctx context.Context, after *keyHash, limit int) error {
	return s.transact(ctx, func(tx Session) error {
		keys, err := query(ctx, tx, bind(`
			SELECT id, job_id, EXISTS (SELECT 1 FROM task_queue WHERE id = job_id) FROM task_keys WHERE id > ? ORDER BY id LIMIT ?`,
			after.literal(), limit), func(k *uniqueKey) []any { return []any{&k.hash, &k.jobID, &k.held} })
		if err != nil {
			return err
		}
		if *after = (keyHash{}); len(keys) == limit {
			*after = keys[limit-1].hash
		}
		return deleteUnchangedKeys(ctx, tx, slices.DeleteFunc(keys, func(k uniqueKey) bool { return k.held }))
	})
}
