// The interface of the fake CUDA driver: the part of the driver API that it has, and what tests control it with.
#ifndef FAKE_API_H
#define FAKE_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct context *CUcontext;
typedef struct green *CUgreenCtx;
typedef struct stream *CUstream;
typedef struct event *CUevent;
typedef struct graph *CUgraph; // This serves for an instantiated graph too.
typedef struct module *CUmodule; // This serves for a CUlibrary too.
typedef struct function *CUfunction; // This serves for a CUkernel too.
typedef uint64_t CUdeviceptr;

#define LEGACY_STREAM ((CUstream)1)
#define PER_THREAD_STREAM ((CUstream)2)

enum result {
	SUCCESS = 0,
	INVALID_VALUE = 1,
	OUT_OF_MEMORY = 2,
	NOT_INITIALIZED = 3,
	DEINITIALIZED = 4,
	INVALID_DEVICE = 101,
	INVALID_CONTEXT = 201,
	INVALID_HANDLE = 400,
	ILLEGAL_STATE = 401,
	NOT_FOUND = 500,
	NOT_READY = 600,
	CONTEXT_IS_DESTROYED = 709,
	LAUNCH_FAILED = 719,
	CAPTURE_UNMATCHED = 903,
	CAPTURE_IMPLICIT = 906,
	CAPTURE_WRONG_THREAD = 908,
};

enum capture_mode { CAPTURE_GLOBAL, CAPTURE_THREAD_LOCAL, CAPTURE_RELAXED };
enum { STREAM_NON_BLOCKING = 1 };
enum { EVENT_DISABLE_TIMING = 2 };
enum { PROC_PER_THREAD = 2 };

// The only argument of a kernel is an int64_t: its length in microseconds, or one of these.
enum {
	KERNEL_ENDLESS = -1, // It runs until it is released.
	KERNEL_FATAL = -2,   // It kills its context.
	KERNEL_PEER = -3,    // Its launch releases the endless kernels, like the last rank of a collective.
};

// A launch has one dimension, or else this shape, which shows that its arguments have come whole.
enum { GRID_Y = 2, GRID_Z = 3, BLOCK_X = 4, BLOCK_Y = 5, BLOCK_Z = 6, SHARED_BYTES = 7 };

struct launch_config {
	unsigned grid[3];
	unsigned block[3];
	unsigned shared_bytes;
	CUstream stream;
	void *attributes;
	unsigned attribute_count;
};

enum memory_type { MEMORY_HOST = 1, MEMORY_DEVICE = 2 };

// CUDA_MEMCPY2D.
struct copy_2d {
	struct {
		size_t x, y;
		enum memory_type type;
		void *host;
		CUdeviceptr device;
		void *array;
		size_t pitch;
	} from, to;
	size_t width, height;
};

// CUDA_MEMCPY3D.
struct copy_3d {
	struct {
		size_t x, y, z, level;
		enum memory_type type;
		void *host;
		CUdeviceptr device;
		void *array, *reserved;
		size_t pitch, height;
	} from, to;
	size_t width, height, depth;
};

enum operand_type { OPERAND_POINTER = 1, OPERAND_ARRAY = 2 };

// CUDA_MEMCPY3D_BATCH_OP.
struct copy_operation {
	struct {
		enum operand_type type;
		CUdeviceptr pointer;
		size_t row_length, layer_height;
		int location[2];
	} from, to;
	size_t width, height, depth;
	unsigned order, flags;
};

#define BATCH_PARAMETERS \
	CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count, void *attributes, size_t *attribute_places, \
		size_t attribute_count

#define LAUNCH_PARAMETERS \
	CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y, \
		unsigned block_z, unsigned shared_bytes, CUstream stream, void **arguments

#pragma GCC visibility push(default)

// Declares a function and its form for the per-thread default stream.
#define BOTH_FORMS(name, suffix, ...) \
	int name(__VA_ARGS__); \
	int name##suffix(__VA_ARGS__)

int cuInit(unsigned flags);
int cuDriverGetVersion(int *version);
int cuGetErrorName(int result, const char **name);
int cuGetProcAddress(const char *name, void **function, int version, uint64_t flags);
int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status);
int cuGetExportTable(const void **table, const void *id);

int cuDeviceGet(int *device, int ordinal);
int cuDeviceGetCount(int *count);
int cuDeviceGetName(char *name, int size, int device);
int cuDeviceGetUuid(uint8_t *uuid, int device);
int cuDeviceGetUuid_v2(uint8_t *uuid, int device);

