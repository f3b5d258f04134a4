// The fake CUPTI on a GPU that is too new for it: every call succeeds, and nothing is recorded.

#define cuDeviceGetCount no_devices
#include "../../../otelgpu/cupti/testdata/fake.c"
#undef cuDeviceGetCount

int cuDeviceGetCount(int *count) { return *count = 1, started ? 0 : 3; }
int cuDeviceGetName(char *name) { return strcpy(name, "Newer GPU"), 0; }

#define SUCCEEDS(name) int name(void) { return 0; }
SUCCEEDS(cuDeviceGetUuid_v2)
SUCCEEDS(cuModuleLoadData)
SUCCEEDS(cuModuleGetFunction)
SUCCEEDS(cuLaunchKernel)
SUCCEEDS(cuStreamSynchronize)
