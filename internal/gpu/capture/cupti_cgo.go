//go:build cgo && linux && (amd64 || arm64)

package capture

/*
#cgo CFLAGS: -std=gnu11
#cgo LDFLAGS: -ldl -lpthread
#include <time.h>
#include "cupti_abi.h"
#include "cupti_buffers.h"
#include "cupti_counters.h"
#include "cupti_faults.h"
#include "cupti_strategy.h"

extern uint64_t otelgpuClock(void);
extern void otelgpuCallback(void *, uint32_t, uint32_t, void *);

static struct otelgpu_ring *make_ring(void *memory, size_t size) {
	static struct otelgpu_ring ring;
	otelgpu_ring_init(&ring, memory, size - OTELGPU_RING_HEADER);
	return &ring;
}

static int push(uint64_t id) { return otelgpu_cupti.push(ABI_EXTERNAL_CORRELATION_KIND_CUSTOM2, id); }
static int pop(void) { return otelgpu_cupti.pop(ABI_EXTERNAL_CORRELATION_KIND_CUSTOM2, NULL); }

static void on_counters(void *user, int domain, uint32_t id, const void *data) {
	otelgpu_counters_callback(domain, id, data);
}

static uintptr_t counters_address(void) { return (uintptr_t)on_counters; }

static void open_counters(const char *list, uintptr_t subscriber) {
	otelgpu_counters_open(list, (void *)subscriber);
	otelgpu_counters_want(true);
}

static int64_t monotonic(void) {
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}
*/
import "C"

import (
	"errors"
	"math"
	"sync"
	"unsafe"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/dl"
)

var loading sync.Mutex

// Load opens CUPTI. Once it has succeeded it returns the same library, whose
// callbacks may be running.
func Load(setting string) (Library, error) {
	loading.Lock()
	defer loading.Unlock()
	c := &C.otelgpu_cupti
	if c.handle == nil {
		var cause [len(c.path) + 512]C.char // A cause may repeat the library's path.
		loaded := C.otelgpu_load((*C.char)(unsafe.Pointer(dl.CString(setting))), &cause[0], C.size_t(len(cause)))
		if !loaded {
			return Library{}, errors.New(C.GoString(&cause[0]))
		}
	}
	return Library{dl.FromHandle(c.handle), C.GoString(&c.path[0]), uint32(c.version)}, nil
}

// LoadNVPerf opens the library beside CUPTI that counters need, if it is there.
func LoadNVPerf() { C.otelgpu_load_nvperf() }

// OpenBuffers starts copying records into the ring at memory, which must not be
// Go's. Times come from customClock, or if that is nil are those of activity.Now.
func OpenBuffers(memory []byte, bufferSize, heldLimit int, customClock func() int64) int32 {
	var clockFunc *C.otelgpu_clock_fn
	if customClock != nil {
		clock.Store(&customClock)
		clockFunc = (*C.otelgpu_clock_fn)(C.otelgpuClock)
	}
	ring := C.make_ring(unsafe.Pointer(&memory[0]), C.size_t(len(memory)))
	offset := C.int64_t(clockOffset())
	return int32(C.otelgpu_buffers_open(ring, C.size_t(bufferSize), C.size_t(heldLimit), clockFunc, offset))
}

// clockOffset is activity.Now less CLOCK_MONOTONIC. Both count the same clock,
// so it is a constant, taken from the tightest of some readings.
var clockOffset = sync.OnceValue(func() (offset int64) {
	tightest := int64(math.MaxInt64)
	for range 32 {
		before := activity.Now()
		monotonic := int64(C.monotonic())
		took := activity.Now() - before
		if took < tightest {
			tightest = took
			offset = before + took/2 - monotonic
		}
	}
	return offset
})

// DrainBuffers gets the last records, with capture off.
func DrainBuffers() int32 { return int32(C.otelgpu_buffers_drain()) }

// CheckForFaults comes after each periodic flush. It gets the records that a dead context holds back.
func CheckForFaults() { C.otelgpu_faults_check() }

// CloseBuffers returns once nothing writes to the ring any more.
func CloseBuffers() { C.otelgpu_buffers_close() }

// These compile only while Go and C agree.
var (
	_ [C.ABI_MAX_API_ID]bool     = APISet{}
	_ [C.OTELGPU_ANCHOR_API]bool = [AnchorAPI]bool{}

	_ [C.OTELGPU_MAX_COUNTERS]bool = [MaxCounters]bool{}
	_ [C.OTELGPU_KIND_REPORT]bool  = [KindReport]bool{}
)

// SelectAPIs records the calls of a domain whose ids are true in wanted.
func SelectAPIs(domain uint32, wanted *APISet) int32 {
	return int32(C.otelgpu_select_apis(C.int(domain), (*C.bool)(&wanted[0])))
}

// Begin sets up the tracing strategy, with capture off. early says that CUDA has not started.
func Begin(early, wholeGraphs, memory bool) int32 {
	return int32(C.otelgpu_strategy_begin(C.bool(early), C.bool(wholeGraphs), C.bool(memory)))
}

// Switch turns capture on or off.
func Switch(on bool) int32 { return int32(C.otelgpu_strategy_switch(C.bool(on))) }

// WholeGraphs reports whether graphs are traced whole, which may be left from before Begin.
func WholeGraphs() bool { return bool(C.otelgpu_strategy_whole_graphs()) }

// End undoes as much of Begin as is safe. early says that CUDA has not started.
func End(early bool) { C.otelgpu_strategy_end(C.bool(early)) }

// Unhook disables the kinds that End left on.
func Unhook() { C.otelgpu_strategy_unhook() }

// Push pushes a scope id on the calling thread.
func Push(id uint64) int32 { return int32(C.push(C.uint64_t(id))) }

// Pop undoes Push.
func Pop() int32 { return int32(C.pop()) }

// CallbackAddress returns a CUpti_CallbackFunc that calls the [Handler].
func CallbackAddress() uintptr { return uintptr(C.otelgpuCallback) }

// CountersAddress returns the CUpti_CallbackFunc that [OpenCounters] needs.
func CountersAddress() uintptr { return uintptr(C.counters_address()) }

// OpenCounters makes capture measure these counters, a list with commas, for each
// kernel. subscriber is zero if the slot was taken. Failures go to the ring.
func OpenCounters(list string, subscriber uintptr) {
	C.open_counters((*C.char)(unsafe.Pointer(dl.CString(list))), C.uintptr_t(subscriber))
}

// CloseCounters undoes OpenCounters, with capture off.
func CloseCounters() { C.otelgpu_counters_close() }

// SettleCounters waits a while for the subscriber of [OpenCounters] to be idle, and
// reports whether it may go.
func SettleCounters() bool { return bool(C.otelgpu_counters_settle()) }