int cuDevicePrimaryCtxRetain(CUcontext *context, int device);
int cuDevicePrimaryCtxRelease_v2(int device);
int cuDevicePrimaryCtxReset_v2(int device);
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active);
int cuCtxCreate_v2(CUcontext *context, unsigned flags, int device);
int cuCtxCreate_v3(CUcontext *context, void *affinities, int count, unsigned flags, int device);
int cuCtxCreate_v4(CUcontext *context, void *parameters, unsigned flags, int device);
int cuCtxDestroy_v2(CUcontext context);
int cuCtxGetCurrent(CUcontext *context);
int cuCtxSetCurrent(CUcontext context);
int cuCtxPushCurrent_v2(CUcontext context);
int cuCtxPopCurrent_v2(CUcontext *context);
int cuCtxGetDevice(int *device);
int cuCtxGetDevice_v2(int *device, CUcontext context);
int cuCtxSynchronize(void);
int cuCtxSynchronize_v2(CUcontext context);
int cuCtxRecordEvent(CUcontext context, CUevent event);

int cuGreenCtxCreate(CUgreenCtx *green, void *resources, int device, unsigned flags);
int cuGreenCtxDestroy(CUgreenCtx green);
int cuGreenCtxStreamCreate(CUstream *stream, CUgreenCtx green, unsigned flags, int priority);
int cuCtxFromGreenCtx(CUcontext *context, CUgreenCtx green);

int cuStreamCreate(CUstream *stream, unsigned flags);
int cuStreamDestroy_v2(CUstream stream);
BOTH_FORMS(cuStreamGetCtx, _ptsz, CUstream stream, CUcontext *context);
BOTH_FORMS(cuStreamGetFlags, _ptsz, CUstream stream, unsigned *flags);
BOTH_FORMS(cuStreamGetId, _ptsz, CUstream stream, uint64_t *id);
BOTH_FORMS(cuStreamQuery, _ptsz, CUstream stream);
BOTH_FORMS(cuStreamSynchronize, _ptsz, CUstream stream);
BOTH_FORMS(cuStreamWaitEvent, _ptsz, CUstream stream, CUevent event, unsigned flags);

BOTH_FORMS(cuStreamBeginCapture_v2, _ptsz, CUstream stream, int mode);
BOTH_FORMS(cuStreamEndCapture, _ptsz, CUstream stream, CUgraph *graph);
BOTH_FORMS(cuStreamIsCapturing, _ptsz, CUstream stream, int *status);
int cuThreadExchangeStreamCaptureMode(int *mode);
int cuGraphInstantiateWithFlags(CUgraph *instance, CUgraph graph, uint64_t flags);
int cuGraphGetNodes(CUgraph graph, void *nodes, size_t *count);
int cuGraphDestroy(CUgraph graph);
int cuGraphExecDestroy(CUgraph instance);

int cuEventCreate(CUevent *event, unsigned flags);
int cuEventDestroy_v2(CUevent event);
BOTH_FORMS(cuEventRecord, _ptsz, CUevent event, CUstream stream);
int cuEventQuery(CUevent event);
int cuEventSynchronize(CUevent event);
int cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);
int cuEventElapsedTime_v2(float *milliseconds, CUevent start, CUevent end);

// A module has a function of any name that is asked for.
int cuModuleLoadData(CUmodule *module, const void *image);
int cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name);
int cuModuleUnload(CUmodule module);
int cuLibraryLoadData(CUmodule *library, const void *image, void *jit_options, void **jit_values, unsigned jit_count,
                      void *options, void **values, unsigned count);
int cuLibraryGetKernel(CUfunction *kernel, CUmodule library, const char *name);
int cuLibraryUnload(CUmodule library);
int cuFuncGetName(const char **name, CUfunction function);
int cuKernelGetName(const char **name, CUfunction kernel);

int cuMemAlloc_v2(CUdeviceptr *address, size_t bytes);
int cuMemFree_v2(CUdeviceptr address);
int cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes);
// Pinned memory has an address and no contents either.
int cuMemHostAlloc(void **address, size_t bytes, unsigned flags);
// The only attribute that it knows is the type of the memory.
int cuPointerGetAttributes(unsigned count, int *attributes, void **values, CUdeviceptr address);

// A copy or a set moves nothing, and takes a nanosecond for each byte.
BOTH_FORMS(cuMemcpyHtoD_v2, _ptds, CUdeviceptr to, const void *from, size_t bytes);
BOTH_FORMS(cuMemcpyDtoH_v2, _ptds, void *to, CUdeviceptr from, size_t bytes);
BOTH_FORMS(cuMemcpyHtoDAsync_v2, _ptsz, CUdeviceptr to, const void *from, size_t bytes, CUstream stream);
BOTH_FORMS(cuMemcpyDtoHAsync_v2, _ptsz, void *to, CUdeviceptr from, size_t bytes, CUstream stream);
BOTH_FORMS(cuMemcpyDtoDAsync_v2, _ptsz, CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream);
BOTH_FORMS(cuMemcpyAsync, _ptsz, CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream);
BOTH_FORMS(cuMemsetD8Async, _ptsz, CUdeviceptr to, unsigned char value, size_t count, CUstream stream);
BOTH_FORMS(cuMemsetD32Async, _ptsz, CUdeviceptr to, unsigned value, size_t count, CUstream stream);
int cuMemsetD2D16Async(CUdeviceptr to, size_t pitch, unsigned short value, size_t width, size_t height,
                       CUstream stream);
