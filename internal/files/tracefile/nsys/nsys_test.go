//go:build !nosqlite

package nsys

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/sinktest"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/sqlitetest"
)

// The right answers of real exports are tested in cmd/otelgpu. These are made up, with the columns that are read.
const schema = `
CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT);
INSERT INTO StringIds VALUES (1, '_Z5saxpyv'), (2, 'saxpy()'), (3, 'cudaLaunchKernel_v7000'), (4, 'cudaMalloc_v3020'),
	(5, 'cudaEventQuery_v3020'), (6, 'registered'), (7, 'worker'), (8, 'cuLaunchKernelEx'), (9, 'cudaMalloc');
CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, globalPid, deviceId DEFAULT 0, streamId DEFAULT 7, correlationId,
	mangledName, demangledName DEFAULT 2, gridX, gridY, gridZ, blockX, blockY, blockZ, registersPerThread,
	staticSharedMemory, dynamicSharedMemory, graphNodeId, graphId);
CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId, returnValue, eventClass);
CREATE TABLE NVTX_EVENTS (start, end, eventType, globalTid, text, textId, domainId, binaryData, jsonText);
CREATE TABLE TARGET_INFO_SYSTEM_ENV (name, value);
`

// global returns the global id of a thread, or with a thread of zero that of a process.
func global(pid, thread int64) int64 { return 1<<48 | pid<<24 | thread }

// kernelOf returns the statement that gives a process one kernel.
func kernelOf(pid int64) string {
	return fmt.Sprintf("INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL (start, end, globalPid) VALUES (1, 2, %d);",
		global(pid, 0))
}

// read imports some exports, each of which some statements have filled.
func read(t *testing.T, exports ...string) *sinktest.Sink {
	t.Helper()
	sink := &sinktest.Sink{}
	r := New()
	defer r.Close()
	for _, sql := range exports {
		db := sqlitetest.Open(t, sqlitetest.Create(t, schema, sql))
		require.True(t, Recognises(db))
		require.NoError(t, r.Read(tracefile.File{Database: db, Path: "export"}, sink))
	}
	require.NoError(t, r.Finish(sink))
	return sink
}

func TestWorkOfEachKind(t *testing.T) {
	p := read(t, `
		INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES
			(10, 20, 0, 1, 7, 5, 1, 2, 2, 3, 4, 32, 1, 1, 26, 100, 28, (9 << 32) + 1, 9);
		INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL (start, end) VALUES (20, 30), (0, 0), (5, NULL), ('soon', 9);
		CREATE TABLE CUPTI_ACTIVITY_KIND_MEMSET (start, end, deviceId, bytes, graphNodeId);
		INSERT INTO CUPTI_ACTIVITY_KIND_MEMSET VALUES (30, 40, 1, 64, 9 << 32);
		CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE (start, end, deviceId, correlationId, graphId);
		INSERT INTO CUPTI_ACTIVITY_KIND_GRAPH_TRACE VALUES (40, 50, 0x7fffffff, 6, 3);`).Of(1)
	assert.Equal(t, []activity.Record{
		{
			Kind: activity.Kernel, Name: "_Z5saxpyv", Device: 1, Stream: 7, Correlation: 5, Start: 10, End: 20,
			Grid: [3]uint32{2, 3, 4}, Block: [3]uint32{32, 1, 1}, Registers: 26, SharedMemory: 128,
			Graph: 9, Node: 9<<32 + 1,
		},
		{Kind: activity.Kernel, Name: "saxpy()", Stream: 7, Start: 20, End: 30},
		{Kind: activity.Memset, Device: 1, Start: 30, End: 40, Bytes: 64, Graph: 9, Node: 9 << 32},
		{Kind: activity.Graph, Device: 1, Correlation: 6, Start: 40, End: 50, Graph: 3},
	}, p.Records)
	assert.Equal(t, map[string]uint64{"invalid": 3}, p.Lost)
}

func TestCopiesKnowTheirHostMemory(t *testing.T) {
	p := read(t, `
		CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY (start DEFAULT 1, end DEFAULT 2, deviceId, copyKind, srcKind, dstKind);
		INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY (copyKind, srcKind, dstKind) VALUES
			(1, 0, 2), (2, 2, 1), (1, NULL, 2), (8, 2, 2), (9, 1, 0), (10, 2, 2), (12, 4, 4), (99, 0, 0);`).Of(1)
	var got []string
	for _, r := range p.Records {
		got = append(got, fmt.Sprint(r.Direction, " ", r.HostMemory))
	}
	assert.Equal(t, []string{
		"HtoD pageable", "DtoH pinned", "HtoD unknown", "DtoD unknown", "HtoH pageable", "PtoP unknown",
		"DtoH unknown", "unknown unknown",
	}, got)
}

