//go:build !nosqlite

package rocprof

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/sinktest"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/sqlitetest"
)

// madeUpDatabase has the columns of AMD's schema that are read, filled as rocprofv3 fills them. A "@" stands for
// the suffix of a table, and "BOOT" and "PID" for numbers.
const madeUpDatabase = `
CREATE TABLE rocpd_string@ (id INTEGER PRIMARY KEY, string);
INSERT INTO rocpd_string@ VALUES (1, ''), (2, 'HIP_RUNTIME_API_EXT'), (3, 'hipLaunchKernel'),
	(4, 'MARKER_CORE_RANGE_API'), (5, 'roctxThreadRangeA'), (6, 'MEMORY_COPY_HOST_TO_DEVICE'), (7, 'hipMemcpy'),
	(8, 'renamed'), (9, 'scale(float*, int)'), (10, 'HIP_COMPILER_API'), (11, 'named in place');
CREATE TABLE rocpd_info_node@ (id INTEGER PRIMARY KEY, hostname, machine_id);
INSERT INTO rocpd_info_node@ VALUES (77, 'node7', 'secret');
CREATE TABLE rocpd_info_process@ (id INTEGER PRIMARY KEY, nid, pid, command, environment);
INSERT INTO rocpd_info_process@ VALUES
	(1, 77, PID, '/home/secret/app --key secret', '{"TOKEN": "secret", "RANK": "PID", "WORLD_SIZE": "64"}');
CREATE TABLE rocpd_info_thread@ (id INTEGER PRIMARY KEY, pid, tid, name);
INSERT INTO rocpd_info_thread@ VALUES (2, 1, PID, 'main');
CREATE TABLE rocpd_info_agent@ (id INTEGER PRIMARY KEY, type, absolute_index, name, product_name, extdata);
INSERT INTO rocpd_info_agent@ VALUES (0, 'CPU', 0, 'cpu', 'Test CPU', '{}'), (2, 'GPU', 2, 'gfx90a', '', '{}'),
	(3, 'GPU', 3, 'gfx942', 'Test GPU', '{"location_id": 768, "uuid": {"bytes": {"value0": 1, "value1": 2}}}');
CREATE TABLE rocpd_info_kernel_symbol@ (id INTEGER PRIMARY KEY, kernel_name, display_name, arch_vgpr_count,
	accum_vgpr_count);
INSERT INTO rocpd_info_kernel_symbol@ VALUES (10, '_Z5scalePfi.kd', 'scale(float*, int)', 12, 4);
CREATE TABLE rocpd_event@ (id INTEGER PRIMARY KEY, category_id, stack_id, correlation_id DEFAULT 0, extdata);
INSERT INTO rocpd_event@ (id, category_id, stack_id, extdata) VALUES (1, 4, 1, '{"message": "step"}'), (2, 2, 2, '{}'),
	(3, 2, 3, '{}'), (4, 10, 4, '{}'), (5, 1, 2, '{}'), (6, 1, 3, '{}'), (7, 1, 9, '{}'), (8, 4, 5, '{}');
CREATE TABLE rocpd_region@ (id INTEGER PRIMARY KEY, pid, tid, start, end, name_id, event_id);
INSERT INTO rocpd_region@ VALUES (1, 1, 2, BOOT, BOOT + 900, 5, 1), (2, 1, 2, BOOT + 10, BOOT + 60, 3, 2),
	(3, 1, 2, BOOT + 700, BOOT + 800, 7, 3), (4, 1, 2, BOOT + 1, BOOT + 2, 3, 4), (5, 1, 2, BOOT + 3, BOOT + 4, 11, 8);
CREATE TABLE rocpd_kernel_dispatch@ (id INTEGER PRIMARY KEY, pid, tid, agent_id, kernel_id, queue_id, start, end,
	group_segment_size, workgroup_size_x, workgroup_size_y, workgroup_size_z, grid_size_x, grid_size_y, grid_size_z,
	graph_exec_id, graph_node_id, region_name_id, event_id);
INSERT INTO rocpd_kernel_dispatch@ VALUES
	(1, 1, 2, 3, 10, 3, BOOT + 100, BOOT + 600, 512, 64, 2, 1, 1000, 4, 1, 0, 0, 9, 5),
	(2, 1, 2, 2, 10, 3, BOOT + 600, BOOT + 650, 0, 1, 1, 1, 1, 1, 1, 4, 0, 8, 7);
CREATE TABLE rocpd_memory_copy@ (id INTEGER PRIMARY KEY, pid, tid, start, end, name_id, src_agent_id, dst_agent_id,
	size, event_id);
INSERT INTO rocpd_memory_copy@ VALUES (1, 1, 2, BOOT + 710, BOOT + 790, 6, 0, 3, 4096, 6);
CREATE TABLE rocpd_info_pmc@ (id INTEGER PRIMARY KEY, name, description, block, expression);
INSERT INTO rocpd_info_pmc@ VALUES (40, 'SQ_WAVES', 'Waves.', 'SQ', ''), (41, 'GRBM_COUNT', '', 'GRBM', '');
CREATE TABLE rocpd_pmc_event@ (id INTEGER PRIMARY KEY, event_id, pmc_id, value, sample_id);
INSERT INTO rocpd_pmc_event@ (event_id, pmc_id, value, sample_id) VALUES
	(7, 40, 1, NULL), (5, 40, 10, NULL), (5, 41, 5, NULL), (5, 40, 20, NULL), (5, 40, 99, 1), (6, 40, 99, NULL);
`

