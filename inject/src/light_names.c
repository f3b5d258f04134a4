#define _GNU_SOURCE
#include "light_names.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base.h"
#include "driver.h"
#include "events.h"

enum {
	SLOTS = 1 << 15,
	MAX_NAMES = SLOTS / 2,
	MAX_BYTES = 4 << 20, // of all names together
};

// A name's number is its slot in this hash table. Slot zero is not used, and a slot that is filled never changes.
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static const char *names[SLOTS];
static bool is_of_nccl[SLOTS];
static size_t name_count;
static size_t name_bytes;

// This is under the state lock.
static bool announced[SLOTS];

// A launch takes either a CUfunction or a CUkernel, and each has its own way to the name.
static const char *name_of(void *kernel) {
	if (!otelgpu_driver.function_name || !otelgpu_driver.kernel_name) return NULL;
	const char *name = NULL;
	int error = otelgpu_driver.function_name(&name, kernel);
	if (error) error = otelgpu_driver.kernel_name(&name, kernel);
	return error ? NULL : name;
}

// Returns the slot that has a name, or else the empty one in which it belongs.
static size_t slot_of(const char *name, size_t length) {
	size_t slot = hash_bytes(name, length) % SLOTS;
	while (!slot || (names[slot] && strncmp(names[slot], name, MAX_SYMBOL) != 0)) slot = (slot + 1) % SLOTS;
	return slot;
}

uint16_t otelgpu_kernel_number(void *kernel) {
	const char *name = name_of(kernel);
	if (!name) return 0;
	size_t length = strnlen(name, MAX_SYMBOL);
	pthread_mutex_lock(&table_lock);
	size_t slot = slot_of(name, length);
	if (!names[slot] && name_count < MAX_NAMES && name_bytes + length <= MAX_BYTES) {
		names[slot] = strndup(name, length);
		is_of_nccl[slot] = strstr(name, "nccl") != NULL;
		name_count++;
		name_bytes += length;
	}
	uint16_t number = names[slot] ? (uint16_t)slot : 0;
	pthread_mutex_unlock(&table_lock);
	return number;
}

bool otelgpu_kernel_may_be_collective(uint16_t number) { return !number || is_of_nccl[number]; }

bool otelgpu_kernel_announce(uint16_t number) {
	if (!number || announced[number]) return true;
	announced[number] = otelgpu_event_symbol(number, names[number]);
	return announced[number];
}

void otelgpu_kernels_restate(void) { memset(announced, 0, sizeof announced); }
