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
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <unistd.h>

#include "settings_table.h"
#include "without_libc.h"

// How this library's entry in LD_AUDIT ends.
static const char own_name[] = "/libotelgpu-env.so";

// How the variables that ask for an addition begin. internal/agent/injection writes them.
static const char prepend_prefix[] = "OTELGPU_PREPEND_";
static const char append_prefix[] = "OTELGPU_APPEND_";
static const char default_prefix[] = "OTELGPU_DEFAULT_";

// The file of saved requests, one a line. internal/agent/payload writes it.
static const char saved_name[] = "variables";
enum { MAX_SAVED = 256 }; // lines that are read

// The most bytes that are read from that file, or from the placer.
enum { MAX_TEXT = 1 << 20 };

// A pod's LD_AUDIT refers to the container's own auditors like this. Kubernetes leaves the text if there are none.
static const char unexpanded_reference[] = "$(LD_AUDIT)";

// The program that place_front.c builds. It is in the folder of the injected library.
static const char placer_name[] = "place-front";

// Returns what follows prefix in text, or NULL if text does not begin with it.
static char *after(char *text, const char *prefix) {
	size_t length = length_of(prefix);
	return same_start(text, prefix, length) ? text + length : NULL;
}

// Returns the place of a variable, which is the environment's end if there is no such variable.
static char **find(char **environment, const char *name, size_t length) {
	for (; *environment; environment++) {
		if (same_start(*environment, name, length) && (*environment)[length] == '=') break;
	}
	return environment;
}

// Returns the place of the variable with this name.
static char **find_named(char **environment, const char *name) { return find(environment, name, length_of(name)); }

// Returns a variable's value, which is empty if there is no such variable.
static const char *value_of(char **environment, const char *name) {
	const char *variable = *find_named(environment, name);
	return variable ? variable + length_of(name) + 1 : "";
}

static bool ends_with(const char *text, size_t length, const char *ending) {
	size_t ending_length = length_of(ending);
	return length >= ending_length && same_start(text + length - ending_length, ending, ending_length);
}

// Returns whether list already has the first entry of addition, as it does in a child of a traced process.
static bool has_entry(const char *list, const char *addition) {
	size_t length = length_before(addition, ':');
	for (;;) {
		size_t entry_length = length_before(list, ':');
		if (entry_length == length && same_start(list, addition, length)) return true;
		if (!list[entry_length]) return false;
		list += entry_length + 1;
	}
}

// Applies a request of the form NAME=value, unless NAME is set. The environment has room for one more variable.
static void set_default(char **environment, char *request) {
	size_t name_length = length_before(request, '=');
	if (!request[name_length]) return;
	char **place = find(environment, request, name_length);
	if (!*place) *place = request;
}

// Applies a request of the form NAME=addition. The environment has room for one more variable.
// Returns false if there is no memory.
static bool merge(char **environment, const char *request, bool in_front) {
	size_t name_length = length_before(request, '=');
	if (!request[name_length]) return true;
	const char *addition = request + name_length + 1;
	char **place = find(environment, request, name_length);
	const char *own = *place ? *place + name_length + 1 : "";
	if (has_entry(own, addition)) return true;
	// An empty entry would stand for the current folder.
	bool separate = *own && (in_front || own[length_of(own) - 1] != ':');
	const char *first = in_front ? addition : own;
	const char *last = in_front ? own : addition;
	*place = JOIN(request, name_length, "=", first, separate ? ":" : "", last);
	return *place != NULL;
}

// Returns the first entry of a list that has this ending, or NULL.
static const char *find_entry(const char *list, const char *ending) {
	for (;;) {
		size_t length = length_before(list, ':');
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
	char *end = entry + length_before(entry, ':');
	char *next = *end ? end + 1 : end;
	if (!*end && entry > list) entry--; // The last entry takes the colon before it.
	memcpy(entry, next, length_of(next) + 1);
	return true;
}

// Returns a copy of the variable LD_AUDIT without this library, or NULL if it does not list this library.
static char *without_this_library(const char *variable) {
	char *copy = JOIN("", 0, variable);
	if (!copy) return NULL;
	char *list = after(copy, "LD_AUDIT=");
	remove_entry(list, unexpanded_reference);
	// A pod lists this library several times, for the reason that examples/kubernetes/policy.yaml gives.
	bool was_listed = false;
	while (remove_entry(list, own_name)) was_listed = true;
	return was_listed ? copy : NULL;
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
			if (same_text(other_auditors, "LD_AUDIT=")) continue;
			kept = other_auditors;
		}
		*copy = kept;
		copy++;
	}
	return removed_itself;
}

