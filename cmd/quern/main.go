// Command quern enqueues, runs and inspects jobs. See "quern --help".
package main

import "github.com/quern-queue/quern/cli"

func main() { cli.Main(cli.App{}) }
