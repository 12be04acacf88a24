/* Two threads, both older than the library, each load it and count in their own variables. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

__thread int host_count;
static pthread_barrier_t step;

static void *work(void *result) {
	host_count = *(int *)result;
	pthread_barrier_wait(&step);
	void *library = dlopen("./library.so", RTLD_NOW);
	if (!library) {
		fputs(dlerror(), stderr);
		exit(1);
	}
	int (*count)(void) = dlsym(library, "count");
	for (int i = 0; i < 3; i++) {
		*(int *)result = count();
		pthread_barrier_wait(&step);
	}
	return dlsym(library, "internal");
}

int main(void) {
	pthread_t other;
	int results[] = {10000, 20000};
	pthread_barrier_init(&step, NULL, 2);
	pthread_create(&other, NULL, work, &results[0]);
	void *hidden = work(&results[1]);
	pthread_join(other, NULL);
	printf("%d %d %d\n", results[0], results[1], hidden == NULL);
}
