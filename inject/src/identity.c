#define _GNU_SOURCE
#include "identity.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base.h"
#include "interpreter.h"

enum {
	MAX_FILE = 2048, // bytes that are read of a file
	MAX_HOST = 256,  // bytes of a host name
};

static const char *const variables[] = {
	// OpenTelemetry's own.
	"OTEL_SERVICE_NAME", "OTEL_RESOURCE_ATTRIBUTES", "TRACEPARENT", "TRACESTATE",
	// The rank in a distributed job, by torchrun, MPI or Slurm.
	"RANK", "LOCAL_RANK", "WORLD_SIZE",
	"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE", "PMI_RANK", "PMI_SIZE",
	"SLURM_PROCID", "SLURM_LOCALID", "SLURM_NTASKS",
	// What tells one start of such a job from the next.
	"OTELGPU_JOB_ID", "LOCAL_WORLD_SIZE", "MASTER_PORT", "TORCHELASTIC_ERROR_FILE", "TORCHELASTIC_MAX_RESTARTS",
	"NCCL_COMM_ID",
	// The usual names for Kubernetes' downward API.
	"K8S_POD_NAME", "K8S_POD_UID", "K8S_NAMESPACE_NAME", "K8S_NODE_NAME", "K8S_CONTAINER_NAME",
	"POD_NAME", "POD_UID", "POD_NAMESPACE", "NODE_NAME",
};

// The part of the output that is not yet written.
struct output {
	char *at;
	size_t left;
};

// Adds a pair. One that has no value, or does not fit, is left out whole.
static void add(struct output *out, const char *key, const char *value) {
	if (!value || !*value) return;
	int length = snprintf(out->at, out->left, "%s=%s", key, value);
	if (length < 0 || (size_t)length >= out->left) return;
	out->at += length + 1;
	out->left -= (size_t)length + 1;
}

static void add_number(struct output *out, const char *key, int number) {
	char text[sizeof "-2147483648"];
	snprintf(text, sizeof text, "%d", number);
	add(out, key, text);
}

static void add_file(struct output *out, const char *key, const char *path) {
	int file = open(path, O_RDONLY | O_CLOEXEC);
	if (file < 0) return;
	char content[MAX_FILE];
	ssize_t length = read(file, content, sizeof content - 1);
	close(file);
	if (length <= 0) return;
	content[length] = 0;
	add(out, key, content);
}

static void add_executable(struct output *out) {
	char path[PATH_MAX] = "";
	if (readlink("/proc/self/exe", path, sizeof path - 1) <= 0) return;
	const char *slash = strrchr(path, '/');
	if (slash) add(out, "executable", slash + 1);
}

size_t otelgpu_identity(char *text, size_t size) {
	struct output out = {text, size};
	add_executable(&out);
	add_number(&out, "pid", getpid());
	add_number(&out, "ppid", getppid());
	add_number(&out, "session", getsid(0));
	if (otelgpu_python_lacks_hook()) add(&out, "unhooked", "true");
	char host[MAX_HOST + 1] = "";
	if (gethostname(host, MAX_HOST) == 0) add(&out, "host", host);
	if (getenv("KUBERNETES_SERVICE_HOST")) {
		add(&out, "kubernetes", "true");
		add_file(&out, "namespace", "/var/run/secrets/kubernetes.io/serviceaccount/namespace");
	}
	add_file(&out, "cgroup", "/proc/self/cgroup");
	for (size_t i = 0; i < COUNT(variables); i++) add(&out, variables[i], getenv(variables[i]));
	return size - out.left;
}
