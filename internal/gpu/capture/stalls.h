// Says which functions of CUDA and HIP, other than launches, can hold their thread and so explain a gap on a device.
#ifndef OTELGPU_STALLS_H
#define OTELGPU_STALLS_H

#include <stdbool.h>
#include <string.h>

// Returns what follows the prefix of CUDA's runtime or driver or of HIP, and else an empty text.
static inline const char *otelgpu_without_library(const char *name) {
	static const char *const prefixes[] = {"cuda", "cu", "hip"};
	for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++) {
		size_t length = strlen(prefixes[i]);
		if (strncmp(name, prefixes[i], length) == 0) return name + length;
	}
	return "";
}

// Each recorded call costs the program time. So this leaves out what is frequent and hardly ever blocks, such as
// cudaEventQuery, cudaFreeAsync and cuKernelGetFunction. internal/base/apiname has the same rule in Go.
static inline bool otelgpu_can_stall(const char *name) {
	static const char *const beginnings[] = {
		// Allocations.
		"Malloc", "MemAlloc", "MemCreate", "MemMap", "MemSetAccess", "MemHostAlloc", "MemHostRegister",
		"HostAlloc", "HostRegister", "HostMalloc", "ExtMalloc",
		// Releases.
		"Free", "MemFree", "MemRelease", "MemUnmap", "MemPoolTrim", "MemHostUnregister", "HostUnregister", "HostFree",
		// Loads.
		"ModuleLoad", "ModuleGetFunction", "LibraryLoad", "LibraryGetModule", "FuncLoad", "LinkAdd", "LinkComplete",
		// Builds of graphs.
		"GraphInstantiate", "GraphExecUpdate", "GraphUpload", "StreamEndCapture",
	};
	const char *rest = otelgpu_without_library(name);
	if (strstr(rest, "FreeAsync")) return false;
	if (strstr(rest, "Synchronize")) return true;
	for (size_t i = 0; i < sizeof beginnings / sizeof *beginnings; i++) {
		if (strncmp(rest, beginnings[i], strlen(beginnings[i])) == 0) return true;
	}
	return false;
}

#endif
