// Reads the payloads of NCCL's NVTX ranges. Their layouts differ between releases, so each field is found by the name
// and the type that NCCL has registered for it. A field that is unknown or lies outside its payload is left out.
#ifndef OTELGPU_NCCL_PAYLOADS_H
#define OTELGPU_NCCL_PAYLOADS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "nvtx_abi.h"

#pragma GCC visibility push(hidden)

enum nccl_field {
	NCCL_COMMUNICATOR, // since NCCL 2.25
	NCCL_BYTES,
	NCCL_RANK,
	NCCL_RANKS,
	NCCL_DEVICE,
	NCCL_DEVICES,
	NCCL_FIELDS,
};

struct nccl_payload {
	bool has[NCCL_FIELDS];
	uint64_t value[NCCL_FIELDS]; // zero for a field that is absent
};

// Notes a schema of NCCL's domain, which may be NULL.
void otelgpu_nccl_register_schema(const struct abi_nvtx_schema *);

// Reads the first of some payloads of NCCL's domain. There may be none.
struct nccl_payload otelgpu_nccl_read_payload(const struct abi_nvtx_payload *, size_t count);

#pragma GCC visibility pop

#endif
