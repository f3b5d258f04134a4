//go:build !nosqlite

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/publicdata"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/receiver"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/sqlitetest"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	twoGPUExport = "nv_2gpu_nsys2026.sqlite.gz"
	oldExport    = "nv_a100_nsys2022.sqlite.gz"
)

// madeUpExport has a step that launches a kernel while a range that was started by id is open.
const madeUpExport = `
CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value);
INSERT INTO StringIds VALUES (1, 'saxpy'), (2, 'cudaLaunchKernel_v7000'), (3, 'secret output');
CREATE TABLE TARGET_INFO_SYSTEM_ENV (name, value);
INSERT INTO TARGET_INFO_SYSTEM_ENV VALUES ('DeviceEnvironment', 'TOKEN=secret');
CREATE TABLE NVTX_EVENTS (start, end, eventType, globalTid, text);
INSERT INTO NVTX_EVENTS VALUES (1000, 9000, 59, 0x1000001, 'step'), (2000, 8000, 60, 0x1000001, 'download');
CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId);
INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (3000, 4000, 0x1000001, 1, 2);
CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, globalPid, deviceId, correlationId, shortName);
INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (5000, 7000, 0x1000000, 0, 1, 1);`

// workByKind adds up the summaries' children.
func workByKind(store *receiver.Store, isWanted func(*receiver.Span) bool) map[any]amount {
	all := map[any]amount{}
	for _, span := range store.Spans() {
		kind := span.Attributes[semconv.ActivityKind]
		if kind != nil && isWanted(span) {
			sum := all[kind]
			sum.count += span.Int(semconv.ActivityCount)
			sum.nanoseconds += span.Int(semconv.ActivityDuration)
			all[kind] = sum
		}
	}
	return all
}

func TestAnExportOfTwoGPUs(t *testing.T) {
	store, stderr := replayed(t, "--detail=all", publicdata.Path(t, twoGPUExport))
	assert.NotContains(t, stderr, "warning")
	work := workByKind(store, func(*receiver.Span) bool { return true })
	assert.Equal(t, amount{4010, 535_200_650}, work["kernel"])
	assert.Equal(t, amount{1020, 5_692_087}, work["memcpy"])
	assert.EqualValues(t, 269, work["memset"].count)
	assert.Zero(t, store.Total("otelgpu.records.dropped"))

	ranges := 0
	isUnderRange := map[string]bool{}
	for _, span := range store.Spans() {
		if span.Attributes[semconv.SpanType] != "range" || span.Name == "(no annotation)" {
			continue
		}
		ranges++
		for _, summary := range span.Children {
			for _, child := range summary.Children {
				isUnderRange[child.ID] = true
			}
		}
	}
	assert.Equal(t, 19_118, ranges)
	launched := workByKind(store, func(s *receiver.Span) bool { return isUnderRange[s.ID] })
	assert.EqualValues(t, 3986, launched["kernel"].count)

	for device, nanoseconds := range map[string]int64{"gpu0": 17_172_652, "gpu1": 8_229_100} {
		nccl := workByKind(store, func(s *receiver.Span) bool {
			return strings.HasPrefix(s.Name, "nccl") && s.Attributes[semconv.HWID] == device
		})
		assert.Equal(t, amount{33, nanoseconds}, nccl["kernel"], device)
	}
}

func TestOperatorsOutsideAnnotationsAreNotNamedAfterTheFirstOfThem(t *testing.T) {
	path := publicdata.Path(t, twoGPUExport)
	assert.Equal(t, "(no annotation)", explained(t, path).Findings[0].Operation)

	stdout, _, err := execute(t, "diff", path, path)
	require.NoError(t, err)
	assert.Contains(t, stdout, "(the whole run)", "windows of time are no requests to compare")
}

func TestAnOldExport(t *testing.T) {
	eachDetail(t, func(t *testing.T, store *receiver.Store) {
		wantWork(t, store, amount{5, 88_573_480}, amount{15, 284_699_600})
		summary := named(store, "gpu")[0]
		assert.Equal(t, "NVIDIA A100-SXM4-40GB", summary.Attributes[semconv.HWModel])
		assert.Equal(t, 2023, summary.Start.Year())
		assert.Equal(t, 5, strings.Count(outline(roots(store)), "saxpy(gpu(saxpy))"))
	}, oldExport)

	store, _ := replayed(t, "--detail=all", publicdata.Path(t, oldExport))
	spans, _ := byType(store)
	assert.Equal(t, 22, spans["range"]-len(named(store, "(no annotation)")))
	assert.Len(t, named(store, "MPI: MPI_Init"), 1)

	stdout, _, err := execute(t, "explain", publicdata.Path(t, oldExport))
	require.NoError(t, err)
	assert.Contains(t, stdout, "15 copies with pageable host memory")
	assert.Contains(t, stdout, "calls of cudaMemcpy")
	assert.Contains(t, stdout, "rank 0")
}

func TestAnExportInAFolderWithItsCopyItsLogAndOtherDatabases(t *testing.T) {
	path, run := sqlitetest.Writer(t)
	run("PRAGMA journal_mode = WAL;" + madeUpExport)
	folder := filepath.Dir(path)
	plain := read(t, sqlitetest.Create(t, madeUpExport))
	write(t, folder, "copy.gz", zipped(plain))
	write(t, folder, "other.db", read(t, sqlitetest.Create(t, "CREATE TABLE users (name)")))

	output := filepath.Join(t.TempDir(), "out")
	_, stderr, err := execute(t, "replay", folder, "--now", "--output", output)
	require.NoError(t, err)
	assert.NotContains(t, read(t, output), "secret")
	store := &receiver.Store{}
	require.NoError(t, store.AddLines([]byte(read(t, output))))
	assert.Equal(t, "step(download gpu(saxpy))", outline(roots(store)))
	assert.Contains(t, stderr, "is counted once")
	assert.Contains(t, stderr, "other.db (an SQLite database with none of their tables)")
	assert.Equal(t, 2, strings.Count(stderr, "warning"), stderr)
}

func TestAnExportFromAPipe(t *testing.T) {
	file, err := os.Open(sqlitetest.Create(t, madeUpExport))
	require.NoError(t, err)
	defer file.Close()
	var report strings.Builder
	root := newRootCommand(nil)
	root.SetArgs([]string{"explain", "-"})
	root.SetIn(file)
	root.SetOut(&report)
	require.NoError(t, root.ExecuteContext(t.Context()))
	assert.Contains(t, report.String(), "saxpy")
}

func TestADatabaseThatIsNotReadIsNamed(t *testing.T) {
	whole := read(t, sqlitetest.Create(t, madeUpExport))
	packed := zipped(whole)
	for _, c := range []struct{ want, content string }{
		{"nvprof", read(t, sqlitetest.Create(t, "CREATE TABLE StringTable (value)"))},
		{"RPD", read(t, sqlitetest.Create(t, "CREATE TABLE rocpd_op (id)"))},
		{"none of their tables", read(t, sqlitetest.Create(t, "VACUUM"))},
		{"it is a view", read(t, sqlitetest.Create(t, "CREATE VIEW StringIds AS SELECT 1"))},
		{"the database is cut off", whole[:len(whole)/2]},
		{"the database is cut off", packed[:len(packed)/2]},
		{"the database is damaged", whole[:100] + strings.Repeat("x", len(whole)-100)},
	} {
		path := write(t, t.TempDir(), "file", c.content)
		err := errorOf(t, "explain", path)
		assert.ErrorContains(t, err, path+": ")
		assert.ErrorContains(t, err, c.want)
	}
}