// Cuts the first line off a text, and returns it without its newline. Returns NULL if there is no whole line.
static char *cut_line(char **text) {
	char *line = *text;
	char *end = line + length_before(line, '\n');
	if (!*end) return NULL;
	*end = '\0';
	*text = end + 1;
	return line;
}

static size_t count_variables(char **environment) {
	size_t count = 0;
	while (environment[count]) count++;
	return count;
}

// Returns a descriptor, or a negative errno.
static long open_to_read(const char *path) { return SYSTEM_CALL(SYS_openat, AT_FDCWD, (long)path, O_RDONLY); }

// Returns the text of the saved requests beside this library's entry in LD_AUDIT, or NULL if there are none.
static char *read_saved(char **environment) {
	const char *entry = find_entry(value_of(environment, "LD_AUDIT"), own_name);
	if (!entry) return NULL;
	size_t folder_length = length_before(entry, ':') - length_of(own_name);
	const char *path = JOIN(entry, folder_length, "/", saved_name);
	if (!path) return NULL;
	long file = open_to_read(path);
	return file < 0 ? NULL : read_and_close(file, MAX_TEXT);
}

// Tells the user why the program is not traced. The reason may end in a name.
static void say_not_traced(const char *reason, const char *name) {
	const char *message = JOIN("", 0, "otelgpu: this program is not traced, since ", reason, name, "\n");
	if (message) SYSTEM_CALL(SYS_write, STDERR_FILENO, (long)message, (long)length_of(message));
}

// Returns whether the program has its own choice of the one tool that CUDA loads. That may be another otelgpu, whose
// files must not be mixed with these. Any other tool gets a message.
static bool has_own_tool(char **environment) {
	if (!*find_named(environment, "CUDA_INJECTION64_PATH")) return false;
	const char *tool = value_of(environment, "CUDA_INJECTION64_PATH");
	if (*tool && !ends_with(tool, length_of(tool), "/libotelgpu.so")) {
		say_not_traced("CUDA_INJECTION64_PATH names ", tool);
	}
	return true;
}

// Returns the environment with the saved requests after it, or NULL if there are none that apply.
static char **with_saved_requests(char **original) {
	char *saved = read_saved(original);
	if (!saved || has_own_tool(original)) return NULL;
	size_t count = count_variables(original);
	char **extended = allocate((count + MAX_SAVED + 1) * sizeof *extended);
	if (!extended) return NULL;
	memcpy(extended, original, count * sizeof *extended);
	for (size_t i = count; i < count + MAX_SAVED; i++) extended[i] = cut_line(&saved);
	return extended;
}

