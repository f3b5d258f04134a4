package main

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// kernelLength is the nanoseconds of each kernel in the scripts.
const kernelLength = 7000

// These scripts fill a database with a training job. They read the numbers of its kernels from the view n.
var (
	//go:embed nsys.sql
	nsysScript string
	//go:embed rocpd.sql
	rocpdScript string
)

const numbersView = `PRAGMA journal_mode = OFF;
CREATE TEMP VIEW n AS WITH RECURSIVE counter(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM counter WHERE i < KERNELS)
SELECT i, i * 10000 AS time FROM counter;`

// compareDatabases measures otelgpu on a database of each schema, and checks what it made of them.
func compareDatabases(kernels int64, otelgpu, python string) error {
	folder, err := os.MkdirTemp("", "importbench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	formats := []struct{ name, script string }{{"nsys", nsysScript}, {"rocpd", rocpdScript}}
	for _, format := range formats {
		path := filepath.Join(folder, format.name)
		script := strings.Replace(numbersView, "KERNELS", strconv.FormatInt(kernels, 10), 1) + format.script
		if err := measureDatabase(path, script, otelgpu, python); err != nil {
			return err
		}
	}
	// Linux starts a child's peak at its parent's, so the outputs are read last.
	fmt.Println()
	for _, format := range formats {
		spans, err := check(filepath.Join(folder, format.name+".jsonl"), totals{kernels, kernels * kernelLength})
		if err != nil {
			return fmt.Errorf("%s: %w", format.name, err)
		}
		fmt.Printf("%s: %d spans, which add up to its %d kernels.\n", format.name, spans, kernels)
	}
	return nil
}

// measureDatabase has Python write the database, so that this tool need not compile SQLite.
func measureDatabase(path, script, otelgpu, python string) error {
	const create = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])"
	if out, err := exec.Command(python, "-c", create, path, script).CombinedOutput(); err != nil {
		return fmt.Errorf("writing %s: %w\n%s", path, err, out)
	}
	defer os.Remove(path)
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	fmt.Printf("\nA made-up %s database of %d MB.\n", filepath.Base(path), info.Size()/1e6)
	if err := measure("otelgpu replay", otelgpu, "replay", path, "--output", path+".jsonl"); err != nil {
		return err
	}
	return measure("otelgpu replay --report", otelgpu, "replay", path, "--report")
}
