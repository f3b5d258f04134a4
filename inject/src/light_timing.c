#include "light_timing.h"

#include "cuda_abi.h"
#include "driver.h"
#include "light_captures.h"
#include "light_names.h"
#include "light_runs.h"
#include "light_ticks.h"
#include "system.h"

// A run on a per-thread stream waits this long for its thread to come back and close it.
#define THREAD_PATIENCE SECOND

// A stream whose run waits for its end is looked at so often that the run is at most this much too long: by one part
// in PARTS, or by the shortest interval. A crowded context has such runs all the time, and gets a longer interval.
enum { PARTS = 50 };
#define SHORTEST_INTERVAL (MILLISECOND / 50)
#define SHORTEST_IF_CROWDED MILLISECOND

// A run is cut long before it has this many launches, which is what the field usual_length holds.
enum { MOST_LAUNCHES = 1 << 30 };

static bool has_its_end(const struct stream *stream) {
	return stream->end && stream->launches_before_end == stream->launches;
}

// Records the open run's end, again if need be. Without the means, it leaves the run with no end.
static void record_end(struct stream *stream, void *via) {
	struct context *context = stream->context;
	bool is_possible = via && stream->start;
	if (is_possible && otelgpu_captures_any()) {
		bool changed = otelgpu_driver_use_context(context->handle);
		is_possible = !otelgpu_captures_include(via);
		otelgpu_driver_restore_context(changed);
	}
	if (is_possible) {
		stream->end = otelgpu_marker_record(context, stream->end, via);
	} else {
		otelgpu_marker_release(context, stream->end);
		stream->end = NULL;
	}
	stream->launches_before_end = stream->launches;
}

// Hands the open run over. is_whole says that its launcher had finished, so that the next run may be like it.
static void submit(struct stream *stream, bool is_whole) {
	if (stream->first) stream->first->usual_length = is_whole ? stream->launches & (MOST_LAUNCHES - 1) : 0;
	struct run_report report = {
		.tid = stream->tid,
		.scope = stream->scope,
		.launched = stream->launched,
		.stream = stream->id,
		.device = stream->context->device.ordinal,
		.carrier = stream->carrier,
	};
	const struct tallies *tallies = &stream->tallies;
	otelgpu_run_submit(stream->context, &report, tallies->list, tallies->count, stream->start, stream->end);
	stream->thread = 0;
	stream->start = NULL;
	stream->end = NULL;
}

void otelgpu_timing_close(struct stream *stream, void *via) {
	if (!stream->thread) return;
	if (!has_its_end(stream)) record_end(stream, via);
	submit(stream, true);
}

void otelgpu_timing_open(struct stream *stream, const struct launcher *launcher) {
	// When threads take turns on a stream, one event serves as the end of a run and the start of the next.
	struct marker *start = NULL;
	if (stream->thread) {
		bool is_whole = has_its_end(stream) || stream->close_wanted || stream->thread == launcher->thread;
		if (!has_its_end(stream)) {
			record_end(stream, stream->handle);
			start = otelgpu_marker_share(stream->end);
		}
		submit(stream, is_whole);
	}
	// This comes before the reset. Then a kernel that is unloaded meanwhile is either forgotten, or ends the run.
	stream->close_wanted = false;
	otelgpu_tallies_reset(&stream->tallies);
	if (!start) start = otelgpu_marker_record(stream->context, NULL, stream->handle);

	stream->start = start;
	stream->launched = start ? start->recorded_at : otelgpu_now();
	stream->active_at = stream->launched;
	stream->serial++;
	stream->launches = 0;
	stream->launches_at_tick = 0;
	stream->first = NULL;
	stream->last = NULL;
	if (stream->is_unfamiliar) stream->is_unfamiliar = false;
	if (stream->carrier != CARRIER_NONE) stream->carrier = CARRIER_NONE;
	stream->tid = launcher->tid;
	stream->scope = launcher->scope;
	stream->thread = launcher->thread;
}

