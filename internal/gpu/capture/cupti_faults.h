// Gets the records out of CUPTI when a kernel has killed its context.
#ifndef OTELGPU_CUPTI_FAULTS_H
#define OTELGPU_CUPTI_FAULTS_H

#pragma GCC visibility push(hidden)

// Comes after each periodic flush, on one thread at a time. If CUPTI has long held a buffer and a context has died,
// it tells the reader and forces a flush.
void otelgpu_faults_check(void);

#pragma GCC visibility pop

#endif