func TestTimesAreUnixTimes(t *testing.T) {
	const start = 1_700_000_000_000_000_001
	p := read(t, fmt.Sprintf(`
		CREATE TABLE TARGET_INFO_SESSION_START_TIME (utcEpochNs);
		INSERT INTO TARGET_INFO_SESSION_START_TIME VALUES (%d);
		INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL (start, end) VALUES (-5, 5), (%[1]d + 7, %[1]d + 9);`, start)).Of(1)
	require.Len(t, p.Records, 2)
	assert.EqualValues(t, start-5, p.Records[0].Start)
	assert.EqualValues(t, start+7, p.Records[1].Start, "with --ts-normalize")
}

func TestCalls(t *testing.T) {
	p := read(t, `
		INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES
			(1, 2, 4, 1, 3, 0, 0), (3, 9, 4, 2, 9, 0, 67), (4, 8, 4, 2, 4, 2, 0), (10, 11, 4, 3, 5, 600, 0);
		CREATE TABLE CUPTI_ACTIVITY_KIND_OVERHEAD (start, end, globalTid, overheadType);
		INSERT INTO CUPTI_ACTIVITY_KIND_OVERHEAD VALUES (20, 30, 4, 7), (30, 40, 4, 3);`).Of(1)
	var got []string
	for _, c := range p.Calls {
		got = append(got, fmt.Sprint(c.Name, " ", c.Kind, " ", c.Thread, " ", c.Correlation))
	}
	assert.Equal(t, []string{
		"cudaLaunchKernel_v7000 unknown 4 1", "cudaMalloc allocate 4 2", "cudaEventQuery_v3020 unknown 4 3",
		"Lazy Function Loading load 4 0",
	}, got)
	assert.Equal(t, "cudaErrorMemoryAllocation", p.Calls[1].Error)
}

func TestRanges(t *testing.T) {
	sink := read(t, fmt.Sprintf(`
		INSERT INTO NVTX_EVENTS (start, end, eventType, globalTid, text, textId, domainId) VALUES
			(1, NULL, 59, %[1]d, 'open', NULL, 0),
			(2, 3, 59, %[1]d, NULL, 6, 1),
			(4, 5, 59, %[1]d, 'ncclGroupEnd', NULL, 2),
			(6, 7, 59, %[1]d, 'aten::mm, seq = 3, op_id = 8', NULL, 0),
			(8, 9, 59, %[1]d, 'MmBackward0, seq = 3, op_id = 9', NULL, 0),
			(10, 11, 59, %[1]d, 'myBackward', NULL, 0),
			(12, 13, 60, %[1]d, 'by id', NULL, 0),
			(14, 15, 59, %[1]d, 'enumerate(DataLoader)#_Iter.__next__, op_id = 10', NULL, 0),
			(16, NULL, 34, %[1]d, 'a mark', NULL, 0),
			(0, NULL, 75, %[1]d, 'engine', NULL, 1),
			(0, NULL, 75, %[1]d, 'NCCL', NULL, 2),
			(2, 99, 59, %[2]d, 'elsewhere', NULL, 1);`, global(10, 11), global(20, 20)))
	assert.Equal(t, []tracefile.Range{
		{Name: "open", Thread: 11, Start: 1, End: 99},
		{Name: "engine: registered", Thread: 11, Start: 2, End: 3},
		{Name: "NCCL: ncclGroupEnd", Thread: 11, Start: 4, End: 5, Operator: true},
		{Name: "aten::mm", Thread: 11, Start: 6, End: 7, Operator: true},
		{Name: "MmBackward0", Thread: 11, Start: 8, End: 9, Operator: true, Delegated: true},
		{Name: "myBackward", Thread: 11, Start: 10, End: 11},
		{Name: "by id", Thread: 11, Start: 12, End: 13, Detached: true},
		{Name: "enumerate(DataLoader)#_Iter.__next__", Thread: 11, Start: 14, End: 15},
	}, sink.Of(1).Ranges)
	require.Len(t, sink.Of(1).Calls, 1)
	assert.Equal(t, activity.CallLoadData, sink.Of(1).Calls[0].Kind)
	assert.Equal(t, "elsewhere", sink.Of(2).Ranges[0].Name, "a domain is its process's own")
}

