// The little of NVTX's injection ABI that the library needs. The layout tests
// compare it with NVIDIA's headers.
#ifndef OTELGPU_NVTX_ABI_H
#define OTELGPU_NVTX_ABI_H

#include <stddef.h>
#include <stdint.h>

enum {
	ABI_NVTX_ETID_CALLBACKS = 1,
	ABI_NVTX_CB_MODULE_CORE = 1,
	ABI_NVTX_CB_MODULE_CORE2 = 5,

	ABI_NVTX_CBID_CORE_MarkEx = 1,
	ABI_NVTX_CBID_CORE_MarkA = 2,
	ABI_NVTX_CBID_CORE_MarkW = 3,
	ABI_NVTX_CBID_CORE_RangeStartEx = 4,
	ABI_NVTX_CBID_CORE_RangeStartA = 5,
	ABI_NVTX_CBID_CORE_RangeStartW = 6,
	ABI_NVTX_CBID_CORE_RangeEnd = 7,
	ABI_NVTX_CBID_CORE_RangePushEx = 8,
	ABI_NVTX_CBID_CORE_RangePushA = 9,
	ABI_NVTX_CBID_CORE_RangePushW = 10,
	ABI_NVTX_CBID_CORE_RangePop = 11,
	ABI_NVTX_CBID_CORE_NameOsThreadA = 14,

	ABI_NVTX_CBID_CORE2_DomainMarkEx = 1,
	ABI_NVTX_CBID_CORE2_DomainRangeStartEx = 2,
	ABI_NVTX_CBID_CORE2_DomainRangeEnd = 3,
	ABI_NVTX_CBID_CORE2_DomainRangePushEx = 4,
	ABI_NVTX_CBID_CORE2_DomainRangePop = 5,
	ABI_NVTX_CBID_CORE2_DomainRegisterStringA = 10,
	ABI_NVTX_CBID_CORE2_DomainRegisterStringW = 11,
	ABI_NVTX_CBID_CORE2_DomainCreateA = 12,
	ABI_NVTX_CBID_CORE2_DomainCreateW = 13,

	ABI_NVTX_EXT_PAYLOAD_MODULEID = 2,
	ABI_NVTX3EXT_CBID_nvtxPayloadSchemaRegister = 0,
	ABI_NVTX3EXT_CBID_nvtxRangePushPayload = 3,
	ABI_NVTX3EXT_CBID_nvtxRangePopPayload = 4,
	ABI_NVTX3EXT_CBID_nvtxRangeStartPayload = 5,
	ABI_NVTX3EXT_CBID_nvtxRangeEndPayload = 6,
	ABI_NVTX3EXT_CBID_nvtxDomainIsEnabled = 7,

	ABI_NVTX_MESSAGE_TYPE_ASCII = 1,
	ABI_NVTX_MESSAGE_TYPE_UNICODE = 2,
	ABI_NVTX_MESSAGE_TYPE_REGISTERED = 3,

	ABI_NVTX_PAYLOAD_TYPE_EXT = (int32_t)0xDFBD0009,
	ABI_NVTX_PAYLOAD_ENTRY_TYPE_INT = 5,
	ABI_NVTX_PAYLOAD_ENTRY_TYPE_UINT64 = 18,
	ABI_NVTX_PAYLOAD_ENTRY_TYPE_SIZE = 22,
	ABI_NVTX_PAYLOAD_SCHEMA_ID_STATIC_START = 1 << 24,

	// These bits of a schema's mask say that it has its entries, their number, its size and its id.
	NVTX_SCHEMA_HAS_ID = 1 << 8,
	NVTX_SCHEMA_FIELDS_NEEDED = 1 << 4 | 1 << 5 | 1 << 6 | NVTX_SCHEMA_HAS_ID,
};

typedef void abi_nvtx_function(void);

struct abi_nvtx_callbacks {
	size_t struct_size;
	int (*GetModuleFunctionTable)(int module, abi_nvtx_function ****table, unsigned *last);
};

struct abi_nvtx_payload {
	uint64_t schemaId;
	size_t size;
	const void *payload;
};

struct abi_nvtx_schema_entry {
	uint64_t flags, type;
	const char *name;
	uint8_t unused[16];
	uint64_t offset;
	uint8_t also_unused[16];
};

// Later releases have more fields at the end.
struct abi_nvtx_schema {
	uint64_t fieldMask;
	uint8_t unused[24];
	const struct abi_nvtx_schema_entry *entries;
	size_t numEntries, payloadStaticSize, packAlign;
	uint64_t schemaId;
};

struct abi_nvtx_attributes {
	uint16_t version, size;
	uint8_t unused[12];
	int32_t payloadType;
	int32_t reserved0; // the number of payloads, if their type is that of the extension
	const struct abi_nvtx_payload *payload;
	int32_t messageType;
	const void *message;
};

struct abi_nvtx_extension {
	uint16_t nvtxVer, structSize, moduleId, compatId;
	size_t segmentsCount;
	struct abi_nvtx_segment {
		size_t segmentId, slotCount;
		intptr_t *functionSlots;
	} *segments;
};

#endif
