// The little of the CUDA driver's ABI that light mode needs. A layout test compares it with NVIDIA's headers.
#ifndef OTELGPU_CUDA_ABI_H
#define OTELGPU_CUDA_ABI_H

#include <stddef.h>
#include <stdint.h>

// The handles of the two default streams. The null stream stands for one of them, by the form of the function.
#define CUDA_STREAM_LEGACY ((void *)1)
#define CUDA_STREAM_PER_THREAD ((void *)2)

enum {
	CUDA_ABI_ERROR_OUT_OF_MEMORY = 2,
	CUDA_ABI_ERROR_NOT_FOUND = 500,
	CUDA_ABI_ERROR_NOT_READY = 600,

	CUDA_ABI_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM = 2,
	CUDA_ABI_STREAM_NON_BLOCKING = 1,
	CUDA_ABI_STREAM_CAPTURE_STATUS_NONE = 0,
	CUDA_ABI_STREAM_CAPTURE_MODE_RELAXED = 2,
	CUDA_ABI_EVENT_DEFAULT = 0,
	CUDA_ABI_EVENT_DISABLE_TIMING = 2,

	CUDA_ABI_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
	CUDA_ABI_MEMORYTYPE_HOST = 1,
	CUDA_ABI_MEMORYTYPE_UNIFIED = 4,
	CUDA_ABI_MEMCPY_OPERAND_TYPE_POINTER = 1,
};

// The start of CUlaunchConfig.
struct cuda_launch_config {
	unsigned grid[3];
	unsigned block[3];
	unsigned shared_memory;
	void *stream;
};

// CUDA_MEMCPY2D.
struct cuda_copy_2d {
	struct {
		size_t position[2];
		int memory_type;
		void *host;
		uint64_t rest[3];
	} from, to;
	size_t width; // in bytes
	size_t height;
};

// CUDA_MEMCPY3D and CUDA_MEMCPY3D_PEER.
struct cuda_copy_3d {
	struct {
		size_t position[4];
		int memory_type;
		void *host;
		uint64_t rest[5];
	} from, to;
	size_t width; // in bytes
	size_t height;
	size_t depth;
};

// CUDA_MEMCPY3D_BATCH_OP.
struct cuda_copy_operation {
	struct {
		int type;
		uint64_t rest[4];
	} from, to;
	size_t width; // in bytes between two pointers, and otherwise in an array's elements
	size_t height;
	size_t depth;
	unsigned rest[2];
};

#endif
