package nvml

import (
	"errors"
	"unsafe"
)

// maxProcesses bounds the list that is asked for.
const maxProcesses = 1 << 16

// readMemory prefers the newer call, which alone leaves out what the driver reserves, as nvidia-smi does.
func readMemory(r *pass) error {
	memory := memoryV2{version: memoryVersion}
	err := r.library.call("nvmlDeviceGetMemoryInfo_v2", r.handle, uintptr(unsafe.Pointer(&memory)))
	if lacking(err) {
		var old memoryV1
		old, err = get[memoryV1](r.library, "nvmlDeviceGetMemoryInfo", r.handle)
		memory.total = old.total
		memory.used = old.used
	}
	if err != nil {
		return err
	}
	if memory.total == 0 {
		return absence("the device has no memory of its own")
	}
	r.Memory(memory.used, memory.total)
	return nil
}

func readProcesses(r *pass) error {
	processes, err := r.library.processes(r.handle)
	if err != nil {
		return err
	}
	used := map[uint32]uint64{} // In a sandbox, several processes may have one pid.
	for _, p := range processes {
		if p.usedGpuMemory != notAvailable {
			used[p.pid] += p.usedGpuMemory
		}
	}
	r.pids = r.Processes(len(processes), used)
	return nil
}

// processes lists the processes that compute on a device, with more room each time that the list does not fit.
func (l library) processes(handle uintptr) ([]processInfo, error) {
	const (
		current = "nvmlDeviceGetComputeRunningProcesses_v3"
		words   = int(unsafe.Sizeof(processInfo{}) / 8)
	)
	function := l.newest(current, "nvmlDeviceGetComputeRunningProcesses_v2")
	// The first drivers of series 535 write a word more, and these two functions
	// tell them apart. There is always room for that word.
	stride := words
	if function == current && l.Func("nvmlDeviceGetConfComputeMemSizeInfo") != 0 &&
		l.Func("nvmlDeviceGetRunningProcessDetailList") == 0 {
		stride++
	}
	room := uint32(64)
	for {
		buffer := make([]uint64, int(room)*(words+1))
		count := room
		err := l.call(function, handle, uintptr(unsafe.Pointer(&count)), uintptr(unsafe.Pointer(&buffer[0])))
		if errors.Is(err, errInsufficientSize) && room < maxProcesses {
			room = 2 * min(max(count, room), maxProcesses/2)
			continue
		}
		if err != nil {
			return nil, err
		}
		processes := make([]processInfo, min(count, room))
		for i := range processes {
			processes[i] = *(*processInfo)(unsafe.Pointer(&buffer[i*stride]))
		}
		return processes, nil
	}
}
