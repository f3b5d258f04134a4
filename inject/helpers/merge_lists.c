// Adds otelgpu's entries to the lists in a program's environment, such as PYTHONPATH.
//
// A file of variables cannot add to a list: it can only replace it. So `otelgpu env` prints
// OTELGPU_PREPEND_NAME and OTELGPU_APPEND_NAME in place of NAME, and names this library in LD_AUDIT.
// The dynamic loader runs the library before it loads anything of the program's. The library then
// executes the same program again, with the merged lists and without itself, so that the program
// never runs under an auditor. LD_PRELOAD would do as well, but programs have their own.
//
// OTELGPU_DEFAULT_NAME sets NAME unless the program has it. `otelgpu env --save` writes all its variables as such
// requests to a file beside a copy of this library. LD_AUDIT is then the only variable that a program needs, and
// nothing names otelgpu's files on a machine that lacks them.
//
// In light mode it also puts the front library on LD_LIBRARY_PATH. Only here, in the program's own
// container, can the loader say which driver the program would get.
//
// Whatever fails, the program starts with its environment as it was.

#define _GNU_SOURCE
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include "settings_table.h"

// How this library's entry in LD_AUDIT ends.
static const char own_name[] = "/libotelgpu-env.so";

// How the variables that ask for an addition begin. internal/agent/injection writes them.
static const char prepend_prefix[] = "OTELGPU_PREPEND_";
static const char append_prefix[] = "OTELGPU_APPEND_";
static const char default_prefix[] = "OTELGPU_DEFAULT_";

// The file of saved requests, one a line. internal/agent/payload writes it.
static const char saved_name[] = "variables";
enum { MAX_SAVED = 256 }; // lines that are read

// The injected library needs the glibc that it was built with, or 2.34, which took in libdl and libpthread.
enum { NEEDED_GLIBC_MINOR = __GLIBC_MINOR__ < 34 ? __GLIBC_MINOR__ : 34 };

// A pod's LD_AUDIT refers to the container's own auditors like this. Kubernetes leaves the text if there are none.
static const char unexpanded_reference[] = "$(LD_AUDIT)";

// The program that place_front.c builds. It is in the folder of the injected library.
static const char placer_name[] = "place-front";

// Returns what follows prefix in text, or NULL if text does not begin with it.
static char *after(char *text, const char *prefix) {
	size_t length = strlen(prefix);
	return strncmp(text, prefix, length) ? NULL : text + length;
}

// Returns the place of a variable, which is the environment's end if there is no such variable.
static char **find(char **environment, const char *name, size_t length) {
	for (; *environment; environment++) {
		if (!strncmp(*environment, name, length) && (*environment)[length] == '=') break;
	}
	return environment;
}

// Returns the place of the variable with this name.
static char **find_named(char **environment, const char *name) { return find(environment, name, strlen(name)); }

// Returns a variable's value, which is empty if there is no such variable.
static const char *value_of(char **environment, const char *name) {
	const char *variable = *find_named(environment, name);
	return variable ? variable + strlen(name) + 1 : "";
}

static bool ends_with(const char *text, size_t length, const char *ending) {
	size_t ending_length = strlen(ending);
	return length >= ending_length && !strncmp(text + length - ending_length, ending, ending_length);
}

// Returns whether list already has the first entry of addition, as it does in a child of a traced process.
static bool has_entry(const char *list, const char *addition) {
	size_t length = strcspn(addition, ":");
	for (;;) {
		size_t entry_length = strcspn(list, ":");
		if (entry_length == length && !strncmp(list, addition, length)) return true;
		if (!list[entry_length]) return false;
		list += entry_length + 1;
	}
}

// Applies a request of the form NAME=value, unless NAME is set. The environment has room for one more variable.
static void set_default(char **environment, char *request) {
	size_t name_length = strcspn(request, "=");
	if (!request[name_length]) return;
	char **place = find(environment, request, name_length);
	if (!*place) *place = request;
}

// Applies a request of the form NAME=addition. The environment has room for one more variable.
// Returns false if there is no memory.
static bool merge(char **environment, const char *request, bool in_front) {
	int name_length = (int)strcspn(request, "=");
	if (!request[name_length]) return true;
	const char *addition = request + name_length + 1;
	char **place = find(environment, request, (size_t)name_length);
	const char *own = *place ? *place + name_length + 1 : "";
	if (has_entry(own, addition)) return true;
	// An empty entry would stand for the current folder.
	bool separate = *own && (in_front || own[strlen(own) - 1] != ':');
	const char *first = in_front ? addition : own;
	const char *last = in_front ? own : addition;
	return asprintf(place, "%.*s=%s%s%s", name_length, request, first, separate ? ":" : "", last) >= 0;
}

