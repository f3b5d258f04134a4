// The devices and their memory, which has addresses and sizes but no contents.

#include <stdio.h>
#include <string.h>

#include "driver.h"

#define MEMORY_SIZE (UINT64_C(16) << 30)

// A device address is DEVICE_ADDRESS, plus the allocation's size times DEVICE_COUNT, plus the device.
#define DEVICE_ADDRESS (UINT64_C(1) << 60)

// All pinned memory has this address.
#define PINNED_ADDRESS (UINT64_C(1) << 59)

enum { POINTER_MEMORY_TYPE = 2 };

static size_t used_bytes[DEVICE_COUNT];

int check_device(int device) { return device >= 0 && device < DEVICE_COUNT ? SUCCESS : INVALID_DEVICE; }

bool is_device_address(CUdeviceptr address) { return address >= DEVICE_ADDRESS; }

void leak_memory(int device, size_t bytes) {
	if (bytes > MEMORY_SIZE - used_bytes[device]) harm("CUPTI has used up a device's memory");
	used_bytes[device] += bytes;
}

int cuDeviceGet(int *device, int ordinal) {
	ENTER();
	TRY(check_device(ordinal));
	*device = ordinal;
	return SUCCESS;
}

int cuDeviceGetCount(int *count) {
	ENTER();
	*count = DEVICE_COUNT;
	return SUCCESS;
}

int cuDeviceGetName(char *name, int size, int device) {
	ENTER();
	TRY(check_device(device));
	snprintf(name, (size_t)size, DEVICE_NAME);
	return SUCCESS;
}

int cuDeviceGetUuid(uint8_t *uuid, int device) {
	ENTER();
	TRY(check_device(device));
	memset(uuid, 0, 16);
	uuid[0] = UUID_FIRST_BYTE;
	uuid[15] = (uint8_t)device;
	return SUCCESS;
}

int cuDeviceGetUuid_v2(uint8_t *uuid, int device) { return cuDeviceGetUuid(uuid, device); }

int cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
	ENTER();
	struct context *context;
	TRY(current_context(&context));
	check_unsafe_call("cuMemAlloc broke a capture");
	if (bytes > MEMORY_SIZE - used_bytes[context->device]) return OUT_OF_MEMORY;
	used_bytes[context->device] += bytes;
	*address = DEVICE_ADDRESS + bytes * DEVICE_COUNT + (unsigned)context->device;
	return SUCCESS;
}

int cuMemFree_v2(CUdeviceptr address) {
	ENTER();
	struct context *context;
	TRY(current_context(&context));
	check_unsafe_call("cuMemFree broke a capture");
	if (!is_device_address(address)) return INVALID_VALUE;
	TRY(wait_until(context, context->busy_until));
	used_bytes[address % DEVICE_COUNT] -= (address - DEVICE_ADDRESS) / DEVICE_COUNT;
	return SUCCESS;
}

int cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
	ENTER();
	struct context *context;
	TRY(current_context(&context));
	*free_bytes = MEMORY_SIZE - used_bytes[context->device];
	*total_bytes = MEMORY_SIZE;
	return SUCCESS;
}

int cuMemHostAlloc(void **address, size_t bytes, unsigned flags) {
	ENTER();
	struct context *context;
	TRY(current_context(&context));
	if (flags) return INVALID_VALUE;
	if (bytes > MEMORY_SIZE) return OUT_OF_MEMORY;
	*address = (void *)PINNED_ADDRESS;
	return SUCCESS;
}

int cuPointerGetAttributes(unsigned count, int *attributes, void **values, CUdeviceptr address) {
	ENTER();
	if (count != 1 || *attributes != POINTER_MEMORY_TYPE) return INVALID_VALUE;
	unsigned *type = *values;
	*type = 0;
	if (address == PINNED_ADDRESS) *type = MEMORY_HOST;
	if (is_device_address(address)) *type = MEMORY_DEVICE;
	return SUCCESS;
}
