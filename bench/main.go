// Command bench measures Quern beside its peers, on servers that it starts itself. Run it with "make bench".
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"syscall"
	"time"
)

var (
	mysqld     = flag.String("mysqld", "", "path of MySQL's server")
	mariadbd   = flag.String("mariadbd", "", "path of MariaDB's server")
	postgres   = flag.String("postgres", "", "path of PostgreSQL's server")
	beanstalkd = flag.String("beanstalkd", "", "path of beanstalkd")
	large      = flag.Bool("large", false, "in place of the scenarios, operate a table of six million rows")
	rounds     = flag.Int("rounds", 3, "runs of each contender; the median counts")
	only       = flag.String("only", "", "measure only the contenders whose \"scenario/name\" matches this regular expression")
	profile    = flag.String("cpuprofile", "", "write a CPU profile of this process to the file")
)

// scenario is one sort of work, and those who do it.
type scenario struct {
	name       string
	contenders []contender
}

// contender measures one run, on a fresh database, in jobs a second.
type contender struct {
	name    string
	against []string // the contenders that its rate is to be divided by
	measure func(context.Context) (float64, error)
}

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal("bench: ", err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Hour)
	defer cancel()
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	s, err := startServers(ctx)
	defer s.close()
	if err != nil {
		return err
	}
	if *large {
		return operateLargeTables(ctx, s, wanted)
	}
	fmt.Printf("%d cores, %s; median of %d, in jobs a second\n", runtime.NumCPU(), runtime.Version(), *rounds)
	for _, sc := range scenarios(s) {
		sc.contenders = slices.DeleteFunc(sc.contenders, func(c contender) bool { return !wanted.MatchString(sc.name + "/" + c.name) })
		if err := sc.run(ctx); err != nil {
			return err
		}
	}
	return nil
}

// run lets the contenders take turns, so that a slow minute of the machine falls on all of them.
func (sc scenario) run(ctx context.Context) error {
	if len(sc.contenders) == 0 {
		return nil
	}
	rates := map[string][]float64{}
	for range *rounds {
		for _, c := range sc.contenders {
			runtime.GC()
			rate, err := c.measure(ctx)
			if err != nil {
				return fmt.Errorf("%s/%s: %w", sc.name, c.name, err)
			}
			rates[c.name] = append(rates[c.name], rate)
		}
	}
	median := func(name string) float64 { return slices.Sorted(slices.Values(rates[name]))[*rounds/2] }
	fmt.Printf("\n%s\n", sc.name)
	for _, c := range sc.contenders {
		fmt.Printf("  %-30s %8.0f  %-26s", c.name, median(c.name), fmt.Sprintf("%.0f", rates[c.name]))
		for _, peer := range c.against {
			if rates[peer] != nil {
				fmt.Printf("  %.2fx %s", median(c.name)/median(peer), peer)
			}
		}
		fmt.Println()
	}
	return nil
}

// timed returns the rate at which work got through n jobs.
func timed(n int, work func() error) (float64, error) {
	start := time.Now()
	err := work()
	return float64(n) / time.Since(start).Seconds(), err
}
