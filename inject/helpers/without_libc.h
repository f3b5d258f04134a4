// What merge_lists.c needs of a C library, since it must not load one.
//
// The loader gives an auditor a second C library, and looks for it without the program's RUNPATH. A program that
// brings its own loader and C library would get the system's for that, and crash before any code of otelgpu's runs.
//
// So this file has a few functions for texts, memory and system calls.
#ifndef OTELGPU_WITHOUT_LIBC_H
#define OTELGPU_WITHOUT_LIBC_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>

// Makes a system call, and returns its result or a negative errno. Arguments that are left out are zero.
#define SYSTEM_CALL(number, ...) system_call(number, (const long[6]){__VA_ARGS__})

static long system_call(long number, const long arguments[6]) {
#if defined(__x86_64__)
	register long fourth __asm__("r10") = arguments[3];
	register long fifth __asm__("r8") = arguments[4];
	register long sixth __asm__("r9") = arguments[5];
	long result;
	__asm__ volatile("syscall"
	                 : "=a"(result)
	                 : "a"(number), "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(fourth), "r"(fifth),
	                   "r"(sixth)
	                 : "rcx", "r11", "memory");
	return result;
#elif defined(__aarch64__)
	register long call __asm__("x8") = number;
	register long first_and_result __asm__("x0") = arguments[0];
	register long second __asm__("x1") = arguments[1];
	register long third __asm__("x2") = arguments[2];
	register long fourth __asm__("x3") = arguments[3];
	register long fifth __asm__("x4") = arguments[4];
	register long sixth __asm__("x5") = arguments[5];
	__asm__ volatile("svc 0"
	                 : "+r"(first_and_result)
	                 : "r"(call), "r"(second), "r"(third), "r"(fourth), "r"(fifth), "r"(sixth)
	                 : "memory");
	return first_and_result;
#else
#error "the list merger needs x86-64 or ARM64"
#endif
}

// The compiler may call these two by itself. Their bytes are volatile, or it might turn the loops into such calls.
void *memset(void *destination, int value, size_t size);
void *memcpy(void *destination, const void *source, size_t size);

void *memset(void *destination, int value, size_t size) {
	volatile char *bytes = destination;
	for (size_t i = 0; i < size; i++) bytes[i] = (char)value;
	return destination;
}

// It copies from the first byte on, so it can also move text towards its start.
void *memcpy(void *destination, const void *source, size_t size) {
	volatile char *bytes = destination;
	for (size_t i = 0; i < size; i++) bytes[i] = ((const char *)source)[i];
	return destination;
}

// Returns zeroed memory, or NULL. It is never freed, since the process is about to be replaced.
static void *allocate(size_t size) {
	long address = SYSTEM_CALL(SYS_mmap, 0, (long)size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	return address < 0 ? NULL : (void *)address;
}

// Returns the length of text up to a character, or up to its end.
static size_t length_before(const char *text, char character) {
	size_t length = 0;
	while (text[length] && text[length] != character) length++;
	return length;
}

static size_t length_of(const char *text) { return length_before(text, '\0'); }

// Returns whether two texts agree in their first characters, or up to their common end.
static bool same_start(const char *text, const char *other, size_t length) {
	for (size_t i = 0; i < length; i++) {
		if (text[i] != other[i]) return false;
		if (!text[i]) break;
	}
	return true;
}

static bool same_text(const char *text, const char *other) { return same_start(text, other, length_of(text) + 1); }

// Returns a new text, or NULL. It has the first characters of head, and then each of the further texts.
#define JOIN(head, head_length, ...) join(head, head_length, (const char *const[]){__VA_ARGS__, NULL})

static char *join(const char *head, size_t head_length, const char *const *further) {
	size_t length = head_length;
	for (const char *const *part = further; *part; part++) length += length_of(*part);
	char *joined = allocate(length + 1);
	if (!joined) return NULL;
	memcpy(joined, head, head_length);
	char *end = joined + head_length;
	for (const char *const *part = further; *part; part++) {
		memcpy(end, *part, length_of(*part));
		end += length_of(*part);
	}
	return joined;
}

// Returns the text that can be read from a descriptor, up to a number of bytes, or NULL. It closes the descriptor.
static char *read_and_close(long input, size_t limit) {
	char *text = allocate(limit + 1);
	size_t length = 0;
	while (text && length < limit) {
		long got = SYSTEM_CALL(SYS_read, input, (long)(text + length), (long)(limit - length));
		if (got <= 0) break;
		length += (size_t)got;
	}
	SYSTEM_CALL(SYS_close, input);
	return text;
}

#endif
