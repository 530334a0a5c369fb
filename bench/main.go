// Command bench measures Quern beside its peers, on servers that it starts itself. Run it with "make bench".
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/pprof"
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
	role       = flag.String("worker", "", "be one of the benchmark's own worker processes, as this JSON describes")
	profile    = flag.String("cpuprofile", "", "write a CPU profile of this process to the file")
)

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
	if *role != "" {
		return beWorker(ctx, *role)
	}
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
	fmt.Printf("%d cores, %s; the median of the runs in brackets counts\n", runtime.NumCPU(), runtime.Version())
	for _, sc := range scenarios(s) {
		if err := errors.Join(sc.run(ctx, wanted), s.dropKept(ctx)); err != nil {
			return err
		}
	}
	return nil
}
