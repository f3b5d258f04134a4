// A stand-in for libnvidia-ml.so.1, for tests. Its figures are made up. Package
// nvmltest builds it against the nvml.h of go-nvml, so its ABI is NVIDIA's.
//
// Each call reads the file LIBRARY.settings beside the library, of lines `key=number`. The last line
// for a key holds. `1.key` is for device 1 alone. Instance j of GPU i is device
// 100*(i+1)+j. The keys are the strings given to setting(), and:
//
//   nvmlSomeFunction   the result that the function fails with
//   field82, gpm2      the value of that field or GPM metric
//   field82.result     its own result, and likewise gpm2.result
//
// To leave a function out, rename it with -D.
#define _GNU_SOURCE
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <dlfcn.h>
#include <nvml.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { NO_DEVICE = -1, MAX_GPUS = 99, MAX_FUNCTIONS = 64 };
#define GIB (1024.0 * 1024 * 1024)

static char settings_path[4096];

__attribute__((constructor)) static void find_settings(void) {
	Dl_info library;
	dladdr(settings_path, &library);
	snprintf(settings_path, sizeof settings_path, "%s.settings", library.dli_fname);
}

__attribute__((format(printf, 3, 4))) static double setting(int device, double value, const char *format, ...) {
	char key[80], own[96], line[128];
	va_list args;
	va_start(args, format);
	vsnprintf(key, sizeof key, format, args);
	va_end(args);
	snprintf(own, sizeof own, "%d.%s", device, key);
	FILE *file = fopen(settings_path, "re");
	if (!file) return value;
	while (fgets(line, sizeof line, file)) {
		char *equals = strchr(line, '=');
		if (!equals) continue;
		*equals = 0;
		if (!strcmp(line, key) || !strcmp(line, own)) value = strtod(equals + 1, NULL);
	}
	fclose(file);
	return value;
}

typedef unsigned long long u64;
#define U32(...) ((unsigned)setting(id, __VA_ARGS__))
#define U64(...) ((u64)setting(id, __VA_ARGS__))
#define RESULT(...) ((nvmlReturn_t)U32(0, __VA_ARGS__))

static atomic_int users, allocations;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
	const char *name;
	int count;
} calls[MAX_FUNCTIONS];

static void count_call(const char *name) {
	pthread_mutex_lock(&lock);
	int i = 0;
	while (calls[i].name && calls[i].name != name) i++;
	calls[i].name = name;
	calls[i].count++;
	pthread_mutex_unlock(&lock);
}

int fake_calls(const char *name) {
	int count = 0;
	pthread_mutex_lock(&lock);
	for (int i = 0; calls[i].name; i++)
		if (!strcmp(calls[i].name, name)) count = calls[i].count;
	pthread_mutex_unlock(&lock);
	return count;
}

int fake_allocations(void) { return allocations; }

static int id_of(nvmlDevice_t device) { return (int)(intptr_t)device.handle - 1; }
static nvmlDevice_t handle_of(unsigned id) { return (nvmlDevice_t){(void *)(uintptr_t)(id + 1)}; }

static nvmlReturn_t enter(const char *name, int id) {
	count_call(name);
	if (!users) return NVML_ERROR_UNINITIALIZED;
	return id != NO_DEVICE && U32(0, "lost") ? NVML_ERROR_GPU_IS_LOST : RESULT("%s", name);
}

#define ENTER(device_id)                       \
	const int id = (device_id);                \
	nvmlReturn_t failure = enter(__func__, id); \
	if (failure) return failure

