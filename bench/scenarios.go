package main

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
)

// params are what every contender's jobs carry: about 90 bytes of JSON.
type params struct {
	N    int    `json:"n"`
	Text string `json:"text"`
}

func newParams(n int) params { return params{n, strings.Repeat("x", 68)} }

const (
	backlog = 200_000
	river   = "River on PostgreSQL"
)

func scenarios(s *servers) []scenario {
	// versusRiver sets River against Quern on each server.
	versusRiver := func(peer func(context.Context, *postgresServer) (float64, error), own func(context.Context, *mysqlServer) (float64, error)) []contender {
		all := []contender{{name: river, measure: func(ctx context.Context) (float64, error) { return peer(ctx, s.postgres) }}}
		for _, server := range s.mysql {
			all = append(all, contender{"Quern on " + server.name, []string{river, "textbook on " + server.name},
				func(ctx context.Context) (float64, error) { return own(ctx, server) }})
		}
		return all
	}
	textbook := func(measure func(context.Context, *mysqlServer) (float64, error)) (all []contender) {
		for _, server := range s.mysql {
			all = append(all, contender{name: "textbook on " + server.name,
				measure: func(ctx context.Context) (float64, error) { return measure(ctx, server) }})
		}
		return all
	}
	drain := func(jobs, slots int) scenario {
		return scenario{fmt.Sprintf("drain %d no-op jobs with %d slots", jobs, slots), versusRiver(riverDrain(jobs, slots), quernDrain(jobs, slots))}
	}

	headline := drain(backlog, 2000)
	headline.contenders = append(headline.contenders, textbook(textbookDrain)...)
	return []scenario{
		headline,
		drain(100_000, 100),
		drain(30_000, 10),
		{fmt.Sprintf("enqueue %d jobs in bulk", backlog), versusRiver(riverBulk, quernBulk)},
		{"enqueue single jobs from 64 goroutines", versusRiver(riverSingles(20_000, 64), quernSingles(20_000, 64))},
		{"enqueue single jobs from one goroutine", versusRiver(riverSingles(3000, 1), quernSingles(3000, 1))},
	}
}

// spread calls do with each number below n, from so many goroutines, and returns the calls a second.
func spread(n, goroutines int, do func(i int) error) (float64, error) {
	return timed(n, func() error {
		var group errgroup.Group
		for first := range goroutines {
			group.Go(func() error {
				for i := first; i < n; i += goroutines {
					if err := do(i); err != nil {
						return err
					}
				}
				return nil
			})
		}
		return group.Wait()
	})
}

// counted checks the number of rows that a run has left in the database.
func counted(got, want int, err error) error {
	if err == nil && got != want {
		return fmt.Errorf("the database has %d rows where %d were expected", got, want)
	}
	return err
}
