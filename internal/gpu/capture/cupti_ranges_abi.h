// The ABI of CUPTI's callbacks and of its range profiler, from 12.6 on. The layout
// tests compare it with NVIDIA's headers.
#ifndef OTELGPU_CUPTI_RANGES_ABI_H
#define OTELGPU_CUPTI_RANGES_ABI_H

#include <stddef.h>
#include <stdint.h>

enum {
	ABI_CB_DOMAIN_RESOURCE = 3,
	ABI_CBID_RESOURCE_CONTEXT_CREATED = 1,
	ABI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING = 2,
	ABI_CBID_RESOURCE_GRAPHNODE_CREATED = 13,
	ABI_CBID_RESOURCE_GRAPHNODE_CLONED = 20,
	ABI_API_ENTER = 0,

	ABI_ERROR_OUT_OF_MEMORY = 8,
	ABI_ERROR_API_NOT_IMPLEMENTED = 11,
	ABI_ERROR_HARDWARE_BUSY = 26,
	ABI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED = 39,
	ABI_ERROR_UNKNOWN = 999,

	ABI_CUDA_ERROR_STREAM_CAPTURE_INVALIDATED = 901,
	ABI_CUDA_ERROR_STREAM_CAPTURE_UNJOINED = 904,

	ABI_PROFILER_TYPE_RANGE_PROFILER = 0,
	ABI_AUTO_RANGE = 1,
	ABI_KERNEL_REPLAY = 2,
};

// A CUpti_CallbackData.
struct abi_call {
	uint32_t site;
	const char *function;
	const void *arguments;
	const int *result;
	const char *symbol;
	void *context;
	uint32_t context_id;
	uint64_t *scratch;
	uint32_t correlation;
};

// A CUpti_ResourceData.
struct abi_resource {
	void *context;
	void *stream;
	const void *descriptor;
};

// The start of a CUpti_GraphData, which describes the resource in the callbacks of graphs.
struct abi_graph {
	void *graph;
	void *original_graph;
	void *node;
	void *original_node;
};

// The dimensions of a launch. They follow the function in the arguments of a launch,
// and begin a CUlaunchConfig.
struct abi_shape {
	uint32_t grid[3], block[3], shared_memory;
};

// Each call of the profiler takes one of these. Its size ends with its last field.
#define ABI_PARAMS(name, fields) struct abi_##name { size_t struct_size; void *reserved; fields }
#define ABI_SIZE(name, last) (offsetof(struct abi_##name, last) + sizeof ((struct abi_##name *)0)->last)

ABI_PARAMS(initialize, );
ABI_PARAMS(chip, size_t device; const char *name;);
ABI_PARAMS(availability,
	void *context;
	size_t size;
	uint8_t *image;
	uint8_t device_counters;);
ABI_PARAMS(host,
	uint32_t type;
	const char *chip;
	const uint8_t *availability;
	void *host;);
ABI_PARAMS(add, void *host; const char **names; size_t count;);
ABI_PARAMS(config_size, void *host; size_t size;);
ABI_PARAMS(config, void *host; size_t size; uint8_t *image;);
ABI_PARAMS(evaluate,
	void *host;
	const uint8_t *data;
	size_t size;
	size_t range;
	const char **names;
	size_t count;
	double *values;);
ABI_PARAMS(object, void *object;);
ABI_PARAMS(enable, void *context; void *object;);
ABI_PARAMS(data_size,
	void *object;
	const char **names;
	size_t count;
	size_t ranges;
	uint32_t nodes;
	size_t size;);
ABI_PARAMS(data, void *object; size_t size; uint8_t *data;);
ABI_PARAMS(set_config,
	void *object;
	size_t config_size;
	const uint8_t *config;
	size_t size;
	uint8_t *data;
	uint32_t range;
	uint32_t replay;
	size_t ranges;
	uint16_t levels;
	uint16_t min_level;
	size_t pass;
	uint16_t level;);
ABI_PARAMS(stop,
	void *object;
	size_t pass;
	size_t level;
	uint8_t all_passes;);
ABI_PARAMS(decode, void *object; size_t dropped;);
ABI_PARAMS(info, const uint8_t *data; size_t size; size_t ranges;);

#endif
