// Follows a thread's calls of NCCL, each of which is a range in NCCL's NVTX domain.
//
// A collective is launched inside its own range. Between ncclGroupStart and ncclGroupEnd it is only noted, and the
// outermost ncclGroupEnd launches all that the group holds. The scope of the launching range ties the collective to
// its kernel, at both capture levels.
#ifndef OTELGPU_NCCL_H
#define OTELGPU_NCCL_H

#include <stdbool.h>
#include <stddef.h>

#include "nvtx_abi.h"

#pragma GCC visibility push(hidden)

// Prepares the data of each thread, during set-up.
void otelgpu_nccl_init(void);

// Takes a range that the calling thread has just pushed, with its payloads. Either pointer may be NULL. has_scope says
// that the range is the thread's innermost scope.
void otelgpu_nccl_begin(const char *function, const struct abi_nvtx_payload *, size_t count, bool has_scope);

// Takes the end of that range. NCCL gives a payload here if it did not know the values at the beginning.
void otelgpu_nccl_end(const struct abi_nvtx_payload *, size_t count);

// Reports whether the calling thread is inside a call of NCCL that launches collectives.
bool otelgpu_nccl_is_launching(void);

#pragma GCC visibility pop

#endif
