package cuptitrace

import (
	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/capture"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuda"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuptiabi"
)

const (
	// kindWindow is the kind of the record that the injected library writes before those of each profile window.
	kindWindow = 0x7fff0001

	// windowNumber is the offset of that record's one field, a uint32 that counts from one.
	windowNumber = 4

	// kindFault is the kind of the record that tells of a dead context. Its fields are two uint32: CUDA's ordinal of
	// the device, and a CUresult.
	kindFault   = 0x7fff00f0
	faultDevice = 4
	faultResult = 8
)

// add decodes one record and adds it to the batch. first and second are what the record's pointers pointed to.
// It runs for every record, and must not allocate for the frequent kinds.
func (r *ringReader) add(batch *activity.Batch, raw cuptiabi.Raw, first, second string) {
	switch raw.Kind() {
	case cuptiabi.KindKernel, cuptiabi.KindSerialKernel:
		kernel := decodeKernel(raw, first)
		if r.definitions != r.ring.Definitions() {
			r.definitions = r.ring.Definitions()
			r.translator.stalls.noteKernel(uint32(kernel.Correlation), first)
		}
		if r.counters == nil || !r.counters.takeKernel(batch, &kernel) {
			r.translator.AddWork(batch, &kernel)
		}
	case cuptiabi.KindDriverAPI, cuptiabi.KindRuntimeAPI:
		call := decodeCall(raw, first)
		if r.counters == nil || !r.counters.takeCall(batch, &call) {
			r.translator.AddCall(batch, &call)
		}
	case cuptiabi.KindExternalCorrelation:
		stack := raw.U32(cuptiabi.ExternalStack)
		r.translator.AddExternalID(stack, raw.U64(cuptiabi.ExternalID), raw.U32(cuptiabi.ExternalCorrelation))
	case cuptiabi.KindMemcpy:
		work := decodeTransfer(raw, activity.Memcpy, &cuptiabi.TransferWork)
		work.Direction = Direction(raw.U8(cuptiabi.MemcpyKind))
		work.HostMemory = HostMemory(raw.U8(cuptiabi.MemcpySource), raw.U8(cuptiabi.MemcpyDestination))
		r.addUnlessReplay(batch, &work)
	case cuptiabi.KindMemset:
		work := decodeTransfer(raw, activity.Memset, &cuptiabi.TransferWork)
		r.addUnlessReplay(batch, &work)
	case cuptiabi.KindPeerMemcpy:
		work := decodeTransfer(raw, activity.Memcpy, &cuptiabi.PeerMemcpyWork)
		work.Direction = activity.PeerToPeer
		r.translator.AddWork(batch, &work)
	case cuptiabi.KindGraph:
		work := decodeWork(raw, activity.Graph, &cuptiabi.GraphWork)
		r.translator.AddWork(batch, &work)
		r.wholeGraphs++
	case cuptiabi.KindMemory:
		allocation := decodeAllocation(raw)
		r.translator.stalls.noteBytes(raw.U32(cuptiabi.MemoryCorrelation), allocation.Bytes)
		AddAllocation(batch, raw.U32(cuptiabi.MemoryKind), allocation)
	case cuptiabi.KindDevice:
		AddDevice(batch, decodeDevice(raw, first))
	case kindWindow:
		r.translator.BeginWindow(raw.U32(windowNumber))
	case kindFault:
		batch.Failures = append(batch.Failures, decodeFault(raw))
	case capture.KindReport:
		if r.counters == nil {
			r.counters = newKernelCounters(r.translator)
		}
		r.counters.takeReport(batch, decodeReport(raw, first, second))
	case cuptiabi.KindContext, cuptiabi.KindName, cuptiabi.KindMarker, cuptiabi.KindOverhead, cuptiabi.KindEvent,
		cuptiabi.KindStream, cuptiabi.KindSynchronization, cuptiabi.KindMemoryPool, cuptiabi.KindDeviceGraph:
		// Another user of CUPTI has enabled these. They are known to be of no use here, and so are no loss.
	default:
		r.unknown++
	}
}

// addUnlessReplay leaves out the copies and sets with which CUPTI restores memory between a kernel's passes.
func (r *ringReader) addUnlessReplay(batch *activity.Batch, work *activity.Record) {
	if r.counters == nil || !r.counters.isMeasured(uint32(work.Correlation)) {
		r.translator.AddWork(batch, work)
	}
}

func decodeWork(raw cuptiabi.Raw, kind activity.Kind, at *cuptiabi.WorkOffsets) activity.Record {
	return activity.Record{
		Kind:        kind,
		Device:      raw.U32(at.Device),
		Stream:      uint64(raw.U32(at.Stream)),
		Correlation: uint64(raw.U32(at.Correlation)),
		Start:       raw.Time(at.Start),
		End:         raw.Time(at.End),
		Graph:       uint64(raw.U32(at.Graph)),
		Node:        raw.U64(at.GraphNode),
	}
}

func decodeKernel(raw cuptiabi.Raw, name string) activity.Record {
	kernel := decodeWork(raw, activity.Kernel, &cuptiabi.KernelWork)
	kernel.Name = name
	kernel.Grid = raw.Dims(cuptiabi.KernelGrid)
	kernel.Block = raw.Dims(cuptiabi.KernelBlock)
	kernel.Registers = raw.U16(cuptiabi.KernelRegisters)
	kernel.SharedMemory = raw.U32(cuptiabi.KernelStaticShared) + raw.U32(cuptiabi.KernelDynamicShared)
	return kernel
}

func decodeTransfer(raw cuptiabi.Raw, kind activity.Kind, at *cuptiabi.WorkOffsets) activity.Record {
	work := decodeWork(raw, kind, at)
	work.Bytes = raw.U64(cuptiabi.TransferBytes)
	return work
}

func decodeCall(raw cuptiabi.Raw, name string) Call {
	return Call{
		Name:        name,
		Start:       raw.Time(cuptiabi.APIStart),
		End:         raw.Time(cuptiabi.APIEnd),
		Thread:      raw.U32(cuptiabi.APIThread),
		Correlation: raw.U32(cuptiabi.APICorrelation),
		Result:      raw.U32(cuptiabi.APIResult),
		Runtime:     raw.Kind() == cuptiabi.KindRuntimeAPI,
	}
}

// decodeFault leaves the time at zero, for which the bridge takes that of the batch.
func decodeFault(raw cuptiabi.Raw) activity.Failure {
	return activity.Failure{
		Kind:      activity.DeviceFault,
		Device:    raw.U32(faultDevice),
		HasDevice: true,
		Error:     cuda.ErrorName(raw.U32(faultResult), false),
	}
}

func decodeAllocation(raw cuptiabi.Raw) activity.Allocation {
	return activity.Allocation{
		Device:  raw.U32(cuptiabi.MemoryDeviceID),
		Address: raw.U64(cuptiabi.MemoryAddress),
		Bytes:   raw.U64(cuptiabi.MemoryBytes),
		Time:    raw.Time(cuptiabi.MemoryTime),
		Freed:   raw.U32(cuptiabi.MemoryOperation) == cuptiabi.MemoryReleased,
	}
}

func decodeDevice(raw cuptiabi.Raw, name string) Device {
	return Device{
		ID:      raw.U32(cuptiabi.DeviceID),
		Name:    name,
		UUID:    raw.Bytes16(cuptiabi.DeviceUUID),
		Visible: raw.U8(cuptiabi.DeviceVisible) != 0,
		MIG:     raw.U8(cuptiabi.DeviceMIG) != 0,
		MIGUUID: raw.Bytes16(cuptiabi.DeviceMIGUUID),
	}
}
