// Command quern enqueues, runs and inspects jobs. See "quern --help".
package main

import (
	"github.com/spf13/cobra"

	"github.com/quern-queue/quern/cli"
	"github.com/quern-queue/quern/worker"
)

func main() {
	metrics := new(workMetrics)
	cli.Main(cli.App{
		Commands:         []*cobra.Command{dashboardCommand(), beanstalkdCommand(), devCommand()},
		WorkerMiddleware: []worker.Middleware{metrics.middleware},
		Extend:           metrics.extend,
	})
}
