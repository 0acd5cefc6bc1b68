/*
 * A toy server for the tutorial. It handles 1,000 requests, or with an argument goes on until it is stopped.
 *
 *   cc -O2 -g examples/shop.c -o shop
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum verb { GET, PUT };

struct request {
	long id;
	enum verb verb;
	const char *path;
	size_t length;
};

char *last_order, *reply;

__attribute__((noinline)) void save_order(const struct request *req)
{
	last_order = calloc(1, req->length);
	if (req->id == 500)
		usleep(50000);
}

__attribute__((noinline)) int serve(const struct request *req)
{
	if (req->verb == PUT)
		save_order(req);
	free(reply);
	reply = malloc(req->length);
	return strcmp(req->path, "/old") == 0 ? 404 : 200;
}

int main(int count, char **arguments)
{
	static const char *const paths[] = {"/cart", "/items", "/items", "/items", "/old"};
	long failures = 0;

	(void)arguments;
	for (long id = 1; id <= 1000 || count > 1; id++) {
		struct request req = {id, id % 10 ? GET : PUT, paths[id % 5], id % 10 ? 100 : 4000};

		failures += serve(&req) != 200;
		usleep(100);
	}
	free(reply);
	printf("%ld failed\n", failures);
	return 0;
}
