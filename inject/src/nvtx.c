// The entry points for the program's NVTX calls, which NVTX finds through NVTX_INJECTION64_PATH.
//
// A pushed range is a scope on the thread's stack. A range that is started and ended by id is only a span, since no
// thread is inside it. A mark is a log. The handle of a domain or of a registered string is an interned name.
// The ranges of NCCL's domain also go to nccl.c, with their payloads. No other payload is read.

#define _GNU_SOURCE
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

#include "base.h"
#include "capture_state.h"
#include "names.h"
#include "nccl.h"
#include "nccl_payloads.h"
#include "nvtx_abi.h"
#include "process.h"
#include "system.h"
#include "thread_scopes.h"

typedef char name_buffer[MAX_NAME + 1];
typedef const otelgpu_name *handle;
typedef const struct abi_nvtx_attributes *attributes;

enum {
	NO_DEPTH = -1,                                  // what a push or a pop returns on an error
	MAX_DOMAIN = 60,                                // bytes of a domain in the name "domain: text"
	MAX_TEXT_IN_DOMAIN = MAX_NAME - MAX_DOMAIN - 2, // and bytes of the text
	MAX_CODE_POINT = 0x10ffff,                      // of Unicode
	REPLACEMENT_CHARACTER = 0xfffd,                 // stands for a value above that
	MAX_UTF8 = 4,                                   // bytes of one code point
};

static _Atomic handle nccl_domain;

static bool is_nccl(handle domain) { return domain && domain == nccl_domain; }

// Writes a code point in UTF-8, and returns the number of bytes.
static size_t put_utf8(char *out, uint32_t code_point) {
	// The first byte starts with one of these marks, by the number of bytes that follow. Each of those has six bits.
	static const uint8_t first_marks[MAX_UTF8] = {0x00, 0xc0, 0xe0, 0xf0};
	size_t following = 0;
	if (code_point >= 0x80) following++;
	if (code_point >= 0x800) following++;
	if (code_point >= 0x10000) following++;
	for (size_t i = following; i > 0; i--) {
		out[i] = (char)(0x80 | (code_point & 0x3f));
		code_point >>= 6;
	}
	out[0] = (char)(first_marks[following] | code_point);
	return following + 1;
}

// Converts a wide string, which may be NULL, to UTF-8. Unlike wcstombs, this does not depend on the locale.
static const char *narrow(const wchar_t *wide, name_buffer out) {
	size_t length = 0;
	for (; wide && *wide && length + MAX_UTF8 <= MAX_NAME; wide++) {
		uint32_t code_point = (uint32_t)*wide;
		length += put_utf8(out + length, code_point > MAX_CODE_POINT ? REPLACEMENT_CHARACTER : code_point);
	}
	out[length] = 0;
	return out;
}

// Returns the message of an event, or NULL. It may use the buffer.
static const char *message_of(attributes event, name_buffer buffer) {
	if (!event || event->size < sizeof *event || !event->message) return NULL;
	switch (event->messageType) {
	case ABI_NVTX_MESSAGE_TYPE_ASCII:
		return event->message;
	case ABI_NVTX_MESSAGE_TYPE_UNICODE:
		return narrow(event->message, buffer);
	case ABI_NVTX_MESSAGE_TYPE_REGISTERED:
		return ((handle)event->message)->text;
	}
	return NULL;
}

// Returns the name of a range or a mark, which starts with that of its domain. It may use the buffer.
static const char *full_name(handle domain, const char *text, name_buffer buffer) {
	if (!text || !*text) text = "range";
	if (!domain) return text;
	snprintf(buffer, sizeof(name_buffer), "%.*s: %.*s", MAX_DOMAIN, domain->text, MAX_TEXT_IN_DOMAIN, text);
	return buffer;
}

static const void *closer_of(handle domain) { return domain ? (const void *)domain : BY_DEFAULT_DOMAIN; }

// Each of NVTX's calls comes down to one of the next functions. A NULL domain is the default one.

static int push_with(handle domain, const char *text, const struct abi_nvtx_payload *payloads, size_t count) {
	name_buffer buffer;
	struct scope_options options = {.kind = KIND_RANGE, .name = full_name(domain, text, buffer)};
	int depth = NO_DEPTH;
	otelgpu_process_enter();
	otelgpu_status status = otelgpu_thread_push(&options, closer_of(domain), &depth);
	if (is_nccl(domain)) otelgpu_nccl_begin(text, payloads, count, status == OTELGPU_OK);
	return depth;
}

