#include "autograd.h"

#include <stdatomic.h>
#include <stddef.h>

// The start of a torch::autograd::Node.
struct node {
	void *virtual_functions;
	const struct node *self; // These two are its std::enable_shared_from_this.
	const void *owners;
	uint64_t sequence;
	uint64_t topological_number;
	bool has_parent;
	uint64_t thread;
};

// A std::shared_ptr<Node> of libstdc++.
struct shared_node {
	const struct node *node;
	struct {
		void *virtual_functions;
		_Atomic int count;
	} *owners;
	void *padding; // C++ returns a shared_ptr in its caller's memory, which C does only for a larger struct.
};

static struct otelgpu_hook_autograd functions;
static _Atomic bool has_functions;
static _Atomic bool knows_nodes;

void otelgpu_autograd_start(const struct otelgpu_hook_autograd *found) {
	functions = *found;
	has_functions = true;
}

// Returns a new reference to the node that the thread runs. It is never the last, since the thread has one too.
static struct shared_node running_node(void) { return ((struct shared_node(*)(void))functions.running_node)(); }

// If this fails, the node is never freed. Nothing is read through a pointer before the node has confirmed it.
bool otelgpu_autograd_check(uint64_t sequence) {
	if (!has_functions) return false;
	struct shared_node shared = running_node();
	const struct node *node = shared.node;
	if (!node || node->self != node || node->owners != shared.owners) return false;
	if (node->sequence != sequence || node->thread != functions.thread_number()) return false;
	int count = shared.owners->count;
	running_node();
	if (shared.owners->count != count + 1) return false;
	shared.owners->count -= 2;
	knows_nodes = true;
	return true;
}

struct autograd_state otelgpu_autograd_state(void) {
	struct autograd_state state = {0};
	if (!has_functions) return state;
	state.next = (struct node_number){functions.thread_number(), functions.next_sequence()};
	if (!knows_nodes) return state;
	struct shared_node shared = running_node();
	if (!shared.node) return state;
	state.running = (struct node_number){shared.node->thread, shared.node->sequence};
	shared.owners->count--;
	return state;
}