// Returns the first entry of a list that has this ending, or NULL.
static const char *find_entry(const char *list, const char *ending) {
	for (;;) {
		size_t length = strcspn(list, ":");
		if (ends_with(list, length, ending)) return list;
		if (!list[length]) return NULL;
		list += length + 1;
	}
}

// Removes the first entry of a list that has this ending, and returns whether there was one.
static bool remove_entry(char *list, const char *ending) {
	const char *found = find_entry(list, ending);
	if (!found) return false;
	char *entry = list + (found - list);
	char *end = entry + strcspn(entry, ":");
	char *next = *end ? end + 1 : end;
	if (!*end && entry > list) entry--; // The last entry takes the colon before it.
	memmove(entry, next, strlen(next) + 1);
	return true;
}

// Returns a copy of the variable LD_AUDIT without this library, or NULL if it does not list this library.
static char *without_this_library(const char *variable) {
	char *copy = strdup(variable);
	if (!copy) return NULL;
	char *list = after(copy, "LD_AUDIT=");
	remove_entry(list, unexpanded_reference);
	return remove_entry(list, own_name) ? copy : NULL;
}

// Copies an environment without the requests, and without this library in LD_AUDIT.
// Returns whether LD_AUDIT listed this library.
static bool copy_without_requests(char **original, char **copy) {
	bool removed_itself = false;
	for (char **variable = original; *variable; variable++) {
		if (after(*variable, prepend_prefix) || after(*variable, append_prefix)) continue;
		if (after(*variable, default_prefix)) continue;
		char *kept = *variable;
		char *other_auditors = after(kept, "LD_AUDIT=") ? without_this_library(kept) : NULL;
		if (other_auditors) {
			removed_itself = true;
			if (!strcmp(other_auditors, "LD_AUDIT=")) continue;
			kept = other_auditors;
		}
		*copy = kept;
		copy++;
	}
	return removed_itself;
}

// Returns a stream's next line without its newline, or NULL if there is no whole line.
static char *read_line(FILE *stream) {
	char *line = NULL;
	size_t capacity = 0;
	ssize_t length = getline(&line, &capacity, stream);
	if (length <= 0 || line[length - 1] != '\n') return NULL;
	line[length - 1] = '\0';
	return line;
}

static size_t count_variables(char **environment) {
	size_t count = 0;
	while (environment[count]) count++;
	return count;
}

// Opens the file of saved requests beside this library's entry in LD_AUDIT. Returns NULL if there is none.
static FILE *open_saved(char **environment) {
	const char *entry = find_entry(value_of(environment, "LD_AUDIT"), own_name);
	if (!entry) return NULL;
	int folder_length = (int)(strcspn(entry, ":") - strlen(own_name));
	char *path;
	if (asprintf(&path, "%.*s/%s", folder_length, entry, saved_name) < 0) return NULL;
	return fopen(path, "re");
}

// Returns whether the program has its own choice of the one tool that CUDA loads. That may be another otelgpu, whose
// files must not be mixed with these. Any other tool gets a message.
static bool has_own_tool(char **environment) {
	if (!*find_named(environment, "CUDA_INJECTION64_PATH")) return false;
	const char *tool = value_of(environment, "CUDA_INJECTION64_PATH");
	if (*tool && !ends_with(tool, strlen(tool), "/libotelgpu.so")) {
		fprintf(stderr, "otelgpu: this program is not traced, since CUDA_INJECTION64_PATH names %s\n", tool);
	}
	return true;
}

// Returns whether the program's glibc cannot load the injected library, and then says so. HIP may end a program
// whose variables name such a library.
static bool has_old_glibc(void) {
	char needed[sizeof "2.34"];
	snprintf(needed, sizeof needed, "2.%d", NEEDED_GLIBC_MINOR);
	const char *present = gnu_get_libc_version();
	if (strverscmp(present, needed) >= 0) return false;
	fprintf(stderr, "otelgpu: this program is not traced, since it has glibc %s and needs %s\n", present, needed);
	return true;
}

// Returns the environment with the saved requests after it, if they apply.
static char **with_saved_requests(char **original) {
	FILE *saved = open_saved(original);
	if (!saved) return original;
	size_t count = count_variables(original);
	bool applies = !has_own_tool(original) && !has_old_glibc();
	char **extended = applies ? calloc(count + MAX_SAVED + 1, sizeof *extended) : NULL;
	if (extended) {
		memcpy(extended, original, count * sizeof *extended);
		for (size_t i = count; i < count + MAX_SAVED; i++) {
			extended[i] = read_line(saved);
			if (!extended[i]) break;
		}
	}
	fclose(saved);
	return extended ? extended : original;
}