// Returns the environment that the program should have, or NULL. Each request that is left out of the copy
// makes room for the variable that it may add. One more place is for LD_LIBRARY_PATH.
static char **merged_environment(char **original) {
	char **merged = allocate((count_variables(original) + 2) * sizeof *merged);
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

// Returns the path of another file in the same folder, or NULL.
static char *beside(const char *path, const char *name) {
	size_t folder_length = length_of(path);
	while (folder_length > 0 && path[folder_length - 1] != '/') folder_length--;
	return folder_length > 0 ? JOIN(path, folder_length, name) : NULL;
}

// Returns the path of the placer, or NULL.
static char *placer_path(char **environment) { return beside(value_of(environment, "OTELGPU_LIBRARY"), placer_name); }

// Executes a command in this process, with its output on a descriptor. The command gets only the variables that the
// placer needs, so that no other tool is loaded into it.
static _Noreturn void become(char **command, char **environment, int output) {
	char *variables[] = {
		JOIN("", 0, "LD_LIBRARY_PATH=", value_of(environment, "LD_LIBRARY_PATH")),
		JOIN("", 0, "TMPDIR=", value_of(environment, "TMPDIR")),
		NULL,
	};
	if (output != STDOUT_FILENO) SYSTEM_CALL(SYS_dup3, output, STDOUT_FILENO);
	SYSTEM_CALL(SYS_execve, (long)command[0], (long)command, (long)variables);
	for (;;) SYSTEM_CALL(SYS_exit_group, 1);
}

// Runs a command, and returns the first line that it prints, or NULL. Its exit code is not used, since that is lost
// where the program starts with SIGCHLD ignored.
static char *first_line_of(char **command, char **environment) {
	int ends[2] = {0};
	if (SYSTEM_CALL(SYS_pipe2, (long)ends) != 0) return NULL;
	long child = SYSTEM_CALL(SYS_clone, SIGCHLD); // This is a fork.
	if (child == 0) become(command, environment, ends[1]);
	SYSTEM_CALL(SYS_close, ends[1]);
	char *printed = read_and_close(ends[0], MAX_TEXT);
	if (child > 0) SYSTEM_CALL(SYS_wait4, child);
	return printed ? cut_line(&printed) : NULL;
}

// Sets LD_LIBRARY_PATH to what the placer prints, if it prints anything. The environment has room for one more
// variable.
static void place_front_library(char **environment) {
	char *command[] = {placer_path(environment), NULL};
	if (!command[0]) return;
	char *line = first_line_of(command, environment);
	if (line && after(line, "LD_LIBRARY_PATH=")) *find_named(environment, "LD_LIBRARY_PATH") = line;
}

// Returns whether a loader can load the injected library, and says so if it cannot. Its glibc may be too old, and
// HIP may end a program whose variables name such a library.
static bool can_load_library(char *loader, char **environment) {
	// A program that brings its own loader has its C library beside that.
	char *libraries = loader ? beside(loader, "") : NULL;
	char *placer = placer_path(environment);
	char *command[] = {loader, "--library-path", libraries, placer, "check", NULL};
	const char *line = libraries && placer ? first_line_of(command, environment) : NULL;
	if (line && same_text(line, "loaded")) return true;
	say_not_traced("it cannot load ", value_of(environment, "OTELGPU_LIBRARY"));
	return false;
}

// Returns what getauxval would. The kernel has put those values after the environment that the program began with.
static unsigned long auxiliary_value(char **environment, unsigned long type) {
	char **end = environment + count_variables(environment);
	while (!*end) end++; // An earlier auditor leaves one more NULL for each variable that it has removed.
	for (const ElfW(auxv_t) *entry = (const void *)end; entry->a_type != AT_NULL; entry++) {
		if (entry->a_type == type) return entry->a_un.a_val;
	}
	return 0;
}

// Returns the path of the program's dynamic loader, or NULL.
static char *loader_path(char **environment) {
	const ElfW(Phdr) *headers = (const void *)auxiliary_value(environment, AT_PHDR);
	size_t count = auxiliary_value(environment, AT_PHNUM);
	ElfW(Addr) load_address = 0;
	for (size_t i = 0; i < count; i++) { // ELF puts PT_PHDR before PT_INTERP.
		if (headers[i].p_type == PT_PHDR) load_address = (ElfW(Addr))headers - headers[i].p_vaddr;
		if (headers[i].p_type == PT_INTERP) return (char *)(load_address + headers[i].p_vaddr);
	}
	return NULL;
}

// Returns the merged environment, or NULL. It has the saved variables only if they can work in this program.
static char **final_environment(char **original) {
	char **extended = with_saved_requests(original);
	char **merged = extended ? merged_environment(extended) : NULL;
	if (merged && can_load_library(loader_path(original), merged)) return merged;
	return merged_environment(original);
}

static bool is_light_mode(char **environment) {
	char *mode = JOIN("", 0, value_of(environment, VARIABLE_MODE));
	if (!mode) return false;
	for (char *letter = mode; *letter; letter++) {
		if (*letter >= 'A' && *letter <= 'Z') *letter += 'a' - 'A';
	}
	return same_text(mode, "light");
}

// Returns the arguments with which path was executed, or NULL if they cannot be told. For a script,
// the kernel has put the interpreter and its option before the script's path.
static char **original_arguments(const char *path, char **arguments) {
	long file = open_to_read(path);
	if (file == -EACCES) return arguments; // Only a binary can run without being read.
	const char *start = file < 0 ? NULL : read_and_close(file, SELFMAG);
	if (!start) return NULL;
	if (same_text(start, ELFMAG)) return arguments;
	for (char **argument = arguments + 1; *argument; argument++) {
		if (same_text(*argument, path)) return argument;
	}
	return NULL;
}

// glibc gives a constructor the arguments of main.
__attribute__((constructor)) static void execute_again(int count, char **arguments, char **environment) {
	const char *path = (const char *)auxiliary_value(environment, AT_EXECFN);
	// That is so under ldd, whose options would be lost.
	bool loader_is_the_program = !auxiliary_value(environment, AT_BASE);
	if (count < 1 || !path || loader_is_the_program) return;
	char **original = original_arguments(path, arguments);
	if (!original) return;
	char **merged = final_environment(environment);
	if (!merged) return;
	if (is_light_mode(merged)) place_front_library(merged);
	SYSTEM_CALL(SYS_execve, (long)path, (long)original, (long)merged);
}

// Version 0 tells the loader to unload this library in silence.
__attribute__((visibility("default"))) unsigned la_version(unsigned newest) {
	(void)newest;
	return 0;
}
