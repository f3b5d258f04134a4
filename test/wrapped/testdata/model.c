// A plug-in for the puppet that launches, on the fake CUPTI, what a small model
// would: KERNELS kernels with NAMES names, which are made from the format SYMBOL.

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int plugin(void) {
	static char names[NAMES][1024];
	static int (*launch)(const char *, unsigned);
	if (!launch) {
		for (int i = 0; i < NAMES; i++) snprintf(names[i], sizeof *names, SYMBOL, i);
		launch = dlsym(dlopen(getenv("FAKE_CUPTI"), RTLD_NOW), "fake_launch");
	}
	for (int i = 0; i < KERNELS; i++) launch(names[i % NAMES], 1);
	return 0;
}
