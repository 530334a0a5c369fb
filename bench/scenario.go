package main

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// figures are what one run measured, one for each unit of its scenario.
type figures []float64

// scenario is one sort of work, and those who do it.
type scenario struct {
	name       string
	contenders []contender
	units      []string // the default is one, "a second"
	rounds     int      // 0 for what the flag says
}

// contender measures one run, on a fresh database.
type contender struct {
	name    string
	against []string // the contenders that its figures are to be divided by
	measure func(context.Context) (figures, error)
}

func (sc scenario) in(units ...string) scenario {
	sc.units = units
	return sc
}

// once is for a scenario whose figures do not depend on the machine's speed.
func (sc scenario) once() scenario {
	sc.rounds = 1
	return sc
}

// run lets the contenders take turns, so that a slow minute of the machine falls on all of them.
func (sc scenario) run(ctx context.Context, wanted *regexp.Regexp) error {
	sc.contenders = slices.DeleteFunc(sc.contenders, func(c contender) bool { return !wanted.MatchString(sc.name + "/" + c.name) })
	if len(sc.contenders) == 0 {
		return nil
	}
	if sc.units == nil {
		sc.units = []string{"a second"}
	}
	start, runs := time.Now(), map[string][]figures{}
	for range cmp.Or(sc.rounds, *rounds) {
		for _, c := range sc.contenders {
			runtime.GC()
			measured, err := c.measure(ctx)
			if err != nil {
				return fmt.Errorf("%s/%s: %w", sc.name, c.name, err)
			}
			runs[c.name] = append(runs[c.name], measured)
		}
	}
	fmt.Printf("\n%s (took %s)\n", sc.name, time.Since(start).Round(time.Second))
	for i, unit := range sc.units {
		all := func(name string) (values []float64) {
			for _, run := range runs[name] {
				values = append(values, run[i])
			}
			return values
		}
		for _, c := range sc.contenders {
			own := all(c.name)
			format := "%.0f"
			if median(own) < 100 {
				format = "%.1f"
			}
			fmt.Printf("  %-36s %7s %-14s %-24s", c.name, fmt.Sprintf(format, median(own)), unit, fmt.Sprintf(format, own))
			for _, peer := range c.against {
				if runs[peer] != nil {
					fmt.Printf("  %.2fx %s", median(own)/median(all(peer)), peer)
				}
			}
			fmt.Println()
		}
	}
	return nil
}

func median(values []float64) float64 { return percentile(values, 50) }

func percentile(values []float64, p int) float64 {
	return slices.Sorted(slices.Values(values))[(len(values)*p+99)/100-1]
}

// timed returns the rate at which work got through n jobs.
func timed(n int, work func() error) (figures, error) {
	start := time.Now()
	err := work()
	return figures{float64(n) / time.Since(start).Seconds()}, err
}

// spread calls do with each number below n, from so many goroutines, and returns the calls a second.
func spread(n, goroutines int, do func(i int) error) (figures, error) {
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

// outcome is the number that the query count must select after a run.
type outcome struct {
	want  int
	count string
}

func (o outcome) check(scan func(...any) error) error {
	var got int
	err := scan(&got)
	if err == nil && got != o.want {
		return fmt.Errorf("the database has %d rows where %d were expected", got, o.want)
	}
	return err
}
