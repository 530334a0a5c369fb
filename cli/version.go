package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/version"
)

type versions struct {
	Version string `json:"version"`
	Schema  int    `json:"schema"`
	Go      string `json:"go"`
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version of Quern and of the schema that it needs",
		Example: "  quern version",
		Args:    cobra.NoArgs,
	}
	report := reports(cmd, func(v versions) string {
		return fmt.Sprintf("quern %s (schema %d, %s)\n", v.Version, v.Schema, v.Go)
	})
	cmd.RunE = func(*cobra.Command, []string) error {
		return report(versions{version.String(), store.SchemaVersion, runtime.Version()})
	}
	return cmd
}