static int push(handle domain, const char *text) { return push_with(domain, text, NULL, 0); }

static int pop_payload(handle domain, const struct abi_nvtx_payload *payloads, size_t count) {
	int depth;
	otelgpu_process_enter();
	if (is_nccl(domain)) otelgpu_nccl_end(payloads, count);
	otelgpu_status status = otelgpu_thread_pop(closer_of(domain), &depth);
	return status == OTELGPU_OK ? depth : NO_DEPTH;
}

static uint64_t start(handle domain, const char *text) {
	name_buffer buffer;
	struct scope_options options = {.kind = KIND_RANGE, .name = full_name(domain, text, buffer)};
	otelgpu_process_enter();
	return otelgpu_thread_open_detached(&options);
}

static void end(uint64_t id) {
	otelgpu_process_enter();
	otelgpu_thread_end_by_id(id);
}

static void mark(handle domain, const char *text) {
	if (!text || !otelgpu_capture_is_on()) return;
	name_buffer buffer;
	otelgpu_process_enter();
	otelgpu_thread_log(full_name(domain, text, buffer));
}

static handle intern_a(const char *text) {
	otelgpu_process_enter();
	return otelgpu_names_intern(text);
}

// XLA makes many ranges for each step of a JAX program, unless it gets no handle for its domain. They would cost more
// than all of light mode.
static handle create_domain(const char *name) {
	handle domain = intern_a(name);
	if (name && strcmp(name, "NCCL") == 0) nccl_domain = domain;
	bool is_of_xla = name && strcmp(name, "TSL") == 0;
	return is_of_xla && otelgpu_capture_mode() == MODE_LIGHT ? NULL : domain;
}

// NVTX lets a thread name any other, but only a thread's own name is taken.
static void name_thread(uint32_t tid, const char *name) {
	if (!name || tid != otelgpu_thread_id()) return;
	otelgpu_process_enter();
	otelgpu_thread_set_name(name);
}

// These have NVTX's signatures. As in its names, _a takes a string, _w a wide string, and _ex a struct of attributes.

static int domain_push(handle domain, attributes event) {
	name_buffer buffer;
	const char *text = message_of(event, buffer);
	bool has_payloads = text && event->payloadType == ABI_NVTX_PAYLOAD_TYPE_EXT && event->reserved0 > 0;
	return has_payloads ? push_with(domain, text, event->payload, (size_t)event->reserved0) : push(domain, text);
}
static int domain_pop(handle domain) { return pop_payload(domain, NULL, 0); }
static int push_ex(attributes event) { return domain_push(NULL, event); }
static int push_a(const char *text) { return push(NULL, text); }
static int push_w(const wchar_t *text) { return push(NULL, narrow(text, (name_buffer){0})); }
static int pop(void) { return domain_pop(NULL); }

static uint64_t domain_start(handle domain, attributes event) {
	return start(domain, message_of(event, (name_buffer){0}));
}
static uint64_t start_ex(attributes event) { return domain_start(NULL, event); }
static uint64_t start_a(const char *text) { return start(NULL, text); }
static uint64_t start_w(const wchar_t *text) { return start(NULL, narrow(text, (name_buffer){0})); }
static void domain_end(UNUSED handle domain, uint64_t id) { end(id); }

static void domain_mark(handle domain, attributes event) { mark(domain, message_of(event, (name_buffer){0})); }
static void mark_ex(attributes event) { domain_mark(NULL, event); }
static void mark_a(const char *text) { mark(NULL, text); }
static void mark_w(const wchar_t *text) { mark(NULL, narrow(text, (name_buffer){0})); }

static handle intern_w(const wchar_t *text) { return intern_a(narrow(text, (name_buffer){0})); }
static handle register_a(UNUSED handle domain, const char *text) { return intern_a(text); }
static handle register_w(UNUSED handle domain, const wchar_t *text) { return intern_w(text); }

// NVTX has two tables of functions, which it calls modules. These macros make an entry of ours for each.
#define CORE(id, function) [ABI_NVTX_CBID_CORE_##id] = (abi_nvtx_function *)function
#define CORE2(id, function) [ABI_NVTX_CBID_CORE2_##id] = (abi_nvtx_function *)function

static abi_nvtx_function *const core[] = {
	CORE(MarkEx, mark_ex),
	CORE(MarkA, mark_a),
	CORE(MarkW, mark_w),
	CORE(RangeStartEx, start_ex),
	CORE(RangeStartA, start_a),
	CORE(RangeStartW, start_w),
	CORE(RangeEnd, end),
	CORE(RangePushEx, push_ex),
	CORE(RangePushA, push_a),
	CORE(RangePushW, push_w),
	CORE(RangePop, pop),
	CORE(NameOsThreadA, name_thread),
};

