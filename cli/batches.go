package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/quern-queue/quern/admin"
)

type batchList struct {
	Batches []admin.Batch `json:"batches"`
}

func (list batchList) String() string {
	t := newTable("ID", "NAME", "STATUS", "JOBS", "UNFINISHED", "COMPLETED", "FAILED", "CANCELLED", "CREATED", "FINISHED")
	for _, b := range list.Batches {
		t.add(b.ID, b.Name, b.Status, b.Jobs, b.Unfinished, b.Completed, b.Failed, b.Cancelled, localTime(b.CreatedAt), localTime(b.FinishedAt))
	}
	return t.String()
}

func batchCounts(b admin.Batch) string {
	return fmt.Sprintf("%d completed, %d failed, %d cancelled, %d unfinished", b.Completed, b.Failed, b.Cancelled, b.Unfinished)
}

func batchText(b admin.Batch) string {
	var s sheet
	s.add("Batch", fmt.Sprint(b.ID))
	s.add("Name", printable(b.Name))
	s.add("Status", b.Status)
	s.add("Jobs", fmt.Sprintf("%d: %s", b.Jobs, batchCounts(b)))
	s.addIf(!b.ScheduledAt.IsZero(), "Scheduled", "%s", localTime(b.ScheduledAt))
	s.add("Created", localTime(b.CreatedAt))
	s.addIf(!b.FinishedAt.IsZero(), "Finished", "%s", localTime(b.FinishedAt))
	s.addLinks("Follow-ups", b.FollowUps)
	return s.String()
}

func (s *session) batchesCommand() *cobra.Command {
	list := &cobra.Command{Use: "list", Short: "List batches with their counts, newest first", Example: "  quern batches list --name class-end", Args: cobra.NoArgs}
	name := list.Flags().String("name", "", "only the batches of this `name`, which for a tick is its schedule's")
	limit := list.Flags().Int("limit", 20, "how many to list")
	before := list.Flags().Int64("before", 0, "only those with ids below this `id`")
	adminCommand(s, list, batchList.String, func(ctx context.Context, a *admin.Admin, _ []string) (batchList, error) {
		batches, err := a.Batches(ctx, *name, *before, *limit)
		return batchList{batches}, asMisuse(err)
	})

	var yes *bool
	cancel := batchCommand(s, "cancel", "Cancel all of a batch's jobs that have not completed", counted.String,
		func(ctx context.Context, a *admin.Admin, id int64) (counted, error) {
			if !*yes {
				err := confirm(func() (string, error) {
					b, err := a.Batch(ctx, id)
					return fmt.Sprintf("%s of batch %d (%s) will be cancelled. Go on?", plural(b.Unfinished+b.Failed, "job"), id, b.Name), err
				})
				if err != nil {
					return counted{}, err
				}
			}
			return tally("cancelled", func(func(int64)) (int64, error) { return a.CancelBatch(ctx, id) })
		})
	yes = cancel.Flags().BoolP("yes", "y", false, "do not ask first")

	cmd := group("batches", "List, show, retry, cancel and seal batches")
	cmd.AddCommand(list, cancel,
		batchCommand(s, "show", "Show a batch's counts and follow-ups", batchText,
			func(ctx context.Context, a *admin.Admin, id int64) (admin.Batch, error) { return a.Batch(ctx, id) }),
		batchCommand(s, "retry", "Retry a batch's failed and buried jobs", counted.String,
			func(ctx context.Context, a *admin.Admin, id int64) (counted, error) {
				return tally("retried", func(func(int64)) (int64, error) { return a.RetryBatch(ctx, id) })
			}),
		batchCommand(s, "seal", "Let a batch that was enqueued with --open finish", batchText,
			func(ctx context.Context, a *admin.Admin, id int64) (admin.Batch, error) {
				if err := a.SealBatch(ctx, id); err != nil {
					return admin.Batch{}, err
				}
				return a.Batch(ctx, id)
			}))
	return cmd
}

func batchCommand[T any](s *session, verb, short string, plain func(T) string, run func(context.Context, *admin.Admin, int64) (T, error)) *cobra.Command {
	return adminCommand(s, &cobra.Command{
		Use: verb + " BATCH", Short: short, Long: short + ". BATCH is an id, or a name for the newest batch that has it.",
		Example: fmt.Sprintf("  quern batches %s 7\n  quern batches %[1]s class-end", verb), Args: cobra.ExactArgs(1),
	}, plain, func(ctx context.Context, a *admin.Admin, args []string) (result T, _ error) {
		id, err := a.FindBatch(ctx, args[0])
		if err != nil {
			return result, err
		}
		return run(ctx, a, id)
	})
}
