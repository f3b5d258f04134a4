// Compares the front library's declarations with NVIDIA's, and prints its table.
//
// For each line "name version" of its input, it prints the function's kind, whether it is passed on as a short call,
// and the numbers of its arguments for the stream, the object, the destination and the size. It prints zeros for a
// function with no row.

#include "front_functions.c"

#include <cuda.h>

#include "cuda_faults.h"

#define SAME_VALUE(name) _Static_assert((long)CUDA_ABI_##name == (long)CU_##name, #name)
#define SAME_PLACE(ours, our_field, theirs, their_field) \
	_Static_assert(offsetof(struct ours, our_field) == offsetof(theirs, their_field), #their_field)

_Static_assert((int)CUDA_ABI_ERROR_NOT_FOUND == (int)CUDA_ERROR_NOT_FOUND, "NOT_FOUND");
_Static_assert((int)CUDA_ABI_ERROR_NOT_READY == (int)CUDA_ERROR_NOT_READY, "NOT_READY");
_Static_assert((int)CUDA_ABI_ERROR_OUT_OF_MEMORY == (int)CUDA_ERROR_OUT_OF_MEMORY, "OUT_OF_MEMORY");

// Earlier releases lack some of the faults.
#if CUDA_VERSION >= 12080
#define SAME_FAULT(name, number) _Static_assert(CUDA_ERROR_##name == number, #name);
OTELGPU_CUDA_FAULTS(SAME_FAULT)
#endif

SAME_VALUE(GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
SAME_VALUE(STREAM_NON_BLOCKING);
SAME_VALUE(STREAM_CAPTURE_STATUS_NONE);
SAME_VALUE(STREAM_CAPTURE_MODE_RELAXED);
SAME_VALUE(EVENT_DEFAULT);
SAME_VALUE(EVENT_DISABLE_TIMING);
SAME_VALUE(POINTER_ATTRIBUTE_MEMORY_TYPE);
SAME_VALUE(MEMORYTYPE_HOST);
SAME_VALUE(MEMORYTYPE_UNIFIED);

SAME_PLACE(cuda_launch_config, stream, CUlaunchConfig, hStream);

#define SAME_COPY(ours, theirs) \
	SAME_PLACE(ours, from.memory_type, theirs, srcMemoryType); \
	SAME_PLACE(ours, to.memory_type, theirs, dstMemoryType); \
	SAME_PLACE(ours, from.host, theirs, srcHost); \
	SAME_PLACE(ours, to.host, theirs, dstHost); \
	SAME_PLACE(ours, width, theirs, WidthInBytes); \
	SAME_PLACE(ours, height, theirs, Height)
SAME_COPY(cuda_copy_2d, CUDA_MEMCPY2D);
SAME_COPY(cuda_copy_3d, CUDA_MEMCPY3D);
SAME_COPY(cuda_copy_3d, CUDA_MEMCPY3D_PEER);
SAME_PLACE(cuda_copy_3d, depth, CUDA_MEMCPY3D, Depth);
SAME_PLACE(cuda_copy_3d, depth, CUDA_MEMCPY3D_PEER, Depth);

#if CUDA_VERSION >= 12080
SAME_VALUE(MEMCPY_OPERAND_TYPE_POINTER);
SAME_PLACE(cuda_copy_operation, to.type, CUDA_MEMCPY3D_BATCH_OP, dst.type);
SAME_PLACE(cuda_copy_operation, width, CUDA_MEMCPY3D_BATCH_OP, extent.width);
SAME_PLACE(cuda_copy_operation, depth, CUDA_MEMCPY3D_BATCH_OP, extent.depth);
_Static_assert(sizeof(struct cuda_copy_operation) == sizeof(CUDA_MEMCPY3D_BATCH_OP), "CUDA_MEMCPY3D_BATCH_OP");
#endif

_Static_assert(CUDA_VERSION <= KNOWN_VERSION, "the table has not been checked against this release");

int main(void) {
	if (CUDA_STREAM_LEGACY != CU_STREAM_LEGACY || CUDA_STREAM_PER_THREAD != CU_STREAM_PER_THREAD) return 1;
	static const struct function no_row;
	char name[MAX_SYMBOL];
	int version;
	while (scanf("%127s %d", name, &version) == 2) {
		const struct function *row = otelgpu_function_of_version(name, version);
		if (!row) row = &no_row;
		bool is_short = row->handling == AS_SHORT;
		printf("%d %d %d %d %d %d\n", row->kind, is_short, row->stream, row->object, row->destination, row->size);
	}
}