static abi_nvtx_function *const core2[] = {
	CORE2(DomainMarkEx, domain_mark),
	CORE2(DomainRangeStartEx, domain_start),
	CORE2(DomainRangeEnd, domain_end),
	CORE2(DomainRangePushEx, domain_push),
	CORE2(DomainRangePop, domain_pop),
	CORE2(DomainRegisterStringA, register_a),
	CORE2(DomainRegisterStringW, register_w),
	CORE2(DomainCreateA, create_domain),
	CORE2(DomainCreateW, intern_w),
};

// Puts our functions into one of NVTX's tables. NVTX makes those that are left alone do nothing.
static bool install(const struct abi_nvtx_callbacks *callbacks, int module, abi_nvtx_function *const *ours,
                    size_t count) {
	abi_nvtx_function ***table = NULL;
	unsigned last = 0;
	if (!callbacks->GetModuleFunctionTable(module, &table, &last) || !table) return false;
	for (size_t id = 1; id < count && id <= last; id++) {
		if (ours[id] && table[id]) *table[id] = ours[id];
	}
	return true;
}

// Each library that has NVTX built in calls this once. It returns 1 for success.
EXPORT int InitializeInjectionNvtx2(const void *(*export_table)(uint32_t id)) {
	const struct abi_nvtx_callbacks *callbacks = export_table(ABI_NVTX_ETID_CALLBACKS);
	if (!callbacks || callbacks->struct_size < sizeof *callbacks) return 0;
	if (!install(callbacks, ABI_NVTX_CB_MODULE_CORE, core, COUNT(core))) return 0;
	install(callbacks, ABI_NVTX_CB_MODULE_CORE2, core2, COUNT(core2));
	return 1;
}

// The payload extension opens and closes the same ranges: NCCL pushes one plainly and pops it with a payload.
// A name that only a payload holds is not read.

static int push_payload(handle domain, UNUSED const void *data, UNUSED size_t count) { return push(domain, NULL); }

// Returns the schema's id. One that has chosen none gets what NVTX returns when there is no tool.
static uint64_t register_schema(handle domain, const struct abi_nvtx_schema *schema) {
	if (is_nccl(domain)) otelgpu_nccl_register_schema(schema);
	return schema && schema->fieldMask & NVTX_SCHEMA_HAS_ID ? schema->schemaId : UINT64_MAX;
}

static uint64_t start_payload(handle domain, UNUSED const void *data, UNUSED size_t count) {
	return start(domain, NULL);
}

static void end_payload(UNUSED handle domain, uint64_t id, UNUSED const void *data, UNUSED size_t count) { end(id); }

// Callers skip the ranges of a domain that is not enabled, and not every NVTX says yes for a tool that is silent.
static uint8_t is_enabled(UNUSED handle domain) { return 1; }

// NVTX calls this for each extension that a library uses. It returns 1 for success, even for one that it ignores.
EXPORT int InitializeInjectionNvtxExtension(struct abi_nvtx_extension *module) {
	if (module->moduleId != ABI_NVTX_EXT_PAYLOAD_MODULEID || !module->segmentsCount) return 1;
	if (!module->segments->slotCount) return 1;
	intptr_t *slots = module->segments->functionSlots;
	slots[ABI_NVTX3EXT_CBID_nvtxPayloadSchemaRegister] = (intptr_t)register_schema;
	if (module->segments->slotCount <= ABI_NVTX3EXT_CBID_nvtxRangeEndPayload) return 1;
	slots[ABI_NVTX3EXT_CBID_nvtxRangePushPayload] = (intptr_t)push_payload;
	slots[ABI_NVTX3EXT_CBID_nvtxRangePopPayload] = (intptr_t)pop_payload;
	slots[ABI_NVTX3EXT_CBID_nvtxRangeStartPayload] = (intptr_t)start_payload;
	slots[ABI_NVTX3EXT_CBID_nvtxRangeEndPayload] = (intptr_t)end_payload;
	if (module->segments->slotCount > ABI_NVTX3EXT_CBID_nvtxDomainIsEnabled) {
		slots[ABI_NVTX3EXT_CBID_nvtxDomainIsEnabled] = (intptr_t)is_enabled;
	}
	return 1;
}