static double seconds(void) {
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

const char *nvmlErrorString(nvmlReturn_t result) { return result ? "failure" : "success"; }

nvmlReturn_t nvmlInit_v2(void) {
	const int id = NO_DEVICE;
	count_call(__func__);
	nvmlReturn_t result = RESULT("%s", __func__);
	users += !result;
	return result;
}

nvmlReturn_t nvmlShutdown(void) {
	ENTER(NO_DEVICE);
	users--;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
	ENTER(NO_DEVICE);
	*count = U32(1, "gpus");
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
	if (index >= MAX_GPUS) return NVML_ERROR_INVALID_ARGUMENT;
	ENTER((int)index);
	*device = handle_of(index);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length) {
	ENTER(id_of(device));
	snprintf(uuid, length, "%s-%08x-0000-0000-0000-%012llx", id > MAX_GPUS ? "MIG" : "GPU", U32(0, "uuid_start"),
	         U64(id, "uuid"));
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length) {
	ENTER(id_of(device));
	snprintf(name, length, "Fake GPU%s", id > MAX_GPUS ? " MIG" : "");
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) {
	ENTER(id_of(device));
	*current = *pending = U32(0, "instances") ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count) {
	ENTER(id_of(device));
	*count = 7;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *instance) {
	ENTER(id_of(device));
	if (index >= U32(0, "instances")) return NVML_ERROR_NOT_FOUND;
	*instance = handle_of(100 * (unsigned)(id + 1) + index);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned *slice) {
	ENTER(id_of(device));
	*slice = U32(id % 100, "slice");
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) {
	ENTER(id_of(device));
	*rates = (nvmlUtilization_t){.gpu = U32(50, "utilization"), .memory = 7};
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned size) {
	ENTER(NO_DEVICE);
	snprintf(version, size, "580.1.2");
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned *minor) {
	ENTER(id_of(device));
	*minor = (unsigned)id;
	return NVML_SUCCESS;
}

// The driver has `power_samples` of them, 20 ms apart. Number i, from 1, is of i watts, and
// the last is of the time `power_time`, in microseconds.
static nvmlReturn_t power_samples(int id, u64 seen, nvmlValueType_t *value_type, unsigned *count,
                                  nvmlSample_t *samples) {
	const unsigned all = U32(0, "power_samples");
	if (!all) return NVML_ERROR_NOT_SUPPORTED;
	unsigned n = 0;
	for (unsigned i = 1; i <= all && n < *count; i++) {
		samples[n].timeStamp = U64(0, "power_time") - 20000ULL * (all - i);
		samples[n].sampleValue.uiVal = 1000 * i;
		n += samples[n].timeStamp > seen;
	}
	*value_type = NVML_VALUE_TYPE_UNSIGNED_INT;
	*count = n;
	return n ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

// The driver has `samples` of them, and number i, from 1, is `sample<i>`.
nvmlReturn_t nvmlDeviceGetSamples(nvmlDevice_t device, nvmlSamplingType_t type, u64 seen, nvmlValueType_t *value_type,
                                  unsigned *count,
                                  nvmlSample_t *samples) {
	ENTER(id_of(device));
	if (type == NVML_TOTAL_POWER_SAMPLES) return power_samples(id, seen, value_type, count, samples);
	if (type != NVML_GPU_UTILIZATION_SAMPLES) return NVML_ERROR_INVALID_ARGUMENT;
	unsigned n = 0;
	for (u64 i = seen + 1; i <= U64(0, "samples") && n < *count; i++, n++) {
		memset(&samples[n], 0xff, sizeof *samples);
		samples[n].timeStamp = i;
		samples[n].sampleValue.uiVal = U32(0, "sample%llu", i);
	}
	*value_type = NVML_VALUE_TYPE_UNSIGNED_INT;
	*count = n;
	return n ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetEncoderCapacity(nvmlDevice_t device, nvmlEncoderType_t type, unsigned *capacity) {
	ENTER(id_of(device));
	*capacity = 100;
	return type == NVML_ENCODER_QUERY_H264 ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetEncoderUtilization(nvmlDevice_t device, unsigned *percent, unsigned *period) {
	ENTER(id_of(device));
	*percent = U32(1, "encoder");
	*period = 200000;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetDecoderUtilization(nvmlDevice_t device, unsigned *percent, unsigned *period) {
	ENTER(id_of(device));
	*percent = U32(2, "decoder");
	*period = 200000;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
	ENTER(id_of(device));
	*memory = (nvmlMemory_t){.total = U64(80 * GIB, "memory"), .used = U64(20 * GIB, "used") + (u64)GIB, .free = 1};
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
	ENTER(id_of(device));
	if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	*memory = (nvmlMemory_v2_t){.total = U64(80 * GIB, "memory"), .used = U64(20 * GIB, "used"), .reserved = (u64)GIB,
		.free = 1};
	return NVML_SUCCESS;
}

// Process i, from 0, is `pid<i>` and uses `process<i>` bytes, or an unknown number if that is -1.
static nvmlReturn_t list_processes(int id, unsigned *count, nvmlProcessInfo_t *infos) {
	unsigned room = *count;
	*count = U32(1, "processes");
	if (*count > room) return NVML_ERROR_INSUFFICIENT_SIZE;
	size_t stride = sizeof *infos + U32(0, "process_padding");
	for (unsigned i = 0; i < *count; i++) {
		nvmlProcessInfo_t info = {.pid = U32(1000 + i, "pid%u", i)};
		info.usedGpuMemory = (u64)(long long)setting(id, (i + 1) << 20, "process%u", i);
		memcpy((char *)infos + i * stride, &info, sizeof info);
	}
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned *count,
                                                     nvmlProcessInfo_v2_t *infos) {
	ENTER(id_of(device));
	return list_processes(id, count, infos);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *infos) {
	ENTER(id_of(device));
	return list_processes(id, count, infos);
}

// Process i has a sample of `busy<i>` percent, unless that is 0.
nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *samples,
                                             unsigned *count, u64 seen) {
	ENTER(id_of(device));
	unsigned n = 0;
	for (unsigned i = 0; i < U32(0, "busy_processes"); i++) {
		nvmlProcessUtilizationSample_t sample = {.pid = U32(1000 + i, "pid%u", i), .timeStamp = seen + 1};
		sample.smUtil = U32(0, "busy%u", i);
		if (sample.smUtil && n < *count) samples[n] = sample;
		n += sample.smUtil > 0;
	}
	const unsigned room = *count;
	*count = n;
	if (n > room) return NVML_ERROR_INSUFFICIENT_SIZE;
	return n ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

// These two only date the driver.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
nvmlReturn_t nvmlDeviceGetConfComputeMemSizeInfo(nvmlDevice_t device, nvmlConfComputeMemSizeInfo_t *info) {
	return NVML_ERROR_NOT_SUPPORTED;
}
nvmlReturn_t nvmlDeviceGetRunningProcessDetailList(nvmlDevice_t device, nvmlProcessDetailList_t *list) {
	return NVML_ERROR_NOT_SUPPORTED;
}
#pragma GCC diagnostic pop

// Unless it is set, the energy follows the clock at `milliwatts`.
nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, u64 *energy) {
	ENTER(id_of(device));
	*energy = U64(seconds() * U32(300000, "milliwatts"), "millijoules");
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *power) {
	ENTER(id_of(device));
	*power = U32(300000, "milliwatts");
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned *limit) {
	ENTER(id_of(device));
	*limit = U32(700000, "power_limit");
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *degrees) {
	ENTER(id_of(device));
	*degrees = U32(60, "temperature");
	return sensor == NVML_TEMPERATURE_GPU ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t *t) {
	ENTER(id_of(device));
	if (t->version != nvmlTemperature_v1) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	t->temperature = (int)U32(60, "temperature");
	return t->sensorType == NVML_TEMPERATURE_GPU ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *clock) {
	ENTER(id_of(device));
	*clock = type == NVML_CLOCK_SM ? U32(1500, "sm_clock") : type == NVML_CLOCK_MEM ? U32(2500, "memory_clock") : 1;
	return NVML_SUCCESS;
}

#define REASONS(function, value, key)                        \
	nvmlReturn_t function(nvmlDevice_t device, u64 *reasons) { \
		ENTER(id_of(device));                                \
		*reasons = U64(value, key);                          \
		return NVML_SUCCESS;                                 \
	}
REASONS(nvmlDeviceGetCurrentClocksEventReasons, 0, "reasons")
REASONS(nvmlDeviceGetCurrentClocksThrottleReasons, 0, "reasons")
REASONS(nvmlDeviceGetSupportedClocksEventReasons, 0x1ff, "supported_reasons")
REASONS(nvmlDeviceGetSupportedClocksThrottleReasons, 0x1ff, "supported_reasons")

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type,
                                         nvmlEccCounterType_t counter, u64 *count) {
	ENTER(id_of(device));
	*count = type == NVML_MEMORY_ERROR_TYPE_CORRECTED ? U64(0, "corrected") : U64(0, "uncorrected");
	return counter == NVML_VOLATILE_ECC ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields) {
	ENTER(id_of(device));
	for (nvmlFieldValue_t *f = fields; f < fields + count; f++) {
		f->nvmlReturn = RESULT("field%u.result", f->fieldId);
		f->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
		f->value.ullVal = UINT64_MAX;
		switch (f->fieldId) {
		case NVML_FI_DEV_MEMORY_TEMP: f->value.uiVal = U32(70, "field%u", f->fieldId); break;
		case NVML_FI_DEV_NVLINK_LINK_COUNT: f->value.uiVal = U32(18, "field%u", f->fieldId); break;
		case NVML_FI_DEV_C2C_LINK_COUNT:
		case NVML_FI_DEV_PCIE_COUNT_TX_BYTES:
		case NVML_FI_DEV_PCIE_COUNT_RX_BYTES: f->value.uiVal = U32(0, "field%u", f->fieldId); break;
		case NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX:
		case NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX:
			f->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
			f->value.ullVal = f->scopeId == UINT32_MAX ? U64(0, "field%u", f->fieldId) : 0;
			break;
		default: f->nvmlReturn = NVML_ERROR_INVALID_ARGUMENT;
		}
	}
	return NVML_SUCCESS;
}

struct nvmlEventSet_st {
	int device;
	unsigned delivered;
};

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set) {
	ENTER(NO_DEVICE);
	allocations++;
	set->handle = calloc(1, sizeof *set->handle);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) {
	ENTER(NO_DEVICE);
	allocations--;
	free(set.handle);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, u64 types, nvmlEventSet_t set) {
	ENTER(id_of(device));
	*set.handle = (struct nvmlEventSet_st){.device = id, .delivered = U32(0, "xids")};
	return types == nvmlEventTypeXidCriticalError ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

// The device has had `xids` errors. Number i, from 0, is `xid<i>`, or else `xid`.
nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *event, unsigned milliseconds) {
	const int id = set.handle->device;
	if (milliseconds) abort();
	nvmlReturn_t failure = enter(__func__, id);
	if (failure && failure != NVML_ERROR_GPU_IS_LOST) return failure;
	if (set.handle->delivered >= U32(0, "xids")) return failure ? failure : NVML_ERROR_TIMEOUT;
	*event = (nvmlEventData_t){.device = handle_of((unsigned)id), .eventType = nvmlEventTypeXidCriticalError};
	event->eventData = U64(U32(31, "xid"), "xid%u", set.handle->delivered++);
	return NVML_SUCCESS;
}

struct nvmlGpmSample_st {
	int device;
	unsigned serial; // zero until it is taken
};

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *support) {
	ENTER(id_of(device));
	support->isSupportedDevice = U32(1, "gpm");
	return support->version == NVML_GPM_SUPPORT_VERSION ? NVML_SUCCESS : NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample) {
	ENTER(NO_DEVICE);
	allocations++;
	sample->handle = calloc(1, sizeof *sample->handle);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) {
	ENTER(NO_DEVICE);
	allocations--;
	free(sample.handle);
	return NVML_SUCCESS;
}

static atomic_uint serial;

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample) {
	ENTER(id_of(device));
	*sample.handle = (struct nvmlGpmSample_st){id, ++serial};
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned slice, nvmlGpmSample_t sample) {
	ENTER(id_of(device));
	if (id > MAX_GPUS) return NVML_ERROR_INVALID_ARGUMENT;
	*sample.handle = (struct nvmlGpmSample_st){100 * (id + 1) + (int)slice, ++serial};
	return NVML_SUCCESS;
}

// Unless it is set, a metric's value is its id.
nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *request) {
	const struct nvmlGpmSample_st *first = request->sample1.handle, *second = request->sample2.handle;
	ENTER(second->device);
	if (request->version != NVML_GPM_METRICS_GET_VERSION) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	if (!first->serial || first->serial >= second->serial || first->device != id) return NVML_ERROR_INVALID_ARGUMENT;
	for (nvmlGpmMetric_t *m = request->metrics; m < request->metrics + request->numMetrics; m++) {
		if (m->metricId > U32(1000, "last_gpm_metric")) return NVML_ERROR_INVALID_ARGUMENT;
		m->nvmlReturn = RESULT("gpm%u.result", m->metricId);
		m->value = setting(id, m->metricId, "gpm%u", m->metricId);
		m->metricInfo.shortName = m->metricInfo.longName = m->metricInfo.unit = "fake";
	}
	return NVML_SUCCESS;
}
