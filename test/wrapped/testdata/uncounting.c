// The fake CUPTI, but for its count of dropped records, which cannot be read.

#define cuptiActivityGetNumDroppedRecords unused_count
#include "../../../otelgpu/cupti/testdata/fake.c"
#undef cuptiActivityGetNumDroppedRecords

int cuptiActivityGetNumDroppedRecords(void) { return 14; }
