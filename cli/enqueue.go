package cli

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/admin"
	"github.com/quern-queue/quern/internal/lists"
	"github.com/quern-queue/quern/producer"
	"github.com/quern-queue/quern/worker"
)

// enqueued is the id of one job, the ids of a workflow's, or the count of many, and with --wait how they ended.
type enqueued struct {
	ID      *int64  `json:"id,omitempty"`
	IDs     []int64 `json:"ids,omitempty"`
	Count   *int    `json:"count,omitempty"`
	BatchID int64   `json:"batch_id,omitempty"`

	Status string          `json:"status,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  string          `json:"error,omitempty"`
}

func (e enqueued) String() string {
	switch {
	case e.Status != "" && e.Result == nil:
		return ""
	case e.Status != "":
		return printable(string(e.Result)) + "\n"
	case e.ID != nil:
		return fmt.Sprintln(*e.ID)
	case e.Count != nil:
		return fmt.Sprintln(*e.Count)
	}
	return strings.Join(lists.Map(e.IDs, func(id int64) string { return fmt.Sprintln(id) }), "")
}

// enqueueing is one run of the command enqueue.
type enqueueing struct {
	*session
	cmd *cobra.Command

	raw, wait                   bool
	waitTimeout                 time.Duration
	fromFile, fromSQL, workflow string
	batch                       producer.Batch
	onFinish, onSuccess, join   string

	pool    *sql.DB
	kind    func(name string) quern.Kind[quern.Raw]
	options []quern.Option
}

func (s *session) enqueueCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "enqueue KIND [PARAMS]",
		Short: "Enqueue a job and print its id, or many and print their count",
		Long: `Enqueue a job and print its id, or many, all or none, and print how many were added.

PARAMS is JSON, or - to read it from standard input. What the flags leave out comes from the kind's handler,
if this program or its config has one.`,
		Example: `  quern enqueue send_mail '{"to":"a@example.com"}' --delay 30m
  quern enqueue send_mail --from-file mails.jsonl --batch newsletter --on-finish report
  quern enqueue remind --from-sql 'SELECT id, email FROM users' --unique-key user: --key-field id --unique-for 20h
  quern enqueue export '{"month":3}' --after 12,13 --wait`,
		Args: cobra.MaximumNArgs(2),
	}
	e := &enqueueing{session: s, cmd: cmd}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&e.raw, "raw", false, "take the params as they are, without checking that they are JSON")
	flags.StringVar(&e.fromFile, "from-file", "", "enqueue a job for each line of this JSON Lines `file`, or of standard input for -")
	flags.StringVar(&e.fromSQL, "from-sql", "", "enqueue a job for each row of this `SELECT`, with the row as a JSON object")
	flags.StringVar(&e.workflow, "workflow", "", `in place of KIND, a `+"`file`"+` of lines such as {"step":"b","kind":"k","params":{},"after":["a"]}; prints their ids`)
	flags.BoolVar(&e.wait, "wait", false, "wait for the job or the batch to end, print the job's result, and exit with 1 unless it succeeded")
	durationFlag(flags, &e.waitTimeout, "wait-timeout", "the same as --wait, but exit with 1 after this long; the job goes on")
	readOptions := taskFlags(cmd)
	flags.StringVar(&e.batch.Name, "batch", "", "make the jobs a batch of this `name`")
	flags.StringVar(&e.onFinish, "on-finish", "", "run a job of this `kind` once all of the batch's have finished")
	flags.StringVar(&e.onSuccess, "on-success", "", "run a job of this `kind` once all of the batch's have completed")
	flags.BoolVar(&e.batch.Open, "open", false, `keep the batch from finishing until "batches seal"`)
	flags.StringVar(&e.join, "join", "", "add the jobs to this unfinished `batch`: an id, or the newest of a name")
	cmd.MarkFlagsMutuallyExclusive("from-file", "from-sql", "workflow")
	cmd.MarkFlagsMutuallyExclusive("batch", "join")
	report := reports(cmd, enqueued.String)

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if e.options, err = readOptions(); err != nil {
			return misuse{err}
		}
		if err := e.check(args); err != nil {
			return err
		}
		result, err := e.enqueue(cmd.Context(), args)
		if err != nil {
			return err
		}
		if asJSON, _ := flags.GetBool("json"); !e.wait || !asJSON {
			if err := report(result); err != nil || !e.wait {
				return err
			}
		}
		failure := e.await(cmd.Context(), &result)
		return cmp.Or(report(result), failure)
	}
	return cmd
}

func (e *enqueueing) given(flag string) bool { return e.cmd.Flags().Changed(flag) }

func (e *enqueueing) check(args []string) error {
	many := e.given("from-file") || e.given("from-sql") || e.given("workflow")
	e.wait = e.wait || e.waitTimeout > 0
	switch {
	case e.given("workflow") && len(args) > 0:
		return misusef("each line of a workflow has its kind and params, so leave KIND out")
	case !e.given("workflow") && len(args) == 0:
		return misusef("the kind is missing")
	case many && len(args) == 2:
		return misusef("each line or row is a job's params, so leave PARAMS out")
	case len(args) > 0 && strings.HasPrefix(args[0], "{"):
		return misusef("the first argument is the kind, and the params come second")
	case !e.given("batch") && (e.given("on-finish") || e.given("on-success") || e.batch.Open):
		return misusef("--on-finish, --on-success and --open belong to a new batch: name it with --batch")
	case e.wait && many && !e.given("batch"):
		return misusef("to wait for many jobs, make them a batch with --batch")
	}
	return nil
}

func (e *enqueueing) enqueue(ctx context.Context, args []string) (result enqueued, err error) {
	w, err := e.goWorker(worker.Config{})
	if err != nil {
		return result, err
	}
	e.kind = e.kinds(w)
	if e.pool, err = e.db(); err != nil {
		return result, err
	}
	if e.given("join") {
		id, err := admin.New(e.pool).FindBatch(ctx, e.join)
		if err != nil {
			return result, err
		}
		e.options = append(e.options, quern.InBatch(id))
	}
	tasks, release, err := e.tasks(ctx, args)
	if err != nil {
		return result, err
	}
	defer release()

	p := producer.New(e.pool, e.app.ProducerMiddleware...)
	switch {
	case e.given("batch"):
		return e.enqueueBatch(ctx, tasks)
	case e.given("from-file") || e.given("from-sql"):
		count, err := p.EnqueueSeq(ctx, withProgress(tasks))
		return enqueued{Count: &count}, err
	}
	var all []quern.Task
	for task, err := range tasks {
		if err != nil {
			return result, err
		}
		all = append(all, task)
	}
	if len(all) == 0 {
		return result, fmt.Errorf("%s has no steps", e.workflow)
	} else if e.given("workflow") {
		result.IDs, err = p.EnqueueMany(ctx, all)
		return result, err
	}
	id, err := p.Enqueue(ctx, all[0])
	return enqueued{ID: &id}, err
}

func (e *enqueueing) enqueueBatch(ctx context.Context, tasks iter.Seq2[quern.Task, error]) (enqueued, error) {
	if e.given("on-finish") {
		e.batch.OnFinish = new(e.kind(e.onFinish).New(nil))
	}
	if e.given("on-success") {
		e.batch.OnSuccess = new(e.kind(e.onSuccess).New(nil))
	}
	if err := e.batch.Validate(); err != nil {
		return enqueued{}, misuse{err}
	}
	// What is printed is the same as without a batch, so that a script never takes a count for an id.
	var result enqueued
	noteIDs := func(next producer.EnqueueFunc) producer.EnqueueFunc {
		return func(ctx context.Context, tasks []quern.Task) ([]int64, error) {
			ids, err := next(ctx, tasks)
			if !e.given("from-file") && !e.given("from-sql") {
				result.IDs = append(result.IDs, ids...)
			}
			return ids, err
		}
	}
	batch, err := producer.New(e.pool, append(slices.Clip(e.app.ProducerMiddleware), noteIDs)...).EnqueueBatch(ctx, e.batch, withProgress(tasks))
	if err == nil {
		e.logger().Info("batch enqueued", "batch_id", batch.ID)
	}
	for _, followUp := range []*quern.Task{e.batch.OnFinish, e.batch.OnSuccess} {
		if followUp != nil && len(result.IDs) > 0 {
			result.IDs = result.IDs[:len(result.IDs)-1]
		}
	}
	if result.BatchID = batch.ID; len(result.IDs) == 0 {
		result.Count = &batch.Jobs
	} else if !e.given("workflow") {
		result.ID, result.IDs = &result.IDs[0], nil
	}
	return result, err
}
