package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/producer"
)

// params are what every contender's jobs carry: about 90 bytes of JSON.
type params struct {
	N    int    `json:"n"`
	Text string `json:"text"`
}

func newParams(i int) params { return params{i + 1, strings.Repeat("x", 68)} }

var bench = quern.Define[params]("bench")

func tasks(n int) []quern.Task {
	all := make([]quern.Task, n)
	for i := range all {
		all[i] = bench.New(newParams(i))
	}
	return all
}

// workload is a backlog of jobs in MySQL or MariaDB.
type workload struct {
	jobs      int
	setUp     []string
	statement string                   // what each job does, with ? for its number; "" for nothing
	option    func(i int) quern.Option // for each job; may be nil
	batch     bool                     // the jobs are one batch
	done      string                   // counts the jobs whose work is done
}

func noOps(jobs int) workload {
	return workload{jobs: jobs, done: `SELECT COUNT(*) FROM task_queue WHERE status = 'completed'`}
}

func hourClearing(members int) workload {
	return workload{
		jobs: members,
		setUp: []string{
			`CREATE TABLE vendor_member (vendor_member_id BIGINT PRIMARY KEY, student_expire_time DATETIME NOT NULL,
			 student_remain_hours INT NOT NULL, goods_status TINYINT NOT NULL, is_del TINYINT NOT NULL)`,
			fmt.Sprintf(`INSERT INTO vendor_member SELECT n, '2020-01-01', 5, 0, 0 FROM %s ORDER BY n`, testdb.Numbers(members)),
		},
		statement: `UPDATE vendor_member SET student_remain_hours = 0, goods_status = 1
			WHERE vendor_member_id = ? AND is_del = 0 AND student_expire_time < NOW()`,
		done: `SELECT COUNT(*) FROM vendor_member WHERE goods_status = 1`,
	}
}

func (w workload) fill(ctx context.Context, db mysqlDatabase) error {
	if err := db.execAll(ctx, w.setUp...); err != nil {
		return err
	}
	all, p := tasks(w.jobs), producer.New(db.DB)
	for i := 0; w.option != nil && i < len(all); i++ {
		w.option(i)(&all[i])
	}
	if w.batch {
		_, err := p.EnqueueBatch(ctx, producer.Batch{Name: "bench"}, producer.Tasks(all...))
		return err
	}
	_, err := p.EnqueueMany(ctx, all)
	return err
}
