package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/deputy/deputy/runtime"
)

const maxRows = 200

// table is what a query gives and a chart takes. Its cells have whatever types the query chose.
type table struct {
	Columns []string `json:"columns"`
	Rows    [][]any  `json:"rows"`
}

// A connection that is read-only can still ATTACH or VACUUM INTO another file.
var oneSelect = regexp.MustCompile(`(?i)^\s*(select|with)\b[^;]*;?\s*$`)

func queryTool(db *sql.DB) runtime.Tool {
	type query struct {
		SQL string `json:"sql" jsonschema:"One SQLite SELECT statement."`
	}
	tool := runtime.NewTool("query", "Query the database. The result is a table.", func(ctx context.Context, in query) (result table, _ error) {
		if !oneSelect.MatchString(in.SQL) {
			return result, errors.New("give one SELECT statement, with no semicolon in it")
		}
		rows, err := db.QueryContext(ctx, in.SQL)
		if err != nil {
			return result, err
		}
		defer rows.Close()
		result.Columns, err = rows.Columns()
		for err == nil && rows.Next() {
			if len(result.Rows) == maxRows {
				return result, fmt.Errorf("there are more than %d rows: aggregate, or add a LIMIT", maxRows)
			}
			row, targets := make([]any, len(result.Columns)), make([]any, len(result.Columns))
			for i := range row {
				targets[i] = &row[i]
			}
			err, result.Rows = rows.Scan(targets...), append(result.Rows, row)
		}
		return result, errors.Join(err, rows.Err())
	})
	tool.ReadOnly = true
	return tool
}

func chartTool() runtime.Tool {
	type chart struct {
		Table table `json:"table" jsonschema:"The result of a query with labels first and numbers last, as in ${s1}."`
	}
	tool := runtime.NewTool("chart", "Draw a bar chart as text.", func(_ context.Context, in chart) (string, error) {
		values, highest := make([]float64, len(in.Table.Rows)), 1e-9
		for i, row := range in.Table.Rows {
			numeric := len(row) >= 2
			if numeric {
				values[i], numeric = row[len(row)-1].(float64)
			}
			if !numeric || values[i] < 0 {
				return "", fmt.Errorf("row %d needs a label first, and last a number that is not negative", i+1)
			}
			highest = max(highest, values[i])
		}
		var text strings.Builder
		for i, value := range values {
			fmt.Fprintf(&text, "%-12v %s %.0f\n", in.Table.Rows[i][0], strings.Repeat("█", int(30*value/highest)), value)
		}
		return text.String(), nil
	})
	tool.ReadOnly = true
	return tool
}