const environment = `INSERT INTO TARGET_INFO_SYSTEM_ENV VALUES ('Hostname', 'node7'), ('UserName', 'secret'),
	('DeviceEnvironment', 'TOKEN=secret;GROUP_RANK=9;RANK=3;WORLD_SIZE=8;LOCAL_RANK=secret');`

func TestAProcessIsDescribedWithoutItsSecrets(t *testing.T) {
	sink := read(t, kernelOf(10)+environment+fmt.Sprintf(`
		CREATE TABLE PROCESSES (globalPid, pid, name);
		INSERT INTO PROCESSES VALUES (%d, 10, '/home/secret/train --key a/secret'), (%d, 99, 'secret');
		CREATE TABLE ThreadNames (nameId, globalTid);
		INSERT INTO ThreadNames VALUES (7, %[3]d), (7, %[4]d), (7, %[2]d + 99);
		INSERT INTO NVTX_EVENTS (start, eventType, globalTid, text) VALUES (1, 39, %[4]d, 'loader');
		CREATE TABLE DIAGNOSTIC_EVENT (globalPid, text);
		INSERT INTO DIAGNOSTIC_EVENT VALUES (%[1]d, 'secret'), (%[1]d, 'Not all CUDA events might be secret');`,
		global(10, 0), global(99, 0), global(10, 10), global(10, 11)))
	require.Len(t, sink.Processes, 1)
	assert.Equal(t, map[string]any{
		"process.pid": int64(10), "process.executable.name": "train", "service.name": "unknown_service:train",
		"host.name": "node7", "gpu.process.rank": int64(3), "gpu.process.world_size": int64(8),
	}, sink.Of(1).Resource)
	assert.Equal(t, map[uint32]string{10: "worker", 11: "loader"}, sink.Of(1).Threads)
	require.Len(t, sink.Warnings, 1)
	assert.ErrorContains(t, sink.Warnings[0], "records may be missing")
	assert.NotContains(t, sink.Warnings[0].Error(), "secret")
}

func ranksOf(sink *sinktest.Sink) (ranks []any) {
	for id := range len(sink.Processes) {
		ranks = append(ranks, sink.Of(tracefile.Process(id + 1)).Resource["gpu.process.rank"])
	}
	return ranks
}

func TestRanks(t *testing.T) {
	two := kernelOf(10) + kernelOf(20) + environment
	assert.Equal(t, []any{nil, nil}, ranksOf(read(t, two)), "the environment is the launcher's")
	mpi := fmt.Sprintf("CREATE TABLE MPI_RANKS (globalTid, rank); INSERT INTO MPI_RANKS VALUES (%d, 5), (%d, 4);",
		global(10, 10), global(20, 20))
	assert.Equal(t, []any{int64(5), int64(4)}, ranksOf(read(t, two+mpi)))
	assert.Equal(t, []any{int64(5)}, ranksOf(read(t, kernelOf(10)+environment+mpi)))
}

func TestDevicesAreThoseThatEachProcessSaw(t *testing.T) {
	const first, second = "00000000-0000-0000-0000-00000000000a", "00000000-0000-0000-0000-00000000000b"
	gpus := `CREATE TABLE TARGET_INFO_GPU (id, name, uuid, cuDevice);
		INSERT INTO TARGET_INFO_GPU VALUES (0, 'H100', '` + first + `', 1), (1, 'H100', '` + second + `', 0);`
	visible := `CREATE TABLE TARGET_INFO_CUDA_DEVICE (gpuId, cudaId, pid, uuid);
		INSERT INTO TARGET_INFO_CUDA_DEVICE VALUES (0, 0, 10, NULL), (1, 0, 20, x'00');`
	device := func(id string) map[uint32]activity.Device {
		return map[uint32]activity.Device{0: {ID: id, Vendor: "NVIDIA", Model: "H100"}}
	}
	sink := read(t, kernelOf(10)+kernelOf(20)+gpus+visible)
	assert.Equal(t, device("GPU-"+first), sink.Of(1).Devices)
	assert.Equal(t, device("GPU-"+second), sink.Of(2).Devices)

	assert.Equal(t, device("GPU-"+second), read(t, kernelOf(10)+gpus).Of(1).Devices, "an old export")
	assert.Equal(t, device(""), read(t, kernelOf(10)+kernelOf(20)+gpus).Of(1).Devices, "which GPU is unknown")
}

func TestFilesWithOnePIDHaveProcessesOfTheirOwn(t *testing.T) {
	assert.Len(t, read(t, kernelOf(10), kernelOf(10)).Processes, 2)
}
