// Makes the NVTX calls that NCCL 2.28 makes, through NVIDIA's headers, as a test's commands say. It can also call a
// real NCCL, which makes its ranges before it finds that it has no GPU.

#include <dlfcn.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>

struct of_collective {
	uint64_t communicator;
	size_t bytes;
};

struct of_communicator {
	uint64_t communicator;
	int ranks;
	int rank;
	int device;
};

enum { COMMUNICATOR_SCHEMA = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START, COLLECTIVE_SCHEMA, ODD_SCHEMA };

#define ENTRY(sort, text, at) {.type = NVTX_PAYLOAD_ENTRY_TYPE_##sort, .name = text, .offset = at}
#define COUNT(array) (sizeof(array) / sizeof *(array))

static const nvtxPayloadSchemaEntry_t collective_entries[] = {
	ENTRY(UINT64, "NCCL communicator ID", 0),
	ENTRY(SIZE, "Message size [bytes]", offsetof(struct of_collective, bytes)),
};

static const nvtxPayloadSchemaEntry_t communicator_entries[] = {
	ENTRY(UINT64, "NCCL communicator ID", 0),
	ENTRY(INT, "No. of ranks", offsetof(struct of_communicator, ranks)),
	ENTRY(INT, "Rank", offsetof(struct of_communicator, rank)),
	ENTRY(INT, "CUDA device", offsetof(struct of_communicator, device)),
};

static nvtxDomainHandle_t domain;

static void register_schema(uint64_t id, const nvtxPayloadSchemaEntry_t *entries, size_t count, size_t size) {
	enum { TYPE = 1 << 2, ENTRIES = 1 << 4, NUM_ENTRIES = 1 << 5, STATIC_SIZE = 1 << 6, SCHEMA_ID = 1 << 8 };
	nvtxPayloadSchemaAttr_t schema = {
		.fieldMask = TYPE | ENTRIES | NUM_ENTRIES | STATIC_SIZE | SCHEMA_ID,
		.type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC,
		.entries = entries,
		.numEntries = count,
		.payloadStaticSize = size,
		.schemaId = id,
	};
	nvtxPayloadSchemaRegister(domain, &schema);
}

static void push(nvtxDomainHandle_t in, const char *function, const nvtxPayloadData_t *data, int count) {
	nvtxEventAttributes_t event = {
		.version = NVTX_VERSION,
		.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
		.messageType = NVTX_MESSAGE_TYPE_REGISTERED,
		.message.registered = nvtxDomainRegisterStringA(in, function),
		.payloadType = count ? NVTX_PAYLOAD_TYPE_EXT : NVTX_PAYLOAD_UNKNOWN,
		.reserved0 = count,
		.payload.ullValue = (uintptr_t)data,
	};
	nvtxDomainRangePushEx(in, &event);
}

// Gives payloads and schemas that are not what they should be. The address sanitizer finds a read past their ends.
static void misuse(void) {
	const nvtxPayloadSchemaEntry_t odd[] = {
		ENTRY(UINT64, NULL, 0),
		ENTRY(UINT64, "NCCL communicator ID", 4),
		ENTRY(SIZE, "Message size [bytes]", UINT64_MAX - 3),
	};
	nvtxPayloadSchemaRegister(domain, NULL);
	register_schema(ODD_SCHEMA, NULL, 3, 8);
	register_schema(UINT64_MAX, odd, COUNT(odd), 8);
	register_schema(ODD_SCHEMA, odd, COUNT(odd), 8);

	void *small = calloc(1, 8);
	const nvtxPayloadData_t payloads[] = {
		{ODD_SCHEMA, 8, small},
		{COLLECTIVE_SCHEMA, 8, small},
		{COLLECTIVE_SCHEMA, SIZE_MAX, small},
		{COLLECTIVE_SCHEMA, sizeof(struct of_collective), NULL},
		{7, 8, small},
	};
	for (size_t i = 0; i <= COUNT(payloads); i++) {
		push(domain, "ncclAllReduce", i < COUNT(payloads) ? &payloads[i] : NULL, 1);
		nvtxRangePopPayload(domain, NULL, 1);
	}
	free(small);

	// Another library's payloads are not read at all.
	nvtxDomainHandle_t other = nvtxDomainCreateA("other");
	push(other, "ncclAllReduce", (const nvtxPayloadData_t *)1, 1);
	nvtxRangePopPayload(other, (const nvtxPayloadData_t *)1, 1);

	for (int i = 0; i < 10; i++) push(domain, "ncclGroupEnd", NULL, 0);
	for (int i = 0; i < 11; i++) nvtxDomainRangePop(domain);
}

