package pprof

import (
	"bytes"
	"io"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/calltree"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
)

// These are the numbers of the fields in profile.proto of github.com/google/pprof. That module's own writer is not
// used, because the command shares its go.mod with the Go SDK, and would bring it into each service's module graph.
const (
	profileSampleType  = 1
	profileSample      = 2
	profileMapping     = 3
	profileLocation    = 4
	profileFunction    = 5
	profileString      = 6
	profileTime        = 9
	profileDuration    = 10
	profileDefaultType = 14

	valueTypeName = 1
	valueTypeUnit = 2

	sampleLocations = 1
	sampleValues    = 2
	sampleLabel     = 3

	labelKey  = 1
	labelText = 2

	mappingID           = 1
	mappingHasFunctions = 7
	mappingHasFiles     = 8
	mappingHasLines     = 9

	locationID      = 1
	locationMapping = 2
	locationLine    = 4

	lineFunction = 1
	lineNumber   = 2

	functionID   = 1
	functionName = 2
	functionFile = 4
)

// The names of a sample's values.
const (
	deviceTime = "device_time"
	activities = "activities"
	heldTime   = "held_time"
)

const (
	// onlyMapping is the id of the mapping which tells pprof that it need not look for symbols.
	onlyMapping = 1

	// maxText is the length in bytes to which a string is cut.
	maxText = 4096
)

// signature is how each of our profiles begins: with the empty string, which the format asks for, and with our name.
const signature = "\x32\x00\x32\x07otelgpu"

func isOwn(head []byte) bool { return bytes.HasPrefix(head, []byte(signature)) }

// A message is the encoding of some fields.
type message []byte

func (m message) number(field protowire.Number, value uint64) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), value)
}

func (m message) bytes(field protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}

// An encoder writes each string, function and location when it is first needed.
type encoder struct {
	out       message // what has not been written yet
	strings   map[string]uint64
	functions map[calltree.Frame]uint64 // by a frame without its line
	locations map[calltree.Frame]uint64
}

// encode writes a tree as a profile. The start and the end are in Unix time.
func encode(w io.Writer, tree *calltree.Tree, start, end int64) error {
	e := &encoder{
		out:       message(signature),
		strings:   map[string]uint64{"": 0, "otelgpu": 1},
		functions: map[calltree.Frame]uint64{},
		locations: map[calltree.Frame]uint64{},
	}
	e.addHeader(tree.Total(), start, end)
	for sample := range tree.Samples() {
		e.addSample(sample)
		if _, err := w.Write(e.out); err != nil {
			return err
		}
		e.out = e.out[:0]
	}
	_, err := w.Write(e.out)
	return err
}

// addHeader names the same values in every profile, so that pprof can merge or compare any two.
func (e *encoder) addHeader(total calltree.Amount, start, end int64) {
	e.addSampleType(deviceTime, "nanoseconds")
	e.addSampleType(activities, "count")
	e.addSampleType(heldTime, "nanoseconds")
	shown := e.text(deviceTime)
	if total.Device == 0 && total.Held > 0 {
		shown = e.text(heldTime)
	}
	e.out = e.out.number(profileDefaultType, shown)
	e.out = e.out.number(profileTime, uint64(start))
	e.out = e.out.number(profileDuration, uint64(end-start))

	mapping := message{}.number(mappingID, onlyMapping)
	mapping = mapping.number(mappingHasFunctions, 1).number(mappingHasFiles, 1).number(mappingHasLines, 1)
	e.out = e.out.bytes(profileMapping, mapping)
}

func (e *encoder) addSampleType(name, unit string) {
	valueType := message{}.number(valueTypeName, e.text(name)).number(valueTypeUnit, e.text(unit))
	e.out = e.out.bytes(profileSampleType, valueType)
}

func (e *encoder) addSample(sample calltree.Sample) {
	var locations, values []byte
	for _, frame := range sample.Path {
		locations = protowire.AppendVarint(locations, e.location(frame))
	}
	for _, value := range []int64{sample.Device, sample.Count, sample.Held} {
		values = protowire.AppendVarint(values, uint64(value))
	}
	encoded := message{}.bytes(sampleLocations, locations).bytes(sampleValues, values)
	for _, a := range sample.Labels.ToSlice() {
		label := message{}.number(labelKey, e.text(string(a.Key))).number(labelText, e.text(a.Value.String()))
		encoded = encoded.bytes(sampleLabel, label)
	}
	e.out = e.out.bytes(profileSample, encoded)
}

// text returns the index of a string. pprof prints strings as they are, so control characters are replaced.
func (e *encoder) text(s string) uint64 {
	index, known := e.strings[s]
	if !known {
		index = uint64(len(e.strings))
		e.strings[s] = index
		e.out = e.out.bytes(profileString, []byte(clip.Terminal(clip.Text(s, maxText))))
	}
	return index
}

// location returns the id of a frame.
func (e *encoder) location(frame calltree.Frame) uint64 {
	id, known := e.locations[frame]
	if known {
		return id
	}
	id = uint64(len(e.locations) + 1)
	e.locations[frame] = id
	line := message{}.number(lineFunction, e.function(frame)).number(lineNumber, uint64(frame.Line))
	location := message{}.number(locationID, id).number(locationMapping, onlyMapping).bytes(locationLine, line)
	e.out = e.out.bytes(profileLocation, location)
	return id
}

// function returns the id of a frame's function. A frame that is no code has its kind for a file, such as "<layer>",
// by which pprof can show or hide it.
func (e *encoder) function(frame calltree.Frame) uint64 {
	frame.Line = 0
	id, known := e.functions[frame]
	if known {
		return id
	}
	id = uint64(len(e.functions) + 1)
	e.functions[frame] = id
	file := frame.File
	if file == "" {
		file = "<" + string(frame.Kind) + ">"
	}
	function := message{}.number(functionID, id).number(functionName, e.text(frame.Name))
	function = function.number(functionFile, e.text(file))
	e.out = e.out.bytes(profileFunction, function)
	return id
}
