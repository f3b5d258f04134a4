// The front library, and the functions of NVIDIA's driver that light mode calls. Each returns a CUresult.
//
// These functions do not pass the gate. So a thread calls them only inside it, unless it is the one that closes it.
#ifndef OTELGPU_DRIVER_H
#define OTELGPU_DRIVER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "front.h"

#pragma GCC visibility push(hidden)

struct driver {
	int queues; // the number of a device's queues, which the streams of a context share

	int (*current_context)(void **context);
	int (*push_context)(void *context);
	int (*pop_context)(void **context);
	int (*current_device)(int *device);
	int (*primary_context_state)(int device, unsigned *flags, int *active);
	int (*retain_primary_context)(void **context, int device);
	int (*release_primary_context)(int device);
	int (*device_count)(int *count);
	int (*device_name)(char *name, int size, int device);
	int (*device_uuid)(uint8_t uuid[16], int device);
	int (*instance_uuid)(uint8_t uuid[16], int device);
	int (*memory)(size_t *free, size_t *total);
	int (*pointer_attributes)(unsigned count, int *attributes, void **values, const void *pointer);
	int (*error_name)(int error, const char **name);
	int (*stream_context)(void *stream, void **context);
	int (*stream_flags)(void *stream, unsigned *flags);
	int (*stream_id)(void *stream, unsigned long long *id);
	int (*query_stream)(void *stream);
	int (*capture_status)(void *stream, int *status);
	int (*exchange_capture_mode)(int *mode);
	int (*create_event)(void **event, unsigned flags);
	int (*record_event)(void *event, void *stream);
	int (*query_event)(void *event);
	int (*time_between)(float *milliseconds, void *start, void *end);

	// These are NULL in a driver that is older than the version of CUDA beside them.
	int (*function_name)(const char **name, void *function);  // 12.3
	int (*kernel_name)(const char **name, void *kernel);      // 12.3
	int (*context_of_green)(void **context, void *green);     // 12.4
	int (*record_context_event)(void *context, void *event);  // 12.5
};

// These two are set once, before the front library has an observer.
extern struct driver otelgpu_driver;
extern const struct front *otelgpu_front;

// Finds the front library, within a call of cuInit. Returns false if that call did not come through it.
bool otelgpu_driver_find_front(void);

// Looks up the driver's functions. Returns the name of one that it lacks and light mode needs, or NULL.
const char *otelgpu_driver_bind(void);

// Returns the name of a result other than success, such as CUDA_ERROR_OUT_OF_MEMORY.
const char *otelgpu_driver_error_name(int error);

// Makes a context current, and returns what to pass to otelgpu_driver_restore_context.
bool otelgpu_driver_use_context(void *context);
void otelgpu_driver_restore_context(bool changed);

// Lets the calling thread read events without breaking another thread's capture of a graph. Returns the mode to pass
// to otelgpu_driver_restore_capture_mode.
int otelgpu_driver_relax_capture_mode(void);
void otelgpu_driver_restore_capture_mode(int mode);

#pragma GCC visibility pop

#endif
