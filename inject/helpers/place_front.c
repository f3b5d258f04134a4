// Puts the front library of light mode between a program and the NVIDIA driver.
//
// This program asks the dynamic loader which driver it would load, makes a folder of links for that driver, and
// prints one line: LD_LIBRARY_PATH with the folder in it. Without a driver it prints nothing, so that a program finds
// no GPU, as it would without otelgpu. `otelgpu run` and merge_lists.c both start it. It is a process of its own
// because asking the loader runs the driver's code.
//
// With the argument "prepare" it makes the folders for the usual places of drivers. `otelgpu env` does that for a
// program that runs in another container, where otelgpu's files may be read-only.
//
// With the argument "check" it only prints "loaded", if it can load the injected library.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PATH_VARIABLE "LD_LIBRARY_PATH"
#define LIBRARY_NAME "libotelgpu.so"
#define FRONT_NAME "libotelgpu-front.so"
#define DRIVER_NAME "libcuda.so.1"
// The front library needs the driver under this name. Only a folder of links has such a file.
#define DRIVER_LINK_NAME "libotelgpu-driver.so"

#ifdef __aarch64__
#define MULTIARCH "aarch64-linux-gnu"
#else
#define MULTIARCH "x86_64-linux-gnu"
#endif

// The program's start waits for this process, which is killed after so many seconds.
enum { TIME_LIMIT = 30 };

// Distributions, container runtimes, forward-compatibility packages and WSL put the driver in these folders.
static const char *const usual_folders[] = {
	"/usr/lib/" MULTIARCH,
	"/lib/" MULTIARCH,
	"/usr/lib64",
	"/lib64",
	"/usr/lib",
	"/usr/local/nvidia/lib64",
	"/usr/local/nvidia/lib",
	"/usr/local/cuda/compat",
	"/usr/local/cuda/compat/lib",
	"/usr/lib/wsl/lib",
	NULL,
};

// Exits without running the driver's destructors. The process is too short-lived to free anything.
static _Noreturn void finish(void) { _exit(fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS); }

static _Noreturn void fail(const char *cause) {
	fprintf(stderr, "otelgpu: light mode cannot be set up: %s\n", cause);
	_exit(EXIT_FAILURE);
}

__attribute__((format(printf, 1, 2))) static char *format(const char *pattern, ...) {
	va_list arguments;
	va_start(arguments, pattern);
	char *text;
	int length = vasprintf(&text, pattern, arguments);
	va_end(arguments);
	if (length < 0) fail("there is no memory");
	return text;
}

// Returns the path of a file in an entry of LD_LIBRARY_PATH. An empty entry stands for the current folder.
static char *in_entry(const char *entry, const char *name) { return format("%s/%s", *entry ? entry : ".", name); }

// Returns a copy of LD_LIBRARY_PATH for strsep, or NULL if it has no entries.
static char *library_path(void) {
	const char *list = getenv(PATH_VARIABLE);
	return list && *list ? format("%s", list) : NULL;
}

// Adds an entry to a list, which is NULL while it has none.
static char *append(const char *list, const char *entry) {
	return list ? format("%s:%s", list, entry) : format("%s", entry);
}

// Takes the folders of an outer otelgpu off LD_LIBRARY_PATH, and returns whether there were any.
static bool remove_outer_folders(void) {
	bool removed = false;
	char *kept = NULL;
	for (char *rest = library_path(); rest;) {
		const char *entry = strsep(&rest, ":");
		struct stat link;
		if (lstat(in_entry(entry, DRIVER_LINK_NAME), &link) == 0) {
			removed = true;
		} else {
			kept = append(kept, entry);
		}
	}
	if (removed && setenv(PATH_VARIABLE, kept ? kept : "", true) != 0) fail(strerror(errno));
	return removed;
}

// Returns the absolute path under which the loader finds the driver, or NULL. The path's links are not followed,
// since the file that they lead to goes away when the driver is upgraded.
static char *find_driver(void) {
	void *driver = dlopen(DRIVER_NAME, RTLD_LAZY);
	if (!driver) return NULL;
	struct link_map *loaded;
	if (dlinfo(driver, RTLD_DI_LINKMAP, &loaded) != 0) fail(dlerror());
	if (loaded->l_name[0] == '/') return loaded->l_name;
	char *current = get_current_dir_name();
	if (!current) fail(strerror(errno));
	return format("%s/%s", current, loaded->l_name);
}

// This is the hash FNV-1a.
static uint64_t hash(const char *text) {
	uint64_t sum = 0xcbf29ce484222325u;
	for (; *text; text++) sum = (sum ^ (unsigned char)*text) * 0x100000001b3u;
	return sum;
}

