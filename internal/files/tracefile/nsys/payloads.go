package nsys

import (
	"bytes"
	"encoding/binary"

	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile/sqlite"
)

// This file reads the arguments that NCCL attaches to its ranges. An export has them only if it was made with
// --include-blobs=true.

// A payload has the fields that are read. One that is absent is zero.
type payload [fieldCount]uint64

// The fields of a payload.
const (
	fieldCommunicator = iota
	fieldBytes
	fieldRank
	fieldRanks
	fieldCount
)

// fieldsByName has the labels of NCCL's nvtx_payload_schemas.h.
var fieldsByName = map[string]int{
	"NCCL communicator ID": fieldCommunicator,
	"Message size [bytes]": fieldBytes,
	"Rank":                 fieldRank,
	"No. of ranks":         fieldRanks,
}

// fieldSizes has the bytes of each field.
var fieldSizes = [fieldCount]uint64{fieldCommunicator: 8, fieldBytes: 8, fieldRank: 4, fieldRanks: 4}

// A blob begins with four numbers of 64 bits, of which the second is the id of its schema.
const (
	blobSchemaAt   = 8
	blobHeaderSize = 32
)

// A schemaField is one field of one schema. NCCL fixes the ids of its schemas, so they are alike in all processes.
type schemaField struct {
	schema uint64
	field  int
}

// A payloadReader reads the payloads of a cursor on the events.
type payloadReader struct {
	offsets map[schemaField]uint64
	blob    sqlite.Column
	text    sqlite.Column
	textID  sqlite.Column
	strings *sqlite.Cache[string]
	json    *tracefile.JSON
}

func (e *export) newPayloadReader(row *events) *payloadReader {
	r := &payloadReader{
		offsets: map[schemaField]uint64{},
		blob:    row.Find("binaryData"),
		text:    row.Find("jsonText"),
		textID:  row.Find("jsonTextId"),
		strings: e.strings,
		json:    tracefile.NewJSON(bytes.NewReader(nil)),
	}
	t := e.db.Table("NVTX_PAYLOAD_SCHEMA_ENTRIES")
	schema := t.Find("schemaId")
	name := t.Find("name")
	offset := t.Find("offset") // NULL for the first
	for t.Next() {
		if field, known := fieldsByName[name.Text()]; known {
			put(e, r.offsets, schemaField{schema.Uint(), field}, uint64(offset.Uint32()))
		}
	}
	return r
}

// read returns the payload of the present event, which is a blob or else JSON.
func (r *payloadReader) read() payload {
	if p := r.parseBlob(r.blob.Bytes()); p != (payload{}) {
		return p
	}
	text := r.text.Bytes()
	if len(text) == 0 {
		text = []byte(r.strings.Of(r.textID))
	}
	return r.parseJSON(text)
}

func (r *payloadReader) parseBlob(blob []byte) (p payload) {
	if len(blob) < blobHeaderSize {
		return p
	}
	schema := binary.LittleEndian.Uint64(blob[blobSchemaAt:])
	data := blob[blobHeaderSize:]
	for field, size := range fieldSizes {
		offset, known := r.offsets[schemaField{schema, field}]
		if known && offset+size <= uint64(len(data)) {
			var number [8]byte
			copy(number[:], data[offset:offset+size])
			p[field] = binary.LittleEndian.Uint64(number[:])
		}
	}
	return p
}

func (r *payloadReader) parseJSON(text []byte) (p payload) {
	if len(text) == 0 {
		return p
	}
	r.json.Reset(bytes.NewReader(text))
	for name := range r.json.Members() {
		if field, known := fieldsByName[string(name)]; known {
			p[field] = r.json.Uint()
		}
	}
	if r.json.Err() != nil {
		return payload{}
	}
	return p
}
