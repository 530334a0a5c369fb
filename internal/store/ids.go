package store

import (
	"context"
	"slices"
	"strconv"

	"github.com/quern-queue/quern/internal/lists"
)

// idIn matches the rows with these ids, in a form that touches no other row.
//
// A run of ids is cheaper as a range than as a list, but a range scan also reads, and may wait for, the row after
// its end. So each range stops one short, on a row of the run, and the last id is matched by equality.
func idIn(ids []int64) fragment {
	ids = lists.Distinct(ids)
	var ranges []byte
	var singles []int64
	for len(ids) > 0 {
		n := 1
		for n < len(ids) && ids[n] == ids[n-1]+1 {
			n++
		}
		if n < 4 {
			singles = append(singles, ids[:n]...)
		} else {
			ranges = strconv.AppendInt(append(ranges, "id BETWEEN "...), ids[0], 10)
			ranges = append(strconv.AppendInt(append(ranges, " AND "...), ids[n-2], 10), " OR "...)
			singles = append(singles, ids[n-1])
		}
		ids = ids[n:]
	}
	return bind("(?id IN (?))", fragment(ranges), list(singles))
}

// perJob is an expression that gives each job of results, which are in order of id, its own value.
// INTERVAL finds the job by binary search, and neighbours with equal values share an entry.
func perJob[T comparable](results []Result, value func(*Result) T) fragment {
	var starts []int64
	var values []T
	for i := range results {
		if v := value(&results[i]); i == 0 || v != values[len(values)-1] {
			starts, values = append(starts, results[i].ID), append(values, v)
		}
	}
	if len(values) == 1 {
		return list(values)
	}
	return bind("ELT(INTERVAL(id, ?), ?)", list(starts), list(values))
}

// idTable is a table "ids" with the column id. A STRAIGHT_JOIN from it reads only the rows that it names, where for
// IN (...) the server may scan a small table whole, and wait for every lock in it.
func idTable(ids []int64) fragment {
	var values fragment
	if len(ids) > 0 {
		values = list(ids)
	}
	return bind("JSON_TABLE('[?]', '$[*]' COLUMNS (id BIGINT PATH '$')) AS ids", values)
}

// lockable wraps such a table for a locking read, in which MySQL refuses a bare JSON_TABLE.
func lockable(table fragment) fragment { return bind("(SELECT * FROM ?) AS ids", table) }

// lockJobs locks, without waiting, those of the jobs that meet a condition, and returns their ids.
func lockJobs(ctx context.Context, tx Session, ids []int64, condition fragment) ([]int64, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	return query(ctx, tx, bind(`
		SELECT id FROM task_queue FORCE INDEX (PRIMARY) WHERE ? AND ? ORDER BY id FOR UPDATE SKIP LOCKED`,
		idIn(ids), condition), only[int64])
}

// updateJobs assigns to rows that tx has locked.
func updateJobs(ctx context.Context, tx Session, ids []int64, assignments fragment) error {
	if len(ids) == 0 {
		return nil
	}
	_, err := exec(ctx, tx, bind(`UPDATE task_queue FORCE INDEX (PRIMARY) SET ? WHERE ?`, assignments, idIn(ids)))
	return err
}

// without returns the ids that are not among others, which are in order.
func without(ids, others []int64) []int64 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int64) bool {
		_, found := slices.BinarySearch(others, id)
		return found
	})
}