// Makes a link unless it is there already, and returns whether it now leads to target.
static bool ensure_link(const char *folder, const char *name, const char *target) {
	char *path = format("%s/%s", folder, name);
	if (symlink(target, path) == 0) return true;
	char found[PATH_MAX] = "";
	return readlink(path, found, sizeof found - 1) > 0 && strcmp(found, target) == 0;
}

// Returns the folder of links for one front library and one driver under parent, or NULL if it is not there and
// cannot be made. Many processes may make it at once.
static char *ensure_folder(const char *parent, const char *front, const char *driver) {
	char *folder = format("%s/front-%016" PRIx64, parent, hash(format("%s:%s", front, driver)));
	if (strpbrk(folder, ":;$")) return NULL; // The loader gives these characters a meaning.
	mkdir(folder, 0755);                     // A failure shows in the next step.
	if (!ensure_link(folder, DRIVER_LINK_NAME, driver)) return NULL;
	if (!ensure_link(folder, "libcuda.so", front)) return NULL;
	if (!ensure_link(folder, DRIVER_NAME, front)) return NULL;
	return folder;
}

// These links to the front library are relative, since another container may mount otelgpu's files elsewhere.
static char *ensure_in_own_files(const char *own_files, const char *driver) {
	return ensure_folder(own_files, "../" FRONT_NAME, driver);
}

// Makes the folder under one that other users may write to. It refuses a place in which they could change the links.
static char *ensure_in_shared_folder(const char *shared, const char *own_files, const char *driver) {
	if (!shared || shared[0] != '/') return NULL;
	char *parent = format("%s/otelgpu-%u", shared, geteuid());
	mkdir(parent, 0755); // A failure shows in the next step.
	struct stat status;
	if (lstat(parent, &status) != 0) return NULL;
	bool others_may_write = status.st_mode & (S_IWGRP | S_IWOTH);
	if (!S_ISDIR(status.st_mode) || others_may_write || status.st_uid != geteuid()) return NULL;
	return ensure_folder(parent, format("%s/" FRONT_NAME, own_files), driver);
}

// Returns the driver's folder of links in the first place that works. A place may be mounted noexec, since only the
// links' targets are loaded.
static char *folder_for(const char *own_files, const char *driver) {
	char *folder = ensure_in_own_files(own_files, driver);
	if (!folder) folder = ensure_in_shared_folder(getenv("TMPDIR"), own_files, driver);
	if (!folder) folder = ensure_in_shared_folder("/tmp", own_files, driver);
	if (!folder) folder = ensure_in_shared_folder("/dev/shm", own_files, driver);
	if (folder) return folder;
	fail(format("no folder can hold the links to %s; make %s writable, or set TMPDIR to a folder that is", driver,
	            own_files));
}

static bool is_same_file(const char *path, const char *other_path) {
	struct stat file;
	struct stat other;
	if (stat(path, &file) != 0 || stat(other_path, &other) != 0) return false;
	return file.st_dev == other.st_dev && file.st_ino == other.st_ino;
}

// Returns LD_LIBRARY_PATH with the folder just before the driver's entry, or at the end if the driver has none.
//
// The folder goes no further forward than that, since a container's entry point may yet put a newer driver into an
// earlier entry. The program then gets that driver and bypasses the front library, which does it no harm.
static char *with_folder(const char *folder, const char *driver) {
	bool placed = false;
	char *list = NULL;
	for (char *rest = library_path(); rest;) {
		const char *entry = strsep(&rest, ":");
		if (!placed && is_same_file(in_entry(entry, DRIVER_NAME), driver)) {
			list = append(list, folder);
			placed = true;
		}
		list = append(list, entry);
	}
	return placed ? list : append(list, folder);
}

static void prepare_usual_folders(const char *own_files) {
	for (const char *const *folder = usual_folders; *folder; folder++) {
		ensure_in_own_files(own_files, in_entry(*folder, DRIVER_NAME));
	}
}

// The first argument must be this program's path.
int main(int count, char **arguments) {
	alarm(TIME_LIMIT);
	umask(022); // The program may run as another user.
	char *own_path = realpath(arguments[0], NULL);
	if (!own_path) fail(strerror(errno));
	const char *own_files = dirname(own_path);

	if (count > 1 && strcmp(arguments[1], "check") == 0) {
		if (dlopen(in_entry(own_files, LIBRARY_NAME), RTLD_NOW)) puts("loaded");
		finish();
	}

	// The loader reads its variable only when a program starts.
	if (remove_outer_folders()) {
		execv(arguments[0], arguments);
		fail(strerror(errno));
	}

	const char *driver = find_driver();
	if (count > 1 && strcmp(arguments[1], "prepare") == 0) {
		prepare_usual_folders(own_files);
		if (driver) ensure_in_own_files(own_files, driver);
	} else if (driver) {
		printf(PATH_VARIABLE "=%s\n", with_folder(folder_for(own_files, driver), driver));
	}
	finish();
}
