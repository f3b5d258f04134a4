// A plugin of the puppet. Its first call sets a console handler, and each further one
// lets that go on from the line "block".

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "otelgpu.h"

static sem_t released;

static void handle(const char *line, void *context) {
	char reply[128];
	snprintf(reply, sizeof reply, "%d %s %.20s (%zu)", (int)getpid(), (const char *)context, line, strlen(line));
	if (!strcmp(line, "remove")) otelgpu_set_console(NULL, NULL);
	if (!strcmp(line, "fork")) {
		pid_t child = fork();
		if (!child) return; // and so ends, with its one thread
		waitpid(child, NULL, 0);
	}
	otelgpu_log(reply);
	if (!strcmp(line, "block")) sem_wait(&released);
	if (!strcmp(line, "end")) pthread_exit(NULL);
}

int plugin(void) {
	static int calls;
	if (calls++) return sem_post(&released);
	sem_init(&released, 0, 0);
	return otelgpu_set_console(handle, "heard");
}
