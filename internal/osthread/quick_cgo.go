//go:build linux && cgo

package osthread

/*
#include <sys/syscall.h>
#include <unistd.h>

static long thread_id(void) {
	static __thread long id;
	return id ? id : (id = syscall(SYS_gettid));
}
*/
import "C"

// QuickID is ID with one system call a thread. That call would be a third of a scope's cost, and
// more in a sandbox.
func QuickID() uint64 { return uint64(C.thread_id()) }
