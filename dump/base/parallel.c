#include "dump/base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "boot/trace/basics.h"

/* They all share one heap, and so its lock. */
#define MOST_THREADS 16

struct job_queue {
	void (*job)(void *context, size_t index);
	void *context;
	size_t count;
	atomic_size_t next;
};

static void *take_jobs(void *argument)
{
	struct job_queue *queue = argument;

	for (size_t index; (index = atomic_fetch_add(&queue->next, 1)) < queue->count;)
		queue->job(queue->context, index);
	return NULL;
}

static size_t useful_threads(void)
{
	cpu_set_t cores;

	/* The call fails on a host with more cores than the set can hold. */
	return sched_getaffinity(0, sizeof(cores), &cores) == 0
		       ? min_u64((size_t)CPU_COUNT(&cores), MOST_THREADS)
		       : MOST_THREADS;
}

void parallel_for(size_t count, void (*job)(void *context, size_t index), void *context)
{
	struct job_queue queue = { job, context, count, 0 };
	pthread_t helpers[MOST_THREADS];
	size_t wanted = min_u64(count, useful_threads()), started = 0;

	while (started + 1 < wanted &&
	       pthread_create(&helpers[started], NULL, take_jobs, &queue) == 0)
		started++;
	take_jobs(&queue);
	while (started)
		pthread_join(helpers[--started], NULL);
}
