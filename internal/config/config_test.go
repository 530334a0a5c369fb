package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/config"
	"github.com/quern-queue/quern/internal/dsn"
	"github.com/quern-queue/quern/scheduler"
)

func load(t *testing.T, content string) (*config.File, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return config.Load(path)
}

func plainKind(name string) quern.Kind[quern.Raw] { return quern.Define[quern.Raw](name) }

const sample = `database:
  dsn: app:${PASSWORD}@tcp(db)/shop
worker:
  concurrency: ${SLOTS:-4}
handlers:
  Mail: &mail
    exec: [sh, -c, 'echo $HOME $${HOME}']
    backoff: [10, 1m]
    timeout: 1d
  bulk:
    <<: *mail
    timeout: 5
schedules:
  nightly:
    cron: "0 3 * * *"
    timezone: Asia/Shanghai
    kind: Mail
    missed: all
    priority: 0
    params: {z: 9007199254740993, a: [1.10, null, True, "007", 2027-01-02], note: "<${PASSWORD}>"}
`

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	t.Setenv("PASSWORD", `p$ss #w@rd: "${X}"`)
	for name, content := range map[string]string{
		"clean":       sample,
		"BOM, CRLF":   "\uFEFF" + strings.ReplaceAll(sample, "\n", "\r\n"),
		"blank lines": "\n---\n" + strings.ReplaceAll(sample, "\n", "\n\n") + "---\n",
		"letter case": strings.NewReplacer("worker:", "Worker:", "dsn:", "DSN:", "missed: all", "Missed: ALL").Replace(sample),
	} {
		file, err := load(t, content)
		require.NoError(t, err, name)
		dsn, err := file.DSN()
		require.NoError(t, err)
		require.Equal(t, `app:p$ss #w@rd: "${X}"@tcp(db)/shop`, dsn)
		require.Equal(t, 4, file.Worker.Concurrency)

		require.Len(t, file.Handlers, 2)
		mail, bulk := file.Handlers[0], file.Handlers[1]
		require.Equal(t, "Mail", mail.Kind.Name())
		require.Equal(t, []string{"sh", "-c", "echo $HOME ${HOME}"}, bulk.Exec.Args)
		require.Equal(t, filepath.Dir(file.Path), bulk.Exec.Dir)
		require.Equal(t, []time.Duration{10 * time.Second, time.Minute}, bulk.Backoff)
		require.Equal(t, 24*time.Hour, mail.Kind.New(nil).Timeout)
		require.Equal(t, 5*time.Second, bulk.Kind.New(nil).Timeout)

		nightly := file.Schedules[0].With(plainKind)
		require.Equal(t, scheduler.MissedAll, nightly.Missed)
		require.Zero(t, nightly.Task.Priority)
		require.Equal(t, `{"z":9007199254740993,"a":[1.10,null,true,"007","2027-01-02"],"note":"<p$ss #w@rd: \"${X}\">"}`, string(nightly.Task.Params))
	}
}

func TestAnEmptyFileIsAnEmptyConfig(t *testing.T) {
	for _, content := range []string{"", "# nothing\n", "---\n", "handlers:\nschedules:\n"} {
		file, err := load(t, content)
		require.NoError(t, err)
		require.Empty(t, file.Handlers)
	}
}

func TestAMistakeIsNamedWithItsLine(t *testing.T) {
	const schedule = "schedules:\n  s:\n    kind: k\n    cron: '@hourly'\n"
	laughs := schedule + "    params:\n      a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 20; i++ {
		laughs += fmt.Sprintf("      a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for content, want := range map[string]string{
		"worker:\n  concurency: 3":                           `line 2: worker: unknown key "concurency": the keys here are concurrency,`,
		"worker:\n  concurrency: many":                       `line 2: worker.concurrency: "many" is not a whole number`,
		"worker:\n  concurrency: [1]":                        "line 2: worker.concurrency: expected one value",
		"worker: 3":                                          "line 1: worker: expected lines of",
		"worker:\n  lease: 1\n  Lease: 2":                    `line 3: worker: "lease" stands twice`,
		"handlers:\n  a:\n    http: ${NOT_SET_ANYWHERE}":     "line 3: handlers.a.http: the variable NOT_SET_ANYWHERE is not set",
		"handlers:\n  a:\n    queue: q":                      "line 2: handlers.a: a handler needs exactly one of",
		"handlers:\n  a:\n    exec: php a.php":               "line 3: handlers.a.exec: no shell reads this",
		"handlers:\n  a:\n    exec: cat\n    secret: s":      "belong to an http handler",
		"handlers:\n  a: {exec: cat}\n  a: {exec: cat}":      `line 3: handlers: "a" stands twice`,
		"schedules:\n  s:\n    cron: */5 * * * *":            "line 3: put the cron expression in quotes",
		"schedules:\n  s:\n    cron: 0 3 * * *\n    kind: k": "line 2: schedules.s: cron expression \"0 3 * * *\": it names an hour or a day",
		schedule + "    missed: twice":                       `line 5: schedules.s.missed: "twice" is not one of all, once, skip`,
		schedule + "    for_each: SELECT :now":               "the SQL uses :now, which has no value",
		schedule + "    for_each: DELETE FROM t":             "must be a SELECT",
		schedule + "    params: {zip: 01234}":                "line 5: schedules.s.params.zip: 01234 could be text or a number",
		schedule + "    params: &self [*self]":               "nested too deeply",
		laughs:                                               "aliases expand too far",
		"handlers:\n  a:\n    sql: >\n      DELETE FROM t\n      -- one\n      WHERE id = :id": "line 3: handlers.a.sql: YAML joins these lines",
		"handlers:\n  a:\n    exec: [php, ${HOME}/a.php]":                                      "line 3: inside [...] or {...}, put a value with ${...} in quotes",
		"worker:\n\tlease: 5":                  "line 2: indent with spaces",
		"worker:\n---\nhandlers:":              "more than one YAML document",
		"worker:\n  concurrency: 1\n lease: 2": "line ",
		"# " + strings.Repeat("x", 5<<20):      "over the limit of 4 MiB",
	} {
		_, err := load(t, content)
		require.ErrorContains(t, err, want, "%.100s", content)
	}
}

func TestAPasswordFromAVariableSurvivesAURL(t *testing.T) {
	t.Setenv("PASSWORD", "a#b@c/d:e$f%20 g?")
	file, err := load(t, "database:\n  dsn: mysql://app:${PASSWORD}@${DB_ADDRESS:-db:3307}/shop")
	require.NoError(t, err)
	text, err := file.DSN()
	require.NoError(t, err)
	parsed, err := dsn.Parse(text)
	require.NoError(t, err)
	require.Equal(t, "app:a#b@c/d:e$f%20 g?@tcp(db:3307)/shop", parsed.FormatDSN())
}
