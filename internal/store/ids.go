package store

import (
	"slices"
	"strconv"
)

// idIn matches the rows with these ids, in a form that touches no other row.
//
// A run of ids is cheaper as a range than as a list, but a range scan also reads, and may wait for, the row after
// its end. So each range stops one short, on a row of the run, and the last id is matched by equality.
func idIn(ids []int64) fragment {
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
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
