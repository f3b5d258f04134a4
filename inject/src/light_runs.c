#include "light_runs.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "cuda_abi.h"
#include "driver.h"
#include "light_clock.h"
#include "light_names.h"
#include "lock.h"
#include "system.h"

// The size of the table in which a collection notes the streams that are still busy.
enum { BUSY_SLOTS = 64 };

// The pool of markers bounds the number of these.
struct closed_run {
	struct closed_run *next;
	struct context *context;
	struct marker *start;
	struct marker *end;
	struct run_report report;
	size_t tally_count;
	struct tally tallies[];
};

// Launching threads append their runs here. Nothing is done under this lock but to follow links.
static pthread_mutex_t inbox_lock = PTHREAD_MUTEX_INITIALIZER;
static struct closed_run *inbox;
static struct closed_run **inbox_end = &inbox;

// These runs have been taken from the inbox, and are under the contexts lock. Both lists have the oldest first.
static struct closed_run *waiting;

static void report(struct context *context, const struct run_report *run, const struct tally *tallies, size_t count) {
	otelgpu_lock();
	bool fits = !context || otelgpu_context_announce(context);
	uint64_t launches = 0;
	for (size_t i = 0; i < count; i++) {
		launches += tallies[i].count;
		fits = fits && otelgpu_kernel_announce(tallies[i].name);
	}
	fits = fits && otelgpu_event_run(run, tallies, count);
	if (!fits) otelgpu_event_add(COUNT_LOST_RUNS, launches);
	otelgpu_unlock();
}

static struct run_report without_time(struct run_report run) {
	run.start = run.launched;
	run.end = run.launched;
	run.untimed = true;
	return run;
}

void otelgpu_run_submit(struct context *context, const struct run_report *run, const struct tally *tallies,
                        size_t tally_count, struct marker *start, struct marker *end) {
	size_t tallies_size = tally_count * sizeof *tallies;
	struct closed_run *closed = start && end && tally_count ? malloc(sizeof *closed + tallies_size) : NULL;
	if (!closed) {
		struct run_report untimed = without_time(*run);
		// A run has no tallies if the driver refused all of its launches.
		if (tally_count) report(context, &untimed, tallies, tally_count);
		otelgpu_marker_release(context, start);
		otelgpu_marker_release(context, end);
		return;
	}
	*closed = (struct closed_run){
		.context = context,
		.start = start,
		.end = end,
		.report = *run,
		.tally_count = tally_count,
	};
	memcpy(closed->tallies, tallies, tallies_size);
	pthread_mutex_lock(&inbox_lock);
	*inbox_end = closed;
	inbox_end = &closed->next;
	pthread_mutex_unlock(&inbox_lock);
}

static void empty_inbox(void) {
	struct closed_run **end = &waiting;
	while (*end) end = &(*end)->next;
	pthread_mutex_lock(&inbox_lock);
	*end = inbox;
	inbox = NULL;
	inbox_end = &inbox;
	pthread_mutex_unlock(&inbox_lock);
}

// Reports a waiting run, and takes it off the list.
static void finish(struct closed_run **link, bool is_timed) {
	struct closed_run *run = *link;
	*link = run->next;
	if (!is_timed) run->report = without_time(run->report);
	report(run->context, &run->report, run->tallies, run->tally_count);
	otelgpu_marker_release(run->context, run->start);
	otelgpu_marker_release(run->context, run->end);
	free(run);
}

// Reads the times of the waiting runs of one context.
static void collect_context(struct context *context) {
	// A stream's runs end in their order, so those behind one that has not ended are not asked about.
	const struct closed_run *busy[BUSY_SLOTS] = {0};
	bool changed = otelgpu_driver_use_context(context->handle);
	for (struct closed_run **link = &waiting; *link;) {
		struct closed_run *run = *link;
		const struct closed_run **ahead = &busy[run->report.stream % BUSY_SLOTS];
		if (run->context != context || (*ahead && (*ahead)->report.stream == run->report.stream)) {
			link = &run->next;
			continue;
		}
		int error = otelgpu_clock_read(context, run->start, run->end, &run->report.start, &run->report.end);
		if (error == CUDA_ABI_ERROR_NOT_READY) {
			*ahead = run;
			link = &run->next;
		} else {
			// Any other error means that the context is dead.
			if (error) otelgpu_context_note_error(context, error);
			finish(link, !error);
		}
	}
	otelgpu_driver_restore_context(changed);
}

bool otelgpu_runs_collect(void) {
	empty_inbox();
	if (!waiting) return false;
	bool has_runs[MAX_CONTEXTS] = {0};
	for (const struct closed_run *run = waiting; run; run = run->next) has_runs[run->context - otelgpu_contexts] = true;
	int mode = otelgpu_driver_relax_capture_mode();
	for (int i = 0; i < MAX_CONTEXTS; i++) {
		if (has_runs[i]) collect_context(&otelgpu_contexts[i]);
	}
	otelgpu_driver_restore_capture_mode(mode);
	return waiting != NULL;
}

void otelgpu_runs_collect_by(int64_t deadline) {
	for (;;) {
		bool some_left = otelgpu_runs_collect();
		if (!some_left || otelgpu_now() > deadline) return;
		otelgpu_nap();
	}
}

void otelgpu_runs_list_backlog(struct backlog *backlog) {
	empty_inbox();
	for (const struct closed_run *run = waiting; run; run = run->next) {
		backlog_add_run(backlog, run->report.carrier, run->report.launched);
	}
}

void otelgpu_runs_abandon(const struct context *context) {
	empty_inbox();
	for (struct closed_run **link = &waiting; *link;) {
		if (!context || (*link)->context == context) {
			finish(link, false);
		} else {
			link = &(*link)->next;
		}
	}
}