func tablesOf(pid int) string {
	suffix := fmt.Sprint("_0000_", pid)
	return strings.NewReplacer("@", suffix, "BOOT", fmt.Sprint(boot+pid*second), "PID", fmt.Sprint(pid)).
		Replace(madeUpDatabase)
}

// readWithDatabase reads a database and then some tables of CSV.
func readWithDatabase(t *testing.T, sql string, tables ...string) (*sinktest.Sink, error) {
	db := sqlitetest.Open(t, sqlitetest.Create(t, sql))
	require.True(t, RecognisesDatabase(db))
	sink := &sinktest.Sink{}
	r := New()
	defer r.Close()
	if err := r.Read(tracefile.File{Database: db, Path: "results.db"}, sink); err != nil {
		return nil, err
	}
	for _, text := range tables {
		require.NoError(t, r.Read(tracefile.File{Reader: strings.NewReader(text), Path: "table.csv"}, sink))
	}
	return sink, r.Finish(sink)
}

func TestADatabase(t *testing.T) {
	const start = boot + 5*second
	sink, err := readWithDatabase(t, tablesOf(5))
	require.NoError(t, err)
	warned(t, sink)
	p := only(t, sink)
	assert.Equal(t, []activity.Record{
		{
			Kind: activity.Kernel, Name: "_Z5scalePfi", Device: 1, Stream: 3, Correlation: 2,
			Start: start + 100, End: start + 600,
			Grid: [3]uint32{16, 2, 1}, Block: [3]uint32{64, 2, 1}, Registers: 16, SharedMemory: 512,
		},
		{
			Kind: activity.Kernel, Name: "renamed", Stream: 3, Correlation: 9, Start: start + 600, End: start + 650,
			Grid: [3]uint32{1, 1, 1}, Block: [3]uint32{1, 1, 1}, Registers: 16, Graph: 4, Node: 1,
		},
		{
			Kind: activity.Memcpy, Direction: activity.HostToDevice, Device: 1, Correlation: 3,
			Start: start + 710, End: start + 790, Bytes: 4096,
		},
	}, p.Records)
	assert.Equal(t, []tracefile.Call{
		{Name: "hipLaunchKernel", Thread: 5, Correlation: 2, Start: start + 10, End: start + 60},
		{Name: "hipMemcpy", Kind: activity.CallCopy, Thread: 5, Correlation: 3, Start: start + 700, End: start + 800},
	}, p.Calls)
	assert.Equal(t, []tracefile.Range{
		{Name: "step", Thread: 5, Start: start, End: start + 900},
		{Name: "named in place", Thread: 5, Start: start + 3, End: start + 4},
	}, p.Ranges)
	assert.Equal(t, map[uint32]activity.Device{
		0: {Index: 0, ID: "agent-2", Vendor: "AMD", Model: "gfx90a"},
		1: {Index: 1, ID: "GPU-0000000000000201", Vendor: "AMD", Model: "Test GPU"},
	}, p.Devices)
	assert.Equal(t, map[string]any{
		"process.pid": int64(5), "process.executable.name": "app", "service.name": "unknown_service:app",
		"host.name": "node7", "gpu.process.rank": int64(5), "gpu.process.world_size": int64(64),
	}, p.Resource)
	assert.Equal(t, map[uint32]string{5: "main"}, p.Threads)

	var samples []string
	for _, s := range p.Samples {
		samples = append(samples, fmt.Sprint(s.Kernel, " ", s.Correlation, " ", s.Name, " ", s.Value))
	}
	assert.Equal(t, []string{
		"_Z5scalePfi 2 SQ_WAVES 30", "_Z5scalePfi 2 GRBM_COUNT 5", "renamed 9 SQ_WAVES 1",
	}, samples)
	assert.Equal(t, "Waves.", sink.Catalog["SQ_WAVES"].Description)
}

func TestAMergedDatabaseHasAProcessForEachSetOfTables(t *testing.T) {
	sink, err := readWithDatabase(t, tablesOf(1)+tablesOf(2)+
		"CREATE VIEW rocpd_kernel_dispatch AS SELECT * FROM rocpd_kernel_dispatch_0000_1")
	require.NoError(t, err)
	assert.Equal(t, []string{
		"pid 1: 3 records 2 linked 2 ranges 3 samples", "pid 2: 3 records 2 linked 2 ranges 3 samples",
	}, outline(sink))
}

func TestADatabaseAndItsCSVCountOnce(t *testing.T) {
	sink, err := readWithDatabase(t, tablesOf(1), kernelHeader+kernelRow(1, 2, second+100))
	require.NoError(t, err)
	assert.Len(t, only(t, sink).Records, 3)
	warned(t, sink, "table.csv: its kernels are passed over, since results.db has those of the same run")
}

func TestADatabaseThatCannotBeRead(t *testing.T) {
	for sql, want := range map[string]string{
		"CREATE VIEW rocpd_kernel_dispatch AS SELECT 1":                                   "only rocpd's views",
		tablesOf(1) + "ALTER TABLE rocpd_kernel_dispatch_0000_1 RENAME start TO start_id": `no column "start"`,
	} {
		_, err := readWithDatabase(t, sql)
		assert.ErrorContains(t, err, want)
	}
}
