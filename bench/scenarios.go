package main

import (
	"context"
	"fmt"
	"slices"
)

const (
	backlog = 200_000
	river   = "River on PostgreSQL"
)

type (
	onMySQL    func(context.Context, *mysqlServer) (figures, error)
	onPostgres func(context.Context, *postgresServer) (figures, error)
)

func scenarios(s *servers) []scenario {
	drain := func(name string, load workload, slots int) scenario {
		return s.versusRiver(fmt.Sprintf("drain %d %s with %d slots", load.jobs, name, slots), riverDrain(load, slots), quernDrain(load, slots))
	}
	bulk := func(name string, load workload) scenario {
		return s.versusRiver(fmt.Sprintf("enqueue %d %s in bulk", load.jobs, name), riverBulk(load), quernBulk(load))
	}
	singles := func(name string, jobs, goroutines int, unique bool) scenario {
		return s.versusRiver(name, riverSingles(jobs, goroutines, unique), quernSingles(jobs, goroutines, unique))
	}
	clearing := hourClearing(30_000)
	return []scenario{
		s.withTextbooks(drain("no-op jobs", noOps(backlog), 2000), noOps(backlog)),
		drain("no-op jobs", noOps(backlog), 100),
		drain("no-op jobs", noOps(50_000), 10),
		s.versusRiver("enqueue and work at once", riverSteady, quernSteady),
		bulk("small jobs", noOps(backlog)),
		singles("enqueue single jobs from 64 goroutines", 10_000, 64, false),
		loneEnqueueScenario(s),
		latencyScenario(s),
		idleScenario(s),
		crowdScenario(s),
		shapeScenario(s),
		memoryScenario(s),

		drain("jobs of 10 KB", sized(10_000, 10<<10), 100),
		drain("jobs of 1 MB", sized(100, 1<<20), 100),
		bulk("jobs of 10 KB", sized(10_000, 10<<10)),
		bulk("jobs of 1 MB", sized(100, 1<<20)),
		outcomeScenario(s),
		binlogScenario(s, "no-op jobs", noOps(100_000)),
		binlogScenario(s, "jobs of 10 KB", sized(10_000, 10<<10)),
		s.withTextbooks(scenario{
			name: "clear 30000 members with the sql handler and 100 slots", contenders: s.each("Quern", quernDrain(clearing, 100)),
		}, clearing),

		singles("enqueue unique jobs from 64 goroutines", 10_000, 64, true),
		singles("enqueue unique jobs from one goroutine", 1000, 1, true),
		flowScenario(s),
		longLineScenario(s),
		rateScenario(s),

		protocolScenario(s, 1, 600),
		protocolScenario(s, 16, 6000),
		protocolScenario(s, 128, 30_000),
	}
}

// each returns a contender for each server. A name in against that is not River's means the one on the same server.
func (s *servers) each(name string, measure onMySQL, against ...string) (all []contender) {
	for _, server := range s.mysql {
		c := contender{name + " on " + server.name, slices.Clone(against), func(ctx context.Context) (figures, error) { return measure(ctx, server) }}
		for _, peer := range against {
			c.against = append(c.against, peer+" on "+server.name)
		}
		all = append(all, c)
	}
	return all
}

func (s *servers) river(name string, measure onPostgres) contender {
	return contender{name: name, measure: func(ctx context.Context) (figures, error) { return measure(ctx, s.postgres) }}
}

func (s *servers) versusRiver(name string, peer onPostgres, own onMySQL) scenario {
	return scenario{name: name, contenders: append(s.each("Quern", own, river), s.river(river, peer))}
}

// withTextbooks adds them to a scenario that begins with Quern on each server.
func (s *servers) withTextbooks(sc scenario, load workload) scenario {
	for _, t := range textbooks {
		for i, c := range s.each(t.name, func(ctx context.Context, server *mysqlServer) (figures, error) { return t.measure(ctx, server, load) }) {
			sc.contenders[i].against = append(sc.contenders[i].against, c.name)
			sc.contenders = append(sc.contenders, c)
		}
	}
	return sc
}

// variant is a way to run Quern, whose figures are divided by those of another on the same server.
type variant struct {
	name, against string
	measure       onMySQL
}

func (s *servers) variants(name string, all ...variant) scenario {
	sc := scenario{name: name}
	for i := range s.mysql {
		for _, v := range all {
			sc.contenders = append(sc.contenders, s.each(v.name, v.measure, v.against)[i])
		}
	}
	return sc
}
