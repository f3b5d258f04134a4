#include "light_others.h"

#include <stdatomic.h>

#include "events.h"
#include "light_captures.h"
#include "light_endings.h"
#include "light_streams.h"
#include "light_ticks.h"
#include "lock.h"
#include "log.h"

// Another thread may have launched the stream's work, as in PyTorch's backward pass.
static void before_stream_wait(struct calling_thread *thread, struct driver_call *call) {
	struct stream *stream = otelgpu_stream_find(call->stream, thread->own.thread);
	call->note = stream;
	if (stream) stream->waiters++;
	thread->may_have_runs = false;
	otelgpu_streams_close(&(struct run_choice){.thread = thread->own.thread, .stream = stream}, thread->own.thread);
}

// Closes the run that could not be closed before the wait. Another thread may have opened a new one since.
static void after_stream_wait(const struct calling_thread *thread, struct stream *stream) {
	if (!stream) return;
	if (stream->thread && stream->close_wanted) {
		otelgpu_streams_close(&(struct run_choice){.stream = stream}, thread->own.thread);
	}
	stream->waiters--;
	// The library's thread does not watch a stream that has waiters.
	if (stream->thread && stream->close_wanted) otelgpu_ticks_hurry();
}

// Gets a stream ready for work that is not a launch, or for a capture. Returns its record, or NULL.
static struct stream *before_other_work(const struct calling_thread *thread, void *handle) {
	if (otelgpu_captures_include(handle)) return NULL;
	struct stream *stream = otelgpu_stream_find_or_add(handle, thread->own.thread);
	if (!stream) return NULL;
	struct run_choice choice = {.entangled_with = stream, .forced = true};
	if (otelgpu_captures_any()) {
		// The stream may be about to begin or to join a capture, after which no event may be recorded on it.
		choice.stream = stream;
		otelgpu_streams_close_now(&choice, thread->own.thread);
	} else if (stream->is_blocking) {
		otelgpu_streams_close(&choice, thread->own.thread);
	}
	return stream;
}

static void after_begin_capture(struct stream *stream, int result) {
	if (result) {
		otelgpu_captures_end();
		return;
	}
	// The capture of a stream without a record counts for good, which is safe.
	if (!stream) return;
	quick_lock(&stream->lock);
	stream->began_capture = true;
	quick_unlock(&stream->lock);
}

// A call that fails may still end the capture, so the stream is asked.
static void after_end_capture(const struct calling_thread *thread, void *handle) {
	struct stream *stream = otelgpu_stream_lock_known(handle, thread->own.thread);
	if (!stream) return;
	if (stream->began_capture && !otelgpu_captures_include(handle)) {
		stream->began_capture = false;
		otelgpu_captures_end();
	}
	quick_unlock(&stream->lock);
}

static void before_stream_destroy(const struct calling_thread *thread, void *handle) {
	struct stream *stream = otelgpu_stream_lock_known(handle, thread->own.thread);
	if (!stream) return;
	otelgpu_timing_close(stream, handle);
	otelgpu_stream_forget(stream);
	quick_unlock(&stream->lock);
}

void otelgpu_others_report_unknown_launch(void) {
	static atomic_flag reported = ATOMIC_FLAG_INIT;
	if (atomic_flag_test_and_set(&reported)) return;
	otelgpu_say("the program launches work through a function of the driver that light mode does not know, "
	            "so that work is not counted; upgrade otelgpu, or use --mode always");
	otelgpu_lock();
	otelgpu_event_count(COUNT_BYPASSED);
	otelgpu_unlock();
}

void otelgpu_others_before(struct calling_thread *thread, struct driver_call *call) {
	switch (call->kind) {
	case CALL_UNKNOWN_LAUNCH: otelgpu_others_report_unknown_launch(); break;
	case CALL_HOLD_STREAM: before_other_work(thread, call->stream); break;
	case CALL_WAIT_STREAM: before_stream_wait(thread, call); break;
	case CALL_WAIT_CONTEXT: otelgpu_streams_close(&(struct run_choice){.all = true}, thread->own.thread); break;
	case CALL_WAIT_AND_FREE:
	case CALL_WAIT: thread_close_runs(thread); break;
	case CALL_BEGIN_CAPTURE:
		otelgpu_captures_begin();
		call->note = before_other_work(thread, call->stream);
		break;
	case CALL_DESTROY_STREAM: before_stream_destroy(thread, call->stream); break;
	case CALL_DESTROY_CONTEXT:
	case CALL_DESTROY_GREEN:
	case CALL_RESET_DEVICE:
	case CALL_RELEASE_DEVICE: otelgpu_ending_before(call, thread->own.thread); break;
	case CALL_UNLOAD_CODE:
		otelgpu_tallies_forget_kernels();
		otelgpu_streams_interrupt();
		break;
	default: break;
	}
}

void otelgpu_others_after(const struct calling_thread *thread, const struct driver_call *call, int result) {
	uint64_t own = thread->own.thread;
	switch (call->kind) {
	case CALL_WAIT_STREAM: after_stream_wait(thread, call->note); break;
	case CALL_WAIT_CONTEXT: otelgpu_streams_close(&(struct run_choice){.marked = true}, own); break;
	case CALL_WAIT_AND_FREE:
	case CALL_WAIT: otelgpu_streams_close(&(struct run_choice){.thread = own}, own); break;
	case CALL_BEGIN_CAPTURE: after_begin_capture(call->note, result); break;
	case CALL_END_CAPTURE: after_end_capture(thread, call->stream); break;
	case CALL_DESTROY_CONTEXT:
	case CALL_DESTROY_GREEN:
	case CALL_RESET_DEVICE:
	case CALL_RELEASE_DEVICE: otelgpu_ending_after(call, result); break;
	default: break;
	}
}
