//go:build !nosqlite

package nsys

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

// These are NCCL's layouts, as a real export lists them.
const payloadSchemas = `CREATE TABLE NVTX_PAYLOAD_SCHEMA_ENTRIES (schemaId, name, offset);
INSERT INTO NVTX_PAYLOAD_SCHEMA_ENTRIES VALUES
	(1, 'NCCL communicator ID', NULL), (1, 'No. of ranks', 8), (1, 'Rank', 12), (1, 'CUDA device', 16),
	(2, 'NCCL communicator ID', NULL), (2, 'Message size [bytes]', 8);`

const world = 1<<63 + 5

// A script writes what one thread does, 100 ns apart.
type script struct {
	pid        int64
	now        int64
	statements []string
}

// call adds a range of NCCL, with a payload of two numbers and the launches that have some correlations.
func (s *script) call(name string, schema, first, second uint64, launches ...int) {
	var blob []byte
	for _, number := range []uint64{1, schema, 16, 48, first, second} {
		blob = binary.LittleEndian.AppendUint64(blob, number)
	}
	s.now += 100
	s.statements = append(s.statements, fmt.Sprintf(
		"INSERT INTO NVTX_EVENTS (start, end, eventType, globalTid, text, binaryData) VALUES (%d, %[1]d + 50, 59, "+
			"%d, '%s', x'%x');", s.now, global(s.pid, 7), name, blob))
	for i, correlation := range launches {
		s.launch(s.now+10+int64(i), correlation)
	}
}

func (s *script) launch(at int64, correlation int) {
	s.statements = append(s.statements, fmt.Sprintf(
		"INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (%d, %[1]d + 1, %d, %d, 8, 0, 1);",
		at, global(s.pid, 7), correlation))
}

func (s *script) create(communicator, rank, ranks uint64) {
	s.call("ncclCommInitRankConfig", 1, communicator, rank<<32|ranks)
}

// sql returns the statements last first, since a file's order means nothing.
func (s *script) sql() string {
	var text strings.Builder
	for i := range s.statements {
		text.WriteString(s.statements[len(s.statements)-1-i])
	}
	return payloadSchemas + kernelOf(s.pid) + text.String()
}

func TestCollectives(t *testing.T) {
	s := &script{pid: 10}
	s.create(world, 1, 4)
	s.call("ncclAllReduce", 2, world, 1024, 1)
	s.launch(s.now+60, 2) // of compute, after the range

	s.call("ncclGroupStart", 0, 0, 0)
	s.call("ncclAllGather", 2, world, 10)
	s.call("ncclGroupStart", 0, 0, 0)
	s.call("ncclAllGather", 2, world, 20)
	s.call("ncclGroupEnd", 0, 0, 0)
	s.call("ncclGroupEnd", 0, 0, 0, 3)

	s.call("ncclGroupStart", 0, 0, 0)
	s.call("ncclSend", 2, world, 8)
	s.call("ncclRecv", 2, world, 8)
	s.call("ncclGroupEnd", 0, 0, 0, 4)

	s.call("ncclBroadcast", 2, world, 1)       // It has no kernel,
	s.call("ncclBroadcast", 2, world, 1, 5, 6) // and this has two. Both count.
	s.call("ncclReduce", 2, world, 2, 7)
	s.call("ncclAllReduce", 2, 99, 3, 8) // The capture began after this communicator was made.

	ofWorld := func(operation string, sequence, bytes uint64, time int64, correlation uint64) activity.Collective {
		return activity.Collective{
			Communicator: world, Operation: operation, Sequence: sequence, Bytes: bytes, Rank: 1, Ranks: 4,
			Time: time, Thread: 7, Correlation: correlation,
		}
	}
	assert.Equal(t, []activity.Collective{
		ofWorld(activity.AllReduce, 1, 1024, 200, 1),
		ofWorld(activity.AllGather, 3, 30, 800, 3),
		ofWorld(activity.SendReceive, 0, 16, 1200, 4),
		ofWorld(activity.Reduce, 6, 2, 1500, 7),
		{Communicator: 99, Operation: activity.AllReduce, Bytes: 3, Time: 1600, Thread: 7, Correlation: 8},
	}, read(t, s.sql()).Of(1).Collectives)
}

func TestPayloadsInOtherForms(t *testing.T) {
	s := &script{pid: 10}
	s.call("ncclAllReduce", 2, world, 1024, 1)
	collectives := func(change string) []activity.Collective {
		return read(t, s.sql()+"UPDATE NVTX_EVENTS SET "+change).Of(1).Collectives
	}
	want := activity.Collective{
		Communicator: world, Operation: activity.AllReduce, Bytes: 1024, Time: 100, Thread: 7, Correlation: 1,
	}
	assert.Equal(t, []activity.Collective{want}, collectives(fmt.Sprintf(
		`binaryData = NULL, jsonText = '{"NCCL communicator ID": %d, "Message size [bytes]": 1024}'`, uint64(world))))
	want.Bytes = 0
	assert.Equal(t, []activity.Collective{want}, collectives("binaryData = substr(binaryData, 1, 44)"))
	assert.Empty(t, collectives("binaryData = x'00', jsonText = '{'"))
}

func TestTwoRanksInOneProcessAreNotNumbered(t *testing.T) {
	s := &script{pid: 10}
	s.create(world, 0, 2)
	s.create(world, 1, 2)
	s.call("ncclAllReduce", 2, world, 4, 1)
	assert.Equal(t, []activity.Collective{
		{
			Communicator: world, Operation: activity.AllReduce, Bytes: 4, Rank: 2, Ranks: 2,
			Time: 300, Thread: 7, Correlation: 1,
		},
	}, read(t, s.sql()).Of(1).Collectives)
}

func TestACommunicatorOfAllProcessesGivesTheirRanks(t *testing.T) {
	member := func(communicator, rank, ranks uint64) string {
		s := &script{pid: 10}
		s.create(7, 0, 1)
		s.create(communicator, rank, ranks)
		return s.sql()
	}
	assert.Equal(t, []any{int64(1), int64(0)}, ranksOf(read(t, member(world, 1, 2), member(world, 0, 2))))
	assert.Equal(t, []any{nil, nil}, ranksOf(read(t, member(world, 1, 2), member(8, 0, 2))), "two communicators")
	assert.Equal(t, []any{nil, nil}, ranksOf(read(t, member(world, 1, 4), member(world, 0, 4))), "some are absent")
}
