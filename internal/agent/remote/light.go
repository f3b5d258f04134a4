package remote

import (
	"bytes"
	"math"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/vendors"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// maxSymbol bounds the bytes of a kernel's symbol.
	maxSymbol = 16_000
	// maxSymbolBytes bounds what all symbols hold together. A further kernel has no name.
	maxSymbolBytes = 16 << 20
	// talliesPerBlock is how many tallies are allocated at once.
	talliesPerBlock = 1024
)

// lightEvents decodes the events of light mode.
type lightEvents struct {
	// active says that the process has reported a capture level, and so is in light mode.
	active bool

	symbols     []string // by number
	symbolBytes int

	// unnamed are the tallies of this read whose symbols have not come. A new reader finds the runs that its
	// predecessor left before it finds the symbols that the library has said again.
	unnamed []unnamedTally

	// spare is the unused end of a block of tallies. A block is never reused, so that a run's tallies may be kept.
	spare []activity.Tally

	malformed uint64 // the runs of this read that were too short to have a tally
}

type unnamedTally struct {
	tally  *activity.Tally
	number uint16
}

// addRun completes a run from the body of its event.
func (l *lightEvents) addRun(b *activity.Batch, run activity.Run, body []byte) {
	if len(body) < runTallies+tallySize {
		l.malformed++
		return
	}
	run.Start = int64(order.Uint64(body[runStart:]))
	run.End = int64(order.Uint64(body[runEnd:]))
	run.Stream = order.Uint64(body[runStream:])
	run.Device = order.Uint32(body[runDevice:])
	run.Untimed = order.Uint32(body[runFlags:])&flagUntimed != 0

	data := body[runTallies:]
	run.Tallies = l.newTallies(len(data) / tallySize)
	for i := range run.Tallies {
		l.decodeTally(&run.Tallies[i], data[i*tallySize:])
	}
	b.Runs = append(b.Runs, run)
}

func (l *lightEvents) newTallies(n int) []activity.Tally {
	if len(l.spare) < n {
		l.spare = make([]activity.Tally, max(n, talliesPerBlock))
	}
	tallies := l.spare[:n:n]
	l.spare = l.spare[n:]
	return tallies
}

func (l *lightEvents) decodeTally(tally *activity.Tally, data []byte) {
	number := order.Uint16(data[tallyName:])
	*tally = activity.Tally{
		Kind:       activity.Kind(data[tallyKind]),
		Direction:  activity.Direction(data[tallyCopy] & directionMask),
		HostMemory: activity.HostMemory(data[tallyCopy] >> hostMemoryShift),
		Count:      order.Uint32(data[tallyCount:]),
		Name:       l.symbol(number),
		Bytes:      order.Uint64(data[tallyBytes:]),
	}
	if number != 0 && tally.Name == "" {
		l.unnamed = append(l.unnamed, unnamedTally{tally, number})
	}
}

// symbol returns the symbol with a number, or the empty string if that is unknown.
func (l *lightEvents) symbol(number uint16) string {
	if int(number) >= len(l.symbols) {
		return ""
	}
	return l.symbols[number]
}

// defineSymbol gives a number its symbol, or none if the symbols would hold too much.
func (l *lightEvents) defineSymbol(number uint64, symbol []byte) {
	if number == 0 || number > math.MaxUint16 {
		return
	}
	for uint64(len(l.symbols)) <= number {
		l.symbols = append(l.symbols, "")
	}
	symbol = symbol[:min(len(symbol), maxSymbol)]
	l.symbolBytes -= len(l.symbols[number])
	if l.symbolBytes+len(symbol) > maxSymbolBytes {
		symbol = nil
	}
	l.symbolBytes += len(symbol)
	l.symbols[number] = string(symbol)
}

func (l *lightEvents) addLevel(b *activity.Batch, level uint64, time int64, body []byte) {
	if len(body) < levelSize || level > math.MaxUint8 || !activity.Level(level).Valid() {
		return
	}
	l.active = true
	b.Levels = append(b.Levels, activity.LevelChange{
		Time:  time,
		Level: activity.Level(level),
		Pause: int64(order.Uint64(body[levelPause:])),
	})
}

// finish ends a read.
func (l *lightEvents) finish(b *activity.Batch) {
	for _, u := range l.unnamed {
		u.tally.Name = l.symbol(u.number)
	}
	l.unnamed = nil
	if l.malformed > 0 {
		b.Lost = append(b.Lost, activity.Count{Reason: semconv.ReasonInvalid, N: l.malformed})
		l.malformed = 0
	}
}

// addDevice describes the device with a CUDA ordinal.
func (e *events) addDevice(b *activity.Batch, ordinal uint64, body []byte) {
	if len(body) < deviceModel || ordinal > math.MaxUint32 {
		return
	}
	card := [16]byte(body[deviceUUID:])
	instance := [16]byte(body[deviceInstanceUUID:])
	model, _, _ := bytes.Cut(body[deviceModel:], []byte{0})
	b.Devices = append(b.Devices, vendors.DescribeCUDADevice(uint32(ordinal), card, instance, e.text(model)))
}

// addLaunch completes a launch in a profile window from the body of its event.
func addLaunch(b *activity.Batch, launch activity.Launch, body []byte) {
	if len(body) < launchSize {
		return
	}
	launch.Correlation = order.Uint64(body[launchCorrelation:])
	launch.Many = order.Uint32(body[launchFlags:])&flagMany != 0
	b.Launches = append(b.Launches, launch)
}
