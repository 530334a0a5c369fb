package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/producer"
	"github.com/quern-queue/quern/worker"
)

// params are what every contender's jobs carry: about 90 bytes of JSON.
type params struct {
	N    int    `json:"n"`
	Text string `json:"text"`
}

func newParams(i int) params { return params{i + 1, strings.Repeat("x", 68)} }

var bench = quern.Define[params]("bench")

// workload is a backlog of jobs.
type workload struct {
	jobs      int
	text      string   // in place of the usual one in params
	queues    int      // over which the jobs are dealt; 0 for the default queue
	setUp     []string // statements for each run
	crowd     []string // statements for all the runs of a scenario
	statement string   // what each job does, with ? for its number; "" to call handle
	handle    func(*worker.Job[params]) error
	option    func(i int) quern.Option // for each job; may be nil
	batch     bool                     // the jobs are one batch
	done      string                   // counts the jobs whose work is done
}

func noOps(jobs int) workload {
	return workload{
		jobs: jobs, handle: func(*worker.Job[params]) error { return nil },
		done: `SELECT COUNT(*) FROM task_queue WHERE status = 'completed'`,
	}
}

// sized has params of random letters, which PostgreSQL cannot compress away.
func sized(jobs, bytes int) workload {
	var text strings.Builder
	for text.Len() < bytes {
		text.WriteString(rand.Text())
	}
	load := noOps(jobs)
	load.text = text.String()
	return load
}

func (w workload) outcome() outcome { return outcome{w.jobs, w.done} }

func (w workload) params(i int) params {
	if w.text != "" {
		return params{i + 1, w.text}
	}
	return newParams(i)
}

func (w workload) kinds() []quern.Kind[params] {
	if w.queues == 0 {
		return []quern.Kind[params]{bench}
	}
	kinds := make([]quern.Kind[params], w.queues)
	for i := range kinds {
		kinds[i] = quern.Define[params](fmt.Sprint("bench", i), quern.Queue(fmt.Sprint("queue", i)))
	}
	return kinds
}

func (w workload) tasks() []quern.Task {
	all, kinds := make([]quern.Task, w.jobs), w.kinds()
	for i := range all {
		if all[i] = kinds[i%len(kinds)].New(w.params(i)); w.option != nil {
			w.option(i)(&all[i])
		}
	}
	return all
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
	all, p := w.tasks(), producer.New(db.DB)
	if w.batch {
		_, err := p.EnqueueBatch(ctx, producer.Batch{Name: "bench"}, producer.Tasks(all...))
		return err
	}
	_, err := p.EnqueueMany(ctx, all)
	return err
}
