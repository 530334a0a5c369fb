package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/quern-queue/quern/internal/timetext"
)

const variableAnnotation = "quern-variable"

// settableByVariable lets QUERN_SOME_NAME stand in for --some-name. It is for settings, not for flags that say what
// one command is to do.
func settableByVariable(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flag := flags.Lookup(name)
		variable := "QUERN_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		flag.Annotations = map[string][]string{variableAnnotation: {variable}}
		flag.Usage += " [$" + variable + "]"
	}
}

func applyVariables(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		for _, variable := range flag.Annotations[variableAnnotation] {
			if text := os.Getenv(variable); text != "" && !flag.Changed && err == nil {
				if err = flags.Set(flag.Name, text); err != nil {
					err = fmt.Errorf("%s: %w", variable, err)
				}
			}
		}
	})
	return err
}

// duration is a flag that also takes days and plain seconds.
type duration time.Duration

func durationFlag(flags *pflag.FlagSet, target *time.Duration, name, usage string) {
	flags.Var((*duration)(target), name, usage)
}

func (d *duration) Type() string { return "duration" }

func (d *duration) String() string {
	if *d == 0 {
		return "0" // pflag shows no default for this
	}
	return time.Duration(*d).String()
}

func (d *duration) Set(text string) error {
	parsed, err := timetext.ParseDuration(text)
	*d = duration(parsed)
	return err
}

// once is a flag that refuses a second value, where keeping the last would drop one without a word.
type once struct {
	pflag.Value
	given bool
}

func onlyOnce(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flag := flags.Lookup(name)
		flag.Value = &once{Value: flag.Value}
	}
}

func (o *once) Set(text string) error {
	if o.given {
		return errors.New("it takes one value: run the command once for each")
	}
	o.given = true
	return o.Value.Set(text)
}
