package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/migrations"
)

type schemaVersion struct {
	Version int `json:"version"`
}

func (s *session) migrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "migrate",
		Short:   "Create or upgrade Quern's tables",
		Long:    "Create or upgrade Quern's tables. It is safe to run again, and from many processes at once.",
		Example: "  quern migrate --dsn 'app:secret@tcp(127.0.0.1:3306)/shop'",
		Args:    cobra.NoArgs,
	}
	report := reports(cmd, func(v schemaVersion) string {
		return fmt.Sprintf("The schema is up to date (version %d).\n", v.Version)
	})
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		db, err := s.db()
		if err != nil {
			return err
		}
		if err := migrations.Up(cmd.Context(), db); err != nil {
			return err
		}
		return report(schemaVersion{store.SchemaVersion})
	}
	cmd.AddCommand(s.migrateStatusCommand(), &cobra.Command{
		Use:     "sql",
		Short:   "Print the statements for a DBA to apply; needs no database",
		Example: "  quern migrate sql | mysql shop",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := io.WriteString(cmd.OutOrStdout(), migrations.SQL())
			return err
		},
	})
	return cmd
}

type migrationList struct {
	Migrations []migrations.Migration `json:"migrations"`
}

func (s *session) migrateStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "List the migrations, and which the database has",
		Example: "  quern migrate status --json",
		Args:    cobra.NoArgs,
	}
	report := reports(cmd, func(list migrationList) string {
		t := newTable("VERSION", "NAME", "APPLIED")
		for _, m := range list.Migrations {
			t.add(m.Version, m.Name, yesNo(m.Applied))
		}
		return t.String()
	})
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		db, err := s.db()
		if err != nil {
			return err
		}
		all, err := migrations.Status(cmd.Context(), db)
		if err != nil {
			return err
		}
		return report(migrationList{all})
	}
	return cmd
}