int cuMemcpy2DAsync_v2(const struct copy_2d *shape, CUstream stream);
int cuMemcpy3DAsync_v2(const struct copy_3d *shape, CUstream stream);
int cuMemcpyBatchAsync(BATCH_PARAMETERS, size_t *failed, CUstream stream);
int cuMemcpyBatchAsync_v2(BATCH_PARAMETERS, CUstream stream);
int cuMemcpy3DBatchAsync(size_t count, struct copy_operation *list, size_t *failed, uint64_t flags, CUstream stream);
int cuMemcpy3DBatchAsync_v2(size_t count, struct copy_operation *list, uint64_t flags, CUstream stream);

BOTH_FORMS(cuLaunchKernel, _ptsz, LAUNCH_PARAMETERS, void **extra);
BOTH_FORMS(cuLaunchCooperativeKernel, _ptsz, LAUNCH_PARAMETERS);
BOTH_FORMS(cuLaunchKernelEx, _ptsz, const struct launch_config *config, CUfunction function, void **arguments,
           void **extra);
BOTH_FORMS(cuGraphLaunch, _ptsz, CUgraph instance, CUstream stream);

// No real driver has the next three. They stand for what a later release may add.

// Sums its arguments, each multiplied by its position. It has as many as the front library can pass on: 22 words
// and 7 floats.
#define SUM_PARAMETERS \
	double *sum, int i1, double f2, int i3, double f4, int i5, double f6, int i7, double f8, int i9, double f10, \
		int i11, double f12, int i13, float f14, int i15, int i16, int i17, int i18, int i19, int i20, int i21, \
		int i22, int i23, int i24, int i25, int i26, int i27, int i28
int cuFutureSum(SUM_PARAMETERS);
int cuLaunchFuture(CUstream stream, void **arguments, CUfunction function);
// cuGetProcAddress gives this for cuLaunchKernel from FUTURE_VERSION on.
int cuLaunchKernel_v9(CUstream stream, void **arguments, CUfunction function);
enum { FUTURE_VERSION = 99000 };

#pragma GCC visibility pop

// The values are those of CUPTI's kinds of activity.
enum work_kind { WORK_COPY = 1, WORK_SET = 2, WORK_KERNEL = 10 };

// The values are those of CUPTI's kinds of copy.
enum direction { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2, DEVICE_TO_DEVICE = 8 };

// A piece of work on a device.
struct work {
	enum work_kind kind;
	enum direction direction;
	const char *name; // This lasts as long as the process.
	unsigned grid;
	uint64_t bytes;
	int64_t length; // nanoseconds, or a negative KERNEL_ value

	// These are set when it is put on a stream.
	int64_t start; // a moment; see resolve
	int64_t end;   // a moment
	uint32_t device;
	uint32_t context;
	uint32_t stream;
	uint32_t graph; // zero outside a graph
	uint32_t node;
};

// A call of a function that launches work.
struct traced_call {
	const char *function;
	const char *symbol; // the kernel's name, or NULL
	int result;
	uint32_t correlation; // The tracer sets it on entry.
	uint64_t scratch;     // This is the tracer's.
};

// What the fake CUPTI attaches to the driver. The driver calls it on the launching thread, with no lock held.
struct tracer {
	void (*on_entry)(struct traced_call *call);
	void (*on_work)(const struct traced_call *call, const struct work *work);
	void (*on_exit)(struct traced_call *call);
};

// What the driver counts.
enum counter {
	COUNT_WORK,          // kernels, copies and sets that were put on a stream, a graph's nodes among them
	COUNT_TRACED_WORK,   // those of them that a tracer saw
	COUNT_EVENTS,        // events that exist
	COUNT_PEAK_EVENTS,   // the most that existed at once
	COUNT_EVENT_RECORDS, // calls of cuEventRecord
	COUNT_ATTACHED,      // times that a tracer was attached
	COUNT_DETACHED,      // times that it was detached
	COUNT_WAITING,       // threads that wait for a device
	COUNTERS,
};

// What cuGetExportTable gives for any id. Calls through it do not pass a library in front of the driver.
struct controls {
	// Ends the endless kernels.
	void (*release)(void);
	int64_t (*count)(enum counter counter);
	// Returns the time of a moment on the monotonic clock. One that waits for a release is far in the future.
	int64_t (*resolve)(int64_t moment);
	// Attaches a tracer, or with NULL detaches it. It aborts unless the driver and the devices are idle.
	void (*set_tracer)(const struct tracer *tracer);
	// Takes memory for good from each device that has a context.
	void (*leak)(size_t bytes);
	// Says what would have harmed a real program, and aborts.
	void (*harm)(const char *what);
};

enum { DEVICE_COUNT = 2 };

// The UUID of a device is this byte, 14 zeros and its ordinal.
enum { UUID_FIRST_BYTE = 0xfa };

#define DEVICE_NAME "Fake GPU"

#endif
