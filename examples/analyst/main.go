// Analyst answers a question about a SQLite file, step by step. With no -db it makes a file of made-up sales.
package main

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"io"
	"log"
	"net/url"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/runtime"
)

func main() {
	name := flag.String("model", "ollama/qwen3", "provider/model")
	path := flag.String("db", "", "a SQLite file, which is only read")
	question := flag.String("ask", "Analyze our Q4 2026 sales: top products, regional trends, and growth on Q4 2025.", "the question")
	flag.Parse()
	model, err := models.Open(*name)
	if err == nil {
		err = analyze(context.Background(), model, *path, *question, os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func analyze(ctx context.Context, model runtime.Model, path, question string, out io.Writer) error {
	if path == "" {
		dir, err := os.MkdirTemp("", "analyst")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		path = filepath.Join(dir, "sales.db")
		if err := makeSales(path); err != nil {
			return err
		}
	}
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+"?mode=ro")
	if err != nil {
		return err
	}
	defer db.Close()
	var tables string
	if err := db.QueryRowContext(ctx, "SELECT group_concat(sql, char(10)) FROM sqlite_schema").Scan(&tables); err != nil {
		return fmt.Errorf("read the tables of %s: %w", path, err)
	}

	e, err := executor.New(executor.Config{
		Model: model, Instructions: "You analyze data step by step, and let SQL do the arithmetic.", MaxIterations: 20,
		Contexts: []contexts.Context{contexts.Static("tables", tables)}, Tools: []runtime.Tool{queryTool(db), chartTool()},
	})
	if err != nil {
		return err
	}
	defer e.Close()
	x, err := e.Run(ctx, executor.Request{Goal: question})
	for _, step := range x.Steps {
		fmt.Fprintf(out, "[%s] %s\n", step.Status, step.Description)
	}
	fmt.Fprintln(out, x.FinalAnswer)
	return err
}

func makeSales(path string) error {
	db, err := sql.Open("sqlite", path)
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.Exec(`CREATE TABLE sales (day TEXT /* YYYY-MM-DD */, product TEXT, region TEXT, dollars INTEGER);
		WITH RECURSIVE days(n) AS (VALUES (0) UNION ALL SELECT n + 1 FROM days WHERE n < 729),
			products(name, price) AS (VALUES ('Desk', 300), ('Chair', 120), ('Lamp', 40)),
			regions(name, trend) AS (VALUES ('North', 0), ('South', 1), ('West', 3))
		INSERT INTO sales SELECT date('2025-01-01', n || ' days'), products.name, regions.name, price * (1 + n % 5 + trend * n / 365)
		FROM days, products, regions`)
	return err
}
