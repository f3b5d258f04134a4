// Says which results of CUDA's driver mean that a context has died. A layout test compares them with NVIDIA's headers.
#ifndef OTELGPU_CUDA_FAULTS_H
#define OTELGPU_CUDA_FAULTS_H

#include <stdbool.h>

// These are the results, each without the prefix CUDA_ERROR_. bridge/internal/failure has the same by their names.
#define OTELGPU_CUDA_FAULTS(FAULT) \
	FAULT(ECC_UNCORRECTABLE, 214) \
	FAULT(NVLINK_UNCORRECTABLE, 220) \
	FAULT(CONTAINED, 226) \
	FAULT(ILLEGAL_ADDRESS, 700) \
	FAULT(LAUNCH_TIMEOUT, 702) \
	FAULT(ASSERT, 710) \
	FAULT(HARDWARE_STACK_ERROR, 714) \
	FAULT(ILLEGAL_INSTRUCTION, 715) \
	FAULT(MISALIGNED_ADDRESS, 716) \
	FAULT(INVALID_ADDRESS_SPACE, 717) \
	FAULT(INVALID_PC, 718) \
	FAULT(LAUNCH_FAILED, 719) \
	FAULT(TENSOR_MEMORY_LEAK, 721)

#define OTELGPU_FAULT_CASE(name, number) case number:

static inline bool otelgpu_is_fault(int result) {
	switch (result) {
	OTELGPU_CUDA_FAULTS(OTELGPU_FAULT_CASE) return true;
	default: return false;
	}
}

#endif
