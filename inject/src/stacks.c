#include "stacks.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "autograd.h"
#include "base.h"
#include "key_set.h"
#include "lock.h"

// The reader keeps twice as many of each; see internal/agent/remote/pystack.
KEY_SET(sent_frames, 1 << 13);
KEY_SET(sent_code, 1 << 13);
KEY_SET(sent_layers, 1 << 15);

enum {
	MAX_FORWARD_PLACES = 1 << 16, // nodes of autograd whose places are kept for their backward pass
	THREAD_SHIFT = 40,            // of a thread's id, in the id of its host call
	MAX_NEW_NODES = 256,          // that get a place at one look at a thread
};

static _Atomic bool is_on;

// The rest is under the state lock.
static uint32_t interruptions; // counts the times at which launches may have gone unseen
static char folders[MAX_FOLDERS];
static size_t folders_size;
static bool sent_folders;

// Where the nodes of autograd were made.
static struct forward_place {
	struct node_number node;
	struct place place;
} forward_places[MAX_FORWARD_PLACES];

// What the last look at the calling thread found.
struct look {
	uint64_t next_sequence;
	uint64_t frames;
	uint32_t interruptions;
};

// Each thread's last look. A __thread variable would make the library depend on the loader.
static pthread_key_t last_look_key;
static bool has_key;

void otelgpu_stacks_set_folders(const char *paths, size_t size) {
	if (size > sizeof folders) return;
	otelgpu_lock();
	memcpy(folders, paths, size);
	folders_size = size;
	sent_folders = false;
	otelgpu_unlock();
}

void otelgpu_stacks_set_on(bool on) {
	otelgpu_lock();
	if (is_on && !on) interruptions++;
	is_on = on;
	otelgpu_unlock();
}

bool otelgpu_stacks_are_on(void) { return is_on; }

void otelgpu_stacks_begin_late(void) {
	otelgpu_lock();
	interruptions++;
	otelgpu_unlock();
}

static bool send_code(const struct python_frame *frame) {
	uint64_t key = otelgpu_frames_code_key(frame);
	if (key_set_has(&sent_code, key)) return true;
	struct python_code code = otelgpu_frames_describe(frame);
	if (!otelgpu_event_code(key, &code)) return false;
	key_set_add(&sent_code, key);
	return true;
}

// Returns the key of a stack's frames once the reader can know it, or else zero.
static uint64_t send_frames(const struct python_stack *stack) {
	if (key_set_has(&sent_frames, stack->key)) return stack->key;
	if (!sent_folders) sent_folders = otelgpu_event_folders(folders, folders_size);
	if (!sent_folders) return 0;
	for (size_t i = 0; i < stack->frame_count; i++) {
		if (!send_code(&stack->frames[i])) return 0;
	}
	if (!otelgpu_event_frames(stack)) return 0;
	key_set_add(&sent_frames, stack->key);
	return stack->key;
}

static struct forward_place *forward_place_of(struct node_number node) {
	return &forward_places[(node.thread * HASH_MULTIPLIER + node.sequence) % MAX_FORWARD_PLACES];
}

// Gives a place to each node that the thread has made since the last look.
//
// An operation makes its node just before it launches, so a launch is the place of the newest node. The other nodes
// are of operations that launched nothing, such as views. Those lie between the last look and this one, and inside the
// present layer, since each call of a module brings a look.
static void place_new_nodes(struct look *last, struct node_number next, struct place here, bool is_launch) {
	bool saw_all = last->interruptions == interruptions && next.sequence - last->next_sequence <= MAX_NEW_NODES;
	for (uint64_t sequence = last->next_sequence; saw_all && sequence < next.sequence; sequence++) {
		struct node_number node = {next.thread, sequence};
		struct place place = here;
		bool is_exact = is_launch && sequence + 1 == next.sequence;
		if (!is_exact) {
			place.earlier_frames = last->frames;
			place.flags |= PLACE_BETWEEN;
		}
		*forward_place_of(node) = (struct forward_place){node, place};
	}
	*last = (struct look){next.sequence, here.frames, interruptions};
}

// Returns the calling thread's place. The caller holds the state lock.
static struct place take_place(const struct autograd_state *autograd, struct look *last, bool is_launch) {
	// This is static to spare the stack of the program's thread.
	static struct python_stack stack;
	otelgpu_frames_read(&stack);
	struct place place = {.frames = send_frames(&stack), .layer = otelgpu_frames_layer(&stack, 0)};
	if (is_launch) place_new_nodes(last, autograd->next, place, true);
	if (!autograd->running.thread) return place;

	// A module that runs in a backward pass, as under activation checkpointing, is a place of its own.
	const struct forward_place *forward = forward_place_of(autograd->running);
	bool is_known = memcmp(&forward->node, &autograd->running, sizeof forward->node) == 0;
	if (is_known && !place.layer) place = forward->place;
	place.flags |= PLACE_BACKWARD;
	return place;
}

static void make_key(void) { has_key = pthread_key_create(&last_look_key, free) == 0; }

// Returns the calling thread's last look, or NULL without memory.
static struct look *own_last_look(void) {
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, make_key);
	if (!has_key) return NULL;
	struct look *last = pthread_getspecific(last_look_key);
	if (last) return last;
	last = calloc(1, sizeof *last);
	int error = pthread_setspecific(last_look_key, last);
	if (!error) return last;
	free(last);
	return NULL;
}

void otelgpu_stacks_note(enum stack_target target, uint64_t id) {
	if (!is_on) return;
	struct autograd_state autograd = otelgpu_autograd_state();
	struct look *last = own_last_look();
	if (!last) return;
	otelgpu_lock();
	struct place place = take_place(&autograd, last, target != TARGET_WAIT && target != TARGET_HOST_CALL);
	if (id && (place.frames || place.flags)) otelgpu_event_place(target, id, &place);
	otelgpu_unlock();
}

void otelgpu_stacks_report_call(const struct host_call *call) {
	// A collection of garbage is not the doing of the line that happens to start it.
	if (call->kind != HOST_CALL_COLLECT) {
		otelgpu_stacks_note(TARGET_HOST_CALL, (uint64_t)call->start ^ (uint64_t)call->tid << THREAD_SHIFT);
	}
	otelgpu_lock();
	otelgpu_event_call(call);
	otelgpu_unlock();
}

uint64_t otelgpu_stacks_enter_module(struct python_stack *stack) {
	struct node_number next = otelgpu_autograd_state().next;
	struct look *last = own_last_look();
	if (!last) return 0;
	otelgpu_frames_read(stack);
	uint64_t layer = otelgpu_frames_layer(stack, 0);
	otelgpu_lock();
	if (next.sequence != last->next_sequence || last->interruptions != interruptions) {
		struct place caller = {.frames = send_frames(stack), .layer = otelgpu_frames_layer(stack, 1)};
		place_new_nodes(last, next, caller, false);
	}
	bool needs_name = !key_set_has(&sent_layers, layer) && otelgpu_events_have_room_for_work();
	otelgpu_unlock();
	return needs_name ? layer : 0;
}

void otelgpu_stacks_name_layer(uint64_t key, const char *name) {
	otelgpu_lock();
	if (otelgpu_event_layer(key, name)) key_set_add(&sent_layers, key);
	otelgpu_unlock();
}

void otelgpu_stacks_restate(void) {
	key_set_clear(&sent_frames);
	key_set_clear(&sent_code);
	key_set_clear(&sent_layers);
	sent_folders = false;
}

void otelgpu_stacks_forked(void) {
	is_on = false;
	otelgpu_stacks_restate();
}
