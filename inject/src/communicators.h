// Counts the collectives of each communicator, and tells the reader how far the process has come.
//
// The counts live here, and not in the reader, because they must agree among the ranks whatever is captured and
// however often the reader is replaced. The caller of each function holds the state lock.
#ifndef OTELGPU_COMMUNICATORS_H
#define OTELGPU_COMMUNICATORS_H

#include <stdbool.h>
#include <stdint.h>

#include "backend.h"
#include "events.h"

#pragma GCC visibility push(hidden)

// Notes a new communicator. Its id and its ranks are zero if they are not known, and an unknown rank equals ranks.
void otelgpu_communicator_create(uint64_t id, uint32_t rank, uint32_t ranks);

// Notes that the process has ranks on several devices. A call does not say which of them makes it, so from then on
// collectives have no sequence number and no rank.
void otelgpu_communicators_share(void);

// Notes that a communicator has been destroyed or aborted.
void otelgpu_communicator_close(uint64_t id);

// Notes that a thread begins to launch a collective that stands for some calls in which all ranks take part. It fills
// in the rest of the collective, and reports it if capture is on.
void otelgpu_communicator_enter(struct collective *, uint64_t calls);

// Notes that the call which launches such a collective has returned.
void otelgpu_communicator_return(const struct collective *, int64_t now);

// Reports whether the process has had a communicator. This one needs no lock.
bool otelgpu_communicators_any(void);

// Tells the reader what has changed, and which work has not ended. The calls that have not returned are added to the
// backlog, which is NULL if it is not known just now.
void otelgpu_communicators_report(struct backlog *);

// Has the next report say everything, since there is a new reader.
void otelgpu_communicators_restate(void);

// Forgets all communicators, in a forked child.
void otelgpu_communicators_forked(void);

#pragma GCC visibility pop

#endif
