package usersql

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math/big"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/quern-queue/quern"
)

// Tasks runs a query and yields a copy of template for each row, with the row as a JSON object in its params.
// It streams, and takes no locks on the rows. The query runs in a transaction that is rolled back.
func Tasks(ctx context.Context, db *sql.DB, query Query, template quern.Task) iter.Seq2[quern.Task, error] {
	return func(yield func(quern.Task, error) bool) {
		err := eachRow(ctx, db, query, func(params quern.Raw) bool {
			task := template
			task.Params = params
			return yield(task, nil)
		})
		if err != nil {
			yield(quern.Task{}, fmt.Errorf("the query failed: %w", err))
		}
	}
}

func eachRow(ctx context.Context, db *sql.DB, query Query, yield func(quern.Raw) bool) error {
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer tx.Rollback()
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	rows, err := tx.QueryContext(ctx, query.SQL, query.Args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	row, err := newRowEncoder(rows)
	for err == nil && rows.Next() {
		var params quern.Raw
		if params, err = row.encode(rows); err == nil && !yield(params) {
			abandon() // or Close would read all the rows that are left
			return nil
		}
	}
	if err != nil {
		abandon()
		return err
	}
	return rows.Err()
}

type rowEncoder struct {
	columns []*sql.ColumnType
	values  []any
	targets []any
	out     bytes.Buffer
	json    *json.Encoder
}

func newRowEncoder(rows *sql.Rows) (*rowEncoder, error) {
	columns, err := rows.ColumnTypes()
	if err != nil {
		return nil, err
	}
	if len(columns) == 0 {
		return nil, errors.New("it is not a SELECT")
	}
	e := &rowEncoder{columns: columns, values: make([]any, len(columns))}
	seen := map[string]bool{}
	for i, column := range columns {
		if seen[column.Name()] {
			return nil, fmt.Errorf("it has two columns named %s: rename one with AS", column.Name())
		}
		seen[column.Name()] = true
		e.targets = append(e.targets, &e.values[i])
	}
	e.json = json.NewEncoder(&e.out)
	e.json.SetEscapeHTML(false)
	return e, nil
}

func (e *rowEncoder) encode(rows *sql.Rows) (quern.Raw, error) {
	if err := rows.Scan(e.targets...); err != nil {
		return nil, err
	}
	e.out.Reset()
	e.out.WriteByte('{')
	for i, column := range e.columns {
		value, err := jsonValue(e.values[i], column)
		if err = errors.Join(err, e.write(column.Name(), ':'), e.write(value, ',')); err != nil {
			return nil, fmt.Errorf("column %s: %w", column.Name(), err)
		}
	}
	params := bytes.Clone(e.out.Bytes())
	params[len(params)-1] = '}'
	return params, nil
}

// write puts after in the place of the line break with which the encoder ends each value.
func (e *rowEncoder) write(value any, after byte) error {
	err := e.json.Encode(value)
	if err == nil {
		e.out.Bytes()[e.out.Len()-1] = after
	}
	return err
}

var zeroFill = regexp.MustCompile(`^0+([0-9])`)

// jsonValue gives the same value whatever options the driver has, and loses no digit.
func jsonValue(value any, column *sql.ColumnType) (any, error) {
	kind := column.DatabaseTypeName()
	switch value := value.(type) {
	case time.Time:
		layout := time.DateTime
		if _, digits, _ := column.DecimalSize(); kind == "DATE" {
			layout = time.DateOnly
		} else if digits > 0 {
			layout += "." + strings.Repeat("0", int(min(digits, 6)))
		}
		return value.Format(layout), nil
	case []byte:
		switch {
		case kind == "DECIMAL" || strings.HasSuffix(kind, "INT"):
			return json.Number(zeroFill.ReplaceAll(value, []byte("$1"))), nil
		case kind == "BIT":
			return new(big.Int).SetBytes(value), nil
		case !utf8.Valid(value):
			return nil, errors.New("its value is not UTF-8 text: select HEX(...) of it")
		case kind == "JSON":
			return json.RawMessage(value), nil
		}
		return string(value), nil
	}
	return value, nil
}
