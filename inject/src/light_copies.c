#include "light_copies.h"

#include "cuda_abi.h"
#include "driver.h"

// Returns UNKNOWN_MEMORY for a pointer that is not to host memory.
static enum host_memory host_memory_at(const void *pointer) {
	if (!pointer) return UNKNOWN_MEMORY;
	int attribute = CUDA_ABI_POINTER_ATTRIBUTE_MEMORY_TYPE;
	unsigned type = 0;
	void *value = &type;
	// Unlike cuPointerGetAttribute, this succeeds for memory that the driver does not know, and gives it no type.
	int error = otelgpu_driver.pointer_attributes(1, &attribute, &value, pointer);
	if (error) return UNKNOWN_MEMORY;
	if (!type) return PAGEABLE;
	return type == CUDA_ABI_MEMORYTYPE_HOST ? PINNED : UNKNOWN_MEMORY;
}

void otelgpu_copy_examine(struct driver_call *call) {
	bool may_be_in = call->direction == HOST_TO_DEVICE || call->direction == UNKNOWN_DIRECTION;
	bool may_be_out = call->direction == DEVICE_TO_HOST || call->direction == UNKNOWN_DIRECTION;
	enum host_memory source = may_be_in ? host_memory_at(call->object) : UNKNOWN_MEMORY;
	enum host_memory destination = may_be_out ? host_memory_at(call->destination) : UNKNOWN_MEMORY;
	if (source && destination) {
		call->direction = HOST_TO_HOST;
		return;
	}
	call->host_memory = (uint8_t)(source ? source : destination);
	// The other end of a shape may be anywhere, and has not been asked about.
	if (!call->object || !call->destination) return;
	if (source) call->direction = HOST_TO_DEVICE;
	if (destination) call->direction = DEVICE_TO_HOST;
}