// Returns the environment that the program should have, or NULL. Each request that is left out of the copy
// makes room for the variable that it may add. One more place is for LD_LIBRARY_PATH.
static char **merged_environment(char **original) {
	char **merged = calloc(count_variables(original) + 2, sizeof *merged);
	if (!merged) return NULL;
	bool removed_itself = copy_without_requests(original, merged);
	if (!removed_itself) return NULL; // The program would be executed again for ever.
	for (char **variable = original; *variable; variable++) {
		const char *in_front = after(*variable, prepend_prefix);
		const char *behind = after(*variable, append_prefix);
		char *unless_set = after(*variable, default_prefix);
		if (unless_set) set_default(merged, unless_set);
		if (in_front && !merge(merged, in_front, true)) return NULL;
		if (behind && !merge(merged, behind, false)) return NULL;
	}
	return merged;
}

// Starts the placer with its output on the given descriptor, and returns its process id, or -1. The placer gets
// only the variables that it needs, so that no other tool is loaded into it.
static pid_t start_placer(char **environment, int output) {
	const char *library = value_of(environment, "OTELGPU_LIBRARY");
	const char *slash = strrchr(library, '/');
	if (!slash) return -1;
	char *arguments[2] = {NULL};
	char *variables[3] = {NULL};
	if (asprintf(&arguments[0], "%.*s/%s", (int)(slash - library), library, placer_name) < 0) return -1;
	if (asprintf(&variables[0], "LD_LIBRARY_PATH=%s", value_of(environment, "LD_LIBRARY_PATH")) < 0) return -1;
	if (asprintf(&variables[1], "TMPDIR=%s", value_of(environment, "TMPDIR")) < 0) return -1;

	posix_spawn_file_actions_t actions;
	if (posix_spawn_file_actions_init(&actions) != 0) return -1;
	if (posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) != 0) return -1;
	pid_t placer;
	return posix_spawn(&placer, arguments[0], &actions, NULL, arguments, variables) == 0 ? placer : -1;
}

// Returns the first line that can be read from a descriptor, or NULL. It closes the descriptor.
static char *read_first_line(int input) {
	FILE *stream = fdopen(input, "r");
	if (!stream) {
		close(input);
		return NULL;
	}
	char *line = read_line(stream);
	fclose(stream);
	return line;
}

// Sets LD_LIBRARY_PATH to what the placer prints, if it prints anything. The environment has room for one more
// variable. The placer's exit code is not used, since it is lost where the program starts with SIGCHLD ignored.
static void place_front_library(char **environment) {
	int ends[2];
	if (pipe(ends) != 0) return;
	pid_t placer = start_placer(environment, ends[1]);
	close(ends[1]);
	char *line = read_first_line(ends[0]);
	if (placer > 0) waitpid(placer, NULL, 0);
	if (line && after(line, "LD_LIBRARY_PATH=")) *find_named(environment, "LD_LIBRARY_PATH") = line;
}

// Returns the arguments with which path was executed, or NULL if they cannot be told. For a script,
// the kernel has put the interpreter and its option before the script's path.
static char **original_arguments(const char *path, char **arguments) {
	char start[4] = "";
	int file = open(path, O_RDONLY | O_CLOEXEC);
	if (file < 0) return NULL;
	bool is_binary = read(file, start, sizeof start) == sizeof start && !memcmp(start, "\177ELF", sizeof start);
	close(file);
	if (is_binary) return arguments;
	for (char **argument = arguments + 1; *argument; argument++) {
		if (!strcmp(*argument, path)) return argument;
	}
	return NULL;
}

// glibc gives a constructor the arguments of main.
__attribute__((constructor)) static void execute_again(int count, char **arguments, char **environment) {
	const char *path = (const char *)getauxval(AT_EXECFN);
	bool loader_is_the_program = !getauxval(AT_BASE); // That is so under ldd, whose options would be lost.
	if (count < 1 || !path || loader_is_the_program) return;
	char **original = original_arguments(path, arguments);
	char **merged = merged_environment(with_saved_requests(environment));
	if (!original || !merged) return;
	if (!strcasecmp(value_of(merged, VARIABLE_MODE), "light")) place_front_library(merged);
	execve(path, original, merged);
}

// Version 0 tells the loader to unload this library in silence.
__attribute__((visibility("default"))) unsigned la_version(unsigned newest) {
	(void)newest;
	return 0;
}