void otelgpu_timing_count(struct stream *stream, const struct driver_call *call) {
	struct known_launch *known = otelgpu_tallies_add(&stream->tallies, call);
	if (!stream->first) {
		stream->first = known;
		stream->usual_length = known->usual_length;
		if (!known->has_begun && !stream->user) {
			stream->is_unfamiliar = true;
			otelgpu_ticks_hurry();
		}
		known->has_begun = true;
	}
	if (call->kind == CALL_COPY || call->kind == CALL_SET) known->has_ended = true;
	if (call->kind == CALL_KERNEL && otelgpu_kernel_may_be_collective(known->name)) stream->carrier = CARRIER_KERNEL;
	if (call->kind == CALL_GRAPH && otelgpu_captures_had_collective()) stream->carrier = CARRIER_GRAPH;
	stream->last = known;
	stream->launches++;
}

// Reports whether the open run's end may be recorded while its last launch still runs.
static bool may_queue_end(const struct stream *stream) {
	// No other thread could watch a per-thread stream.
	if (!stream->last || (stream->user && !stream->waiters)) return true;
	return stream->last->has_ended && !stream->context->is_crowded;
}

// A stream that gives an error has no work left either.
static bool is_idle(struct stream *stream) {
	int mode = otelgpu_driver_relax_capture_mode();
	bool changed = otelgpu_driver_use_context(stream->context->handle);
	bool may_ask = !otelgpu_captures_include(stream->handle);
	bool is_busy = may_ask && otelgpu_driver.query_stream(stream->handle) == CUDA_ABI_ERROR_NOT_READY;
	otelgpu_driver_restore_context(changed);
	otelgpu_driver_restore_capture_mode(mode);
	if (!is_busy) stream->last->has_ended = true;
	return !is_busy;
}

// Only its own thread can name a per-thread stream.
static bool can_close(struct stream *stream, uint64_t thread, bool forced) {
	if (stream->calls_under_way) return false;
	if (has_its_end(stream)) return true;
	if (stream->user && stream->user != thread) return false;
	return forced || may_queue_end(stream) || is_idle(stream);
}

void otelgpu_timing_expect_end(struct stream *stream) {
	if (may_queue_end(stream)) {
		record_end(stream, stream->handle);
	} else {
		otelgpu_ticks_hurry();
	}
}

void otelgpu_timing_try_close(struct stream *stream, uint64_t thread, bool forced) {
	if (!stream->thread) return;
	if (can_close(stream, thread, forced)) {
		otelgpu_timing_close(stream, stream->handle);
		return;
	}
	stream->close_wanted = true;
	if (!stream->waiters) otelgpu_ticks_hurry();
}

int64_t otelgpu_timing_watch(struct stream *stream, int64_t now) {
	bool is_expected = stream->launches == stream->usual_length && !has_its_end(stream);
	bool is_due = stream->close_wanted || is_expected;
	// A thread that waits for the stream closes the run when it wakes.
	if (!stream->thread || stream->waiters || !(is_due || stream->is_unfamiliar)) return INT64_MAX;
	if (is_due && can_close(stream, 0, false)) {
		otelgpu_timing_close(stream, stream->handle);
		return INT64_MAX;
	}
	if (stream->user || stream->calls_under_way) return INT64_MAX;
	if (!is_due && !has_its_end(stream) && is_idle(stream)) record_end(stream, stream->handle);
	int64_t interval = (now - stream->launched) / PARTS;
	int64_t shortest = stream->context->is_crowded ? SHORTEST_IF_CROWDED : SHORTEST_INTERVAL;
	return interval > shortest ? interval : shortest;
}

void otelgpu_timing_tick(struct stream *stream, int64_t now) {
	if (!stream->thread) return;
	bool is_active = stream->calls_under_way || stream->waiters || stream->launches != stream->launches_at_tick;
	stream->launches_at_tick = stream->launches;
	if (is_active) {
		stream->active_at = now;
		return;
	}
	stream->close_wanted = true;
	if (stream->user && now - stream->active_at > THREAD_PATIENCE) otelgpu_timing_close(stream, NULL);
}
