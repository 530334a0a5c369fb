// Command quern enqueues, runs and inspects jobs. See "quern --help".
package main

import (
	"github.com/spf13/cobra"

	"github.com/quern-queue/quern/cli"
)

func main() { cli.Main(cli.App{Commands: []*cobra.Command{devCommand()}}) }
