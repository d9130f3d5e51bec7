// Two libraries in one program, each called from several threads at once.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "endless.h"
#include "square.h"

#define CHECK(condition) \
  if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)

enum { WIDTH = 96 };

// x @ x.T, of a matrix that is filled with one number.
static void *multiply(void *seed) {
  for (int64_t round = 0; round < 20; round++) {
    int64_t rows = 1 + (37 * round + (int64_t)seed) % 200, shape[2] = {rows, WIDTH}, found[2];
    float *x = malloc(rows * WIDTH * sizeof(float)), element = (int64_t)seed;
    for (int i = 0; i < rows * WIDTH; i++) x[i] = element;
    hlo_tensor argument = {x, shape}, result = {NULL, found};
    hlo_call call = {.threads = round % 5};
    CHECK(square_run(&argument, &result, &call) == HLO_OK && !call.message);
    CHECK(found[0] == rows && found[1] == rows);
    for (int i = 0; i < rows * rows; i++)
      CHECK(((float *)result.data)[i] == WIDTH * element * element);
    square_free(result.data);
    free(x);
    if (round == 10) square_release();
  }
  return NULL;
}

static int third_time(void *count) { return ++*(int *)count == 3; }

int main(void) {
  pthread_t threads[3];
  for (int64_t i = 0; i < 3; i++) pthread_create(&threads[i], NULL, multiply, (void *)(i + 1));

  int polls = 0;
  uint8_t goes_on = 1, last = 1;
  hlo_tensor flag = {&goes_on, NULL}, result = {&last, NULL};
  hlo_call call = {.should_stop = third_time, .user = &polls};
  CHECK(endless_run(&flag, &result, &call) == HLO_STOPPED && polls == 3);
  goes_on = 0;
  CHECK(endless_run(&flag, &result, NULL) == HLO_OK && last == 0);

  int64_t narrow[2] = {1, WIDTH - 1}, empty[2] = {0, WIDTH}, found[2];
  hlo_tensor wrong = {&call, narrow}, nothing = {&call, empty}, product = {NULL, found};
  call = (hlo_call){0};
  CHECK(square_run(&wrong, &product, &call) == HLO_BAD_ARGUMENT);
  CHECK(strstr(call.message, "argument 0") && strstr(call.message, "?x96xf32"));
  CHECK(square_run(&nothing, &product, &call) == HLO_FAILED_CHECK && strstr(call.message, ">= 1"));
  CHECK(square_run(&nothing, NULL, &call) == HLO_BAD_ARGUMENT);

  for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
  return puts("done") < 0;
}
