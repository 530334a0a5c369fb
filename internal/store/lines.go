package store

import (
	"context"
	"slices"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/lists"
)

// readLines finds the first job of each line, whose limits are the gate's, and as many more as there is room for.
func (a *admitter) readLines(ctx context.Context, ids []int64, gates map[int64]*gate) error {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id int64) bool { return isOrdered(id) && gates[id].running > 0 })
	if len(ids) == 0 {
		return nil
	}
	firsts, queues, err := a.firstInLine(ctx, ids)
	if err != nil {
		return err
	}
	var limited []int64
	for id, first := range firsts {
		if gates[id].line = []int64{first}; isOrdered(id) {
			gates[id].Concurrency = 1
		} else {
			limited = append(limited, first)
		}
	}
	if len(limited) == 0 {
		return nil
	}
	limits, err := query(ctx, a.tx, bind(`SELECT IFNULL(gate, 0), ? FROM task_queue FORCE INDEX (PRIMARY) WHERE ?`, limitColumns, idIn(limited)),
		func(g *gate) []any { return append([]any{&g.id}, g.columns()...) })
	if err != nil {
		return err
	}
	var selects []fragment
	share := max(a.limit/max(len(limits), 1), 10)
	for _, limit := range limits {
		g := gates[limit.id]
		if g == nil {
			continue
		}
		if g.Limits = limit.Limits; g.Limits == (quern.Limits{}) { // plain SQL gave a key and no limit
			g.Concurrency = 1
		}
		// One more than there is room for tells whether any are left waiting.
		if room := min(g.room(g.running, g.unstarted), share); room > 1 || room == 1 && g.Every > 0 {
			for _, queue := range queues[g.id] {
				selects = append(selects, bind(`
					(SELECT sort_key, id FROM task_queue FORCE INDEX (by_status)
					 WHERE status = 'blocked' AND queue = ? AND sort_key = ? ORDER BY id LIMIT ?)`, queue, g.id, room+1))
			}
		}
	}
	for some := range slices.Chunk(selects, 200) {
		rows, err := query(ctx, a.tx, union(some), positionColumns)
		if err != nil {
			return err
		}
		for _, row := range rows {
			gates[row.Key].line = append(gates[row.Key].line, row.ID)
		}
	}
	for _, limit := range limits {
		if g := gates[limit.id]; g != nil {
			g.line = lists.Distinct(g.line)
			g.line = g.line[:min(len(g.line), share+1)] // beyond that, one queue's jobs may be missing
		}
	}
	return nil
}

// firstInLine returns, for each gate that has a line, its first job and the queues over which it is spread.
func (a *admitter) firstInLine(ctx context.Context, ids []int64) (firsts map[int64]int64, queues map[int64][]string, _ error) {
	var heads []Head
	// A later job must not be seen without an earlier one, so all queues are read in one statement, and again if
	// another queue has got a blocked job meanwhile.
	for {
		latest, err := readHeads(ctx, a.tx, heads, quern.Blocked)
		if err != nil {
			return nil, nil, err
		}
		latest = slices.DeleteFunc(latest, func(h Head) bool {
			return slices.ContainsFunc(heads, func(known Head) bool { return known.Queue == h.Queue })
		})
		if len(latest) == 0 {
			return firsts, queues, nil
		}
		heads = append(heads, latest...)
		index := -1
		rows, err := query(ctx, a.tx, bind(`WITH gates AS (SELECT id FROM ?) ?`, idTable(ids), union(lists.Map(heads, func(h Head) fragment {
			index++
			return bind(`
				SELECT ?, gates.id, IFNULL((
					SELECT id FROM task_queue FORCE INDEX (by_status)
					WHERE status = 'blocked' AND queue = ? AND sort_key = gates.id LIMIT 1), 0)
				FROM gates`, index, h.Queue)
		}))), func(r *[3]int64) []any { return []any{&r[0], &r[1], &r[2]} })
		if err != nil {
			return nil, nil, err
		}
		firsts, queues = map[int64]int64{}, map[int64][]string{}
		for _, row := range rows {
			if queue, id, first := heads[row[0]].Queue, row[1], row[2]; first != 0 {
				if queues[id] = append(queues[id], queue); firsts[id] == 0 || first < firsts[id] {
					firsts[id] = first
				}
			}
		}
	}
}
