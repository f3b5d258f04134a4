// Delivers the last records of a Python that SIGTERM or SIGABRT ends. multiprocessing ends its workers with the first.
// Native code that meets a fault of the GPU, such as PyTorch's watchdog for NCCL, ends the process with the second.
//
// A handler stands in for each signal's default action. Python keeps its own table of handlers, and so goes on
// reporting the default. Other programs ask the kernel and might act on the answer, so they get no handler.
#ifndef OTELGPU_TERMINATE_H
#define OTELGPU_TERMINATE_H

#include <signal.h>

#pragma GCC visibility push(hidden)

// Installs the handler for each signal that the program neither handles nor ignores.
void otelgpu_termination_watch(void);

// Flushes if a signal has come. The library's thread calls it regularly.
void otelgpu_termination_serve(void);

// A thread that flushes holds locks which the handler's flush needs, so it defers SIGTERM. The first function
// returns the mask for the second, which also keeps the caller from exiting while the signal is ending the process.
sigset_t otelgpu_termination_defer(void);
void otelgpu_termination_resume(const sigset_t *mask);

// Removes the handlers in a forked child, which has no thread to flush on.
void otelgpu_termination_forked(void);

#pragma GCC visibility pop

#endif
