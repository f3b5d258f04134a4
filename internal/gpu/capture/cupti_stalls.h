// Says which API functions, other than launches, can hold their thread and so explain a gap on a device.
#ifndef OTELGPU_CUPTI_STALLS_H
#define OTELGPU_CUPTI_STALLS_H

#include <stdbool.h>
#include <string.h>

// Each recorded call costs the program time. So this leaves out what is frequent and hardly ever blocks, such as
// cudaEventQuery, cudaFreeAsync and cuKernelGetFunction. internal/base/apiname has the same rule in Go.
static inline bool otelgpu_can_stall(const char *name) {
	static const char *const beginnings[] = {
		// Allocations.
		"Malloc", "MemAlloc", "MemCreate", "MemMap", "MemSetAccess", "MemHostAlloc", "MemHostRegister",
		"HostAlloc", "HostRegister",
		// Releases.
		"Free", "MemFree", "MemRelease", "MemUnmap", "MemPoolTrim", "MemHostUnregister", "HostUnregister",
		// Loads.
		"ModuleLoad", "ModuleGetFunction", "LibraryLoad", "LibraryGetModule", "FuncLoad", "LinkAdd", "LinkComplete",
		// Builds of graphs.
		"GraphInstantiate", "GraphExecUpdate", "GraphUpload", "StreamEndCapture",
	};
	if (strncmp(name, "cu", strlen("cu")) != 0 || strstr(name, "FreeAsync")) return false;
	if (strstr(name, "Synchronize")) return true;
	const char *rest = name + (strncmp(name, "cuda", strlen("cuda")) == 0 ? strlen("cuda") : strlen("cu"));
	for (size_t i = 0; i < sizeof beginnings / sizeof *beginnings; i++) {
		if (strncmp(rest, beginnings[i], strlen(beginnings[i])) == 0) return true;
	}
	return false;
}

#endif
