package main

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
)

const (
	backlog = 200_000
	river   = "River on PostgreSQL"
)

func scenarios(s *servers) []scenario {
	onMySQL := func(name string, measure func(context.Context, *mysqlServer) (float64, error)) (all []contender) {
		for _, server := range s.mysql {
			c := contender{name: name + " on " + server.name, measure: func(ctx context.Context) (float64, error) { return measure(ctx, server) }}
			if name == "Quern" {
				c.against = []string{river}
				for _, t := range textbooks {
					c.against = append(c.against, t.name+" on "+server.name)
				}
			}
			all = append(all, c)
		}
		return all
	}
	versusRiver := func(peer func(context.Context, *postgresServer) (float64, error), own func(context.Context, *mysqlServer) (float64, error)) []contender {
		return append(onMySQL("Quern", own), contender{name: river, measure: func(ctx context.Context) (float64, error) { return peer(ctx, s.postgres) }})
	}
	withTextbooks := func(sc scenario, load workload) scenario {
		for _, t := range textbooks {
			sc.contenders = append(sc.contenders, onMySQL(t.name, func(ctx context.Context, server *mysqlServer) (float64, error) {
				return t.measure(ctx, server, load)
			})...)
		}
		return sc
	}
	drain := func(jobs, slots int) scenario {
		return scenario{fmt.Sprintf("drain %d no-op jobs with %d slots", jobs, slots), versusRiver(riverDrain(jobs, slots), quernDrain(noOps(jobs), slots))}
	}
	clearing := hourClearing(100_000)
	return []scenario{
		withTextbooks(drain(backlog, 2000), noOps(backlog)),
		drain(50_000, 100),
		drain(20_000, 10),
		withTextbooks(scenario{"clear 100000 members with the sql handler and 100 slots", onMySQL("Quern", quernDrain(clearing, 100))}, clearing),
		{fmt.Sprintf("enqueue %d jobs in bulk", backlog), versusRiver(riverBulk, quernBulk)},
		{"enqueue single jobs from 64 goroutines", versusRiver(riverSingles(10_000, 64, false), quernSingles(10_000, 64, false))},
		{"enqueue single jobs from one goroutine", versusRiver(riverSingles(2000, 1, false), quernSingles(2000, 1, false))},
		{"enqueue unique jobs from 64 goroutines", versusRiver(riverSingles(10_000, 64, true), quernSingles(10_000, 64, true))},
		{"enqueue unique jobs from one goroutine", versusRiver(riverSingles(2000, 1, true), quernSingles(2000, 1, true))},
		flowScenario(s),
		longLineScenario(s),
		rateScenario(s),
		protocolScenario(s, 1, 1500),
		protocolScenario(s, 16, 10_000),
		protocolScenario(s, 128, 30_000),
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