// Calls a real NCCL with a communicator whose every byte is 0x2b. NCCL reads its id, and then refuses it.
static int call_real(const char *path) {
	enum { SIZE = 16 << 20, FLOAT32 = 7, SUM = 0 };
	void *library = dlopen(path, RTLD_NOW);
	if (!library) return -1;
	int (*group_start)(void) = dlsym(library, "ncclGroupStart");
	int (*group_end)(void) = dlsym(library, "ncclGroupEnd");
	int (*all_reduce)(void *, void *, size_t, int, int, void *, void *) = dlsym(library, "ncclAllReduce");
	int (*broadcast)(void *, void *, size_t, int, int, void *, void *) = dlsym(library, "ncclBroadcast");
	int (*send)(void *, size_t, int, int, void *, void *) = dlsym(library, "ncclSend");
	int (*receive)(void *, size_t, int, int, void *, void *) = dlsym(library, "ncclRecv");
	void *communicator = memset(malloc(SIZE), 0x2b, SIZE);

	all_reduce(NULL, NULL, 100, FLOAT32, SUM, communicator, NULL);
	group_start();
	broadcast(NULL, NULL, 10, FLOAT32, 0, communicator, NULL);
	broadcast(NULL, NULL, 20, FLOAT32, 0, communicator, NULL);
	group_end();
	group_start();
	send(NULL, 1, FLOAT32, 1, communicator, NULL);
	receive(NULL, 2, FLOAT32, 1, communicator, NULL);
	group_end();
	free(communicator);
	return 0;
}

// Returns the thread's nanoseconds for the three ranges of an all-reduce in a group, in the domain with a name.
static int time_ranges(const char *name) {
	enum { TIMES = 2000 };
	nvtxDomainHandle_t in = nvtxDomainCreateA(name);
	struct of_collective payload = {1, 4096};
	nvtxPayloadData_t data = {COLLECTIVE_SCHEMA, sizeof payload, &payload};
	static const char *const functions[] = {"ncclGroupStart", "ncclAllReduce", "ncclGroupEnd"};
	struct timespec start, end;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
	for (size_t i = 0; i < TIMES * COUNT(functions); i++) {
		push(in, functions[i % COUNT(functions)], &data, i % COUNT(functions) == 1);
		nvtxDomainRangePop(in);
	}
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
	return (int)(((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec) / TIMES);
}

#define ON(name) if (!strcmp(verb, name))

// Carries out a command, which is a verb, a function's name and numbers, and returns zero for success.
int nccl_obey(const char *line) {
	char verb[32] = "";
	char name[256] = "";
	int numbers[4] = {0};
	sscanf(line, "%31s %255s %d %d %d %d", verb, name, &numbers[0], &numbers[1], &numbers[2], &numbers[3]);
	ON("real") return call_real(name); // path
	if (!domain) {
		domain = nvtxDomainCreateA("NCCL");
		register_schema(COLLECTIVE_SCHEMA, collective_entries, COUNT(collective_entries), sizeof(struct of_collective));
		register_schema(COMMUNICATOR_SCHEMA, communicator_entries, COUNT(communicator_entries),
		                sizeof(struct of_communicator));
	}
	// "begin" and "call" take a function, and for a collective its communicator and bytes. "call" also ends the range.
	if (!strcmp(verb, "begin") || !strcmp(verb, "call")) {
		struct of_collective payload = {(uint64_t)numbers[0], (size_t)numbers[1]};
		push(domain, name, &(nvtxPayloadData_t){COLLECTIVE_SCHEMA, sizeof payload, &payload}, numbers[0] != 0);
	}
	if (!strcmp(verb, "end") || !strcmp(verb, "call")) nvtxDomainRangePop(domain);
	ON("manage") { // a function such as ncclCommAbort, and the communicator, ranks, rank and device
		struct of_communicator payload = {(uint64_t)numbers[0], numbers[1], numbers[2], numbers[3]};
		push(domain, name, NULL, 0);
		nvtxRangePopPayload(domain, &(nvtxPayloadData_t){COMMUNICATOR_SCHEMA, sizeof payload, &payload}, 1);
	}
	ON("kernel") { // This launches NCCL's kernel through the puppet's fake CUPTI.
		int (*launch)(const char *, uint32_t) = dlsym(dlopen(getenv("FAKE_CUPTI"), RTLD_NOW), "fake_launch");
		return launch("ncclDevKernel_AllReduce_Sum_f32_RING_LL", 1);
	}
	ON("time") return time_ranges(name); // domain
	ON("misuse") misuse();
	return 0;
}
