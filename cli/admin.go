package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/quern-queue/quern/admin"
)

// adminCommand makes cmd print what run returns, as plain writes it or as JSON.
func adminCommand[T any](s *session, cmd *cobra.Command, plain func(T) string, run func(ctx context.Context, a *admin.Admin, args []string) (T, error)) *cobra.Command {
	report := reports(cmd, plain)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		db, err := s.db()
		if err != nil {
			return err
		}
		result, err := run(cmd.Context(), admin.New(db), args)
		if err != nil {
			return err
		}
		return report(result)
	}
	return cmd
}

// parseIDs reads arguments that are ids, or lists of them with commas.
func parseIDs(args []string) (ids []int64, _ error) {
	for _, arg := range args {
		for text := range strings.SplitSeq(arg, ",") {
			id, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
			if err != nil {
				return nil, misusef("%.40q is not a job's id", text)
			}
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// confirm asks before something that cannot be undone. describe is called only if there is someone to ask.
func confirm(describe func() (question string, _ error)) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return misusef("this cannot be undone, and there is no terminal to ask on: pass --yes")
	}
	question, err := describe()
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "%s [y/N] ", printable(question))
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}

// counted is the number of jobs that a command has changed.
type counted struct {
	Count  int64 `json:"count"`
	DryRun bool  `json:"dry_run,omitempty"`
	past   string
}

func (c counted) String() string {
	if c.DryRun {
		return fmt.Sprintf("%s would be %s.\n", plural(c.Count, "job"), c.past)
	}
	return fmt.Sprintf("%s %s.\n", plural(c.Count, "job"), c.past)
}

// tally runs work that changes many jobs, and shows its progress. If it breaks off, the error says how far it came.
func tally(past string, work func(progress func(int64)) (int64, error)) (counted, error) {
	progress := newProgress("%d jobs so far")
	count, err := work(progress.show)
	if progress.end(); err != nil && count > 0 {
		err = fmt.Errorf("%w (%s %s)", err, plural(count, "job"), past)
	}
	return counted{Count: count, past: past}, err
}

// asMisuse is for commands in which admin can refuse only what the flags said.
func asMisuse(err error) error {
	if errors.Is(err, admin.ErrRefused) {
		return misuse{err}
	}
	return err
}
