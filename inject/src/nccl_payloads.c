#include "nccl_payloads.h"

#include <stdatomic.h>
#include <string.h>

#include "base.h"

enum {
	MAX_SCHEMAS = 64, // NCCL numbers its schemas from the first static id, and 2.30 has 24
	MAX_ENTRIES = 32, // of a schema; further ones are not looked at
	MAX_OFFSET = 254, // of a field, so that one more fits a byte
	BITS_PER_FIELD = 8,
};

static const struct {
	const char *name;
	uint64_t type;
	enum nccl_field field;
} known_entries[] = {
	{"NCCL communicator ID", ABI_NVTX_PAYLOAD_ENTRY_TYPE_UINT64, NCCL_COMMUNICATOR},
	{"Message size [bytes]", ABI_NVTX_PAYLOAD_ENTRY_TYPE_SIZE, NCCL_BYTES},
	{"Bytes", ABI_NVTX_PAYLOAD_ENTRY_TYPE_SIZE, NCCL_BYTES},
	{"Rank", ABI_NVTX_PAYLOAD_ENTRY_TYPE_INT, NCCL_RANK},
	{"No. of ranks", ABI_NVTX_PAYLOAD_ENTRY_TYPE_INT, NCCL_RANKS},
	{"CUDA device", ABI_NVTX_PAYLOAD_ENTRY_TYPE_INT, NCCL_DEVICE},
	{"No. of devices", ABI_NVTX_PAYLOAD_ENTRY_TYPE_INT, NCCL_DEVICES},
};

// A layout has a byte for each field: its offset plus one, or zero if it is absent. It is one word, and so needs no
// lock. A process may hold two releases of NCCL, whose payloads with one id then differ in size.
static _Atomic uint64_t layouts[MAX_SCHEMAS];

// The size of the payload is in the byte after those of the fields. NCCL before 2.25 registers it as zero.
enum { SIZE_SHIFT = NCCL_FIELDS * BITS_PER_FIELD };

static size_t size_of(enum nccl_field field) {
	return field == NCCL_COMMUNICATOR || field == NCCL_BYTES ? sizeof(uint64_t) : sizeof(int32_t);
}

// Returns where the layout of a schema is kept, or NULL.
static _Atomic uint64_t *layout_of(uint64_t schema) {
	uint64_t index = schema - ABI_NVTX_PAYLOAD_SCHEMA_ID_STATIC_START;
	return index < MAX_SCHEMAS ? &layouts[index] : NULL;
}

// Returns the field that an entry describes, or NCCL_FIELDS. Flags would make it an array or a pointer.
static enum nccl_field field_of(const struct abi_nvtx_schema_entry *entry) {
	for (size_t i = 0; entry->name && !entry->flags && i < COUNT(known_entries); i++) {
		bool matches = entry->type == known_entries[i].type && strcmp(entry->name, known_entries[i].name) == 0;
		if (matches) return known_entries[i].field;
	}
	return NCCL_FIELDS;
}

void otelgpu_nccl_register_schema(const struct abi_nvtx_schema *schema) {
	if (!schema || (schema->fieldMask & NVTX_SCHEMA_FIELDS_NEEDED) != NVTX_SCHEMA_FIELDS_NEEDED) return;
	_Atomic uint64_t *kept = layout_of(schema->schemaId);
	if (!kept || !schema->entries || schema->payloadStaticSize > MAX_OFFSET) return;

	uint64_t layout = (uint64_t)schema->payloadStaticSize << SIZE_SHIFT;
	for (size_t i = 0; i < schema->numEntries && i < MAX_ENTRIES; i++) {
		const struct abi_nvtx_schema_entry *entry = &schema->entries[i];
		enum nccl_field field = field_of(entry);
		// After the first entry, an offset of zero leaves it to the tool to work out. NCCL never does that.
		bool has_offset = entry->offset <= MAX_OFFSET && (entry->offset || i == 0);
		if (field == NCCL_FIELDS || !has_offset) continue;
		int shift = (int)field * BITS_PER_FIELD;
		if ((uint8_t)(layout >> shift) == 0) layout |= (entry->offset + 1) << shift;
	}
	*kept = layout;
}

struct nccl_payload otelgpu_nccl_read_payload(const struct abi_nvtx_payload *data, size_t count) {
	struct nccl_payload read = {0};
	const _Atomic uint64_t *kept = data && count && data->payload ? layout_of(data->schemaId) : NULL;
	uint64_t layout = kept ? *kept : 0;
	size_t size = layout >> SIZE_SHIFT;
	if (!layout || data->size > MAX_OFFSET || (size && size != data->size)) return read;

	for (enum nccl_field field = 0; field < NCCL_FIELDS; field++) {
		size_t place = (uint8_t)(layout >> (field * BITS_PER_FIELD));
		if (!place || place - 1 + size_of(field) > data->size) continue;
		// Both platforms are little-endian. A negative number becomes one that is too large to be believed.
		memcpy(&read.value[field], (const char *)data->payload + place - 1, size_of(field));
		read.has[field] = true;
	}
	return read;
}
