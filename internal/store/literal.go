package store

import (
	"database/sql"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/quern-queue/quern"
)

// fragment is SQL. A string is never SQL: bind turns it into a literal.
type fragment string

const null fragment = "NULL"

// bind replaces each ? of statement with a value written as a literal.
//
// The driver's placeholders would cost two more round trips, and on an application's connection they would pass text
// through whatever character set that connection has.
func bind(statement fragment, values ...any) fragment {
	var out []byte
	rest := string(statement)
	for _, value := range values {
		before, after, found := strings.Cut(rest, "?")
		if !found {
			panic("store: more values than placeholders in " + string(statement))
		}
		out, rest = appendLiteral(append(out, before...), value), after
	}
	return fragment(append(out, rest...))
}

func appendLiteral(out []byte, value any) []byte {
	switch value := value.(type) {
	case fragment:
		return append(out, value...)
	case string:
		return appendText(out, []byte(value))
	case quern.Status:
		return appendText(out, []byte(value))
	case bool:
		return strconv.AppendBool(out, value)
	case int:
		return strconv.AppendInt(out, int64(value), 10)
	case int64:
		return strconv.AppendInt(out, value, 10)
	case uint32:
		return strconv.AppendInt(out, int64(value), 10)
	case WorkerID:
		return strconv.AppendInt(out, int64(value), 10)
	case time.Duration:
		return append(strconv.AppendInt(append(out, "INTERVAL "...), value.Microseconds(), 10), " MICROSECOND"...)
	case time.Time:
		return value.UTC().AppendFormat(out, "TIMESTAMP'2006-01-02 15:04:05.000000'")
	}
	panic(fmt.Sprintf("store: no literal for %T", value))
}

// appendText writes UTF-8 so that it arrives intact under every character set and SQL mode.
// Printable ASCII with nothing to escape needs only quotes; all else goes in hex.
func appendText(out, text []byte) []byte {
	plain := len(text) > 0 // MariaDB has a mode in which '' is NULL
	for _, c := range text {
		if c < ' ' || c > '~' || c == '\'' || c == '\\' {
			plain = false
			break
		}
	}
	if plain {
		return append(append(append(out, "_utf8mb4'"...), text...), '\'')
	}
	return append(hex.AppendEncode(append(out, "_utf8mb4 X'"...), text), '\'')
}

// list writes values with commas between them. An empty list is NULL, which no value is IN.
func list[T any](values []T) fragment {
	if len(values) == 0 {
		return null
	}
	var out []byte
	for _, value := range values {
		out = append(appendLiteral(out, value), ',')
	}
	return fragment(out[:len(out)-1])
}

// join writes one fragment for each item, with separator between them.
func join[T any](items []T, separator string, write func(T) fragment) fragment {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = string(write(item))
	}
	return fragment(strings.Join(parts, separator))
}

// union joins bracketed SELECTs.
func union(selects []fragment) fragment {
	return join(selects, " UNION ALL ", func(part fragment) fragment { return part })
}

// text selects a column as its bytes, whatever the connection's character set, and NULL as none.
func text(column fragment) fragment { return bind("IFNULL(CAST(? AS BINARY), X'')", column) }

// orNull is value, or NULL in place of the zero value.
func orNull[T comparable](value T) fragment {
	var zero T
	if value == zero {
		return null
	}
	return bind("?", value)
}

// seconds rounds up.
func seconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

// microsNow is the server's clock in the unit of sort_key.
const microsNow fragment = `TIMESTAMPDIFF(MICROSECOND, TIMESTAMP'1970-01-01 00:00:00', UTC_TIMESTAMP(6))`

// microsOf is a DATETIME in that unit.
func microsOf(column fragment) fragment {
	return bind("TIMESTAMPDIFF(MICROSECOND, TIMESTAMP'1970-01-01 00:00:00', ?)", column)
}

// instant scans what microsOf selects. NULL is the zero time.
type instant time.Time

func (i *instant) Scan(value any) error {
	var n sql.NullInt64
	err := n.Scan(value)
	if *i = (instant{}); n.Valid {
		*i = instant(time.UnixMicro(n.Int64).UTC())
	}
	return err
}
