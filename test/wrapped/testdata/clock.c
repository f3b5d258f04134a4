// Preloaded, it puts the wall clock of one process an hour back.

#define _GNU_SOURCE
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
	int result = (int)syscall(SYS_clock_gettime, clock, time);
	if (!result && clock == CLOCK_REALTIME) time->tv_sec -= 3600;
	return result;
}
