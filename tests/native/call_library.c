// Calls a library that is named `model` on tensors from standard input, and writes its results.
// All numbers are int64. In: the two counts; for each argument its rank, shape, byte count and
// data; for each result its rank, element size, and byte count or -1 if the run allocates it.
// Out: for each result its shape if the run allocated it, then its data.

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

static void *next(int64_t size) {
  void *data = malloc(size + 1);
  if (fread(data, 1, size, stdin) != (size_t)size) exit(100);
  return data;
}

static int64_t number(void) { return *(int64_t *)next(8); }

int main(int argc, char **argv) {
  void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
  if (!library) return fprintf(stderr, "%s\n", dlerror()), 101;
  __typeof__(model_run) *run = dlsym(library, "model_run");

  int64_t argument_count = number(), result_count = number();
  hlo_tensor *arguments = calloc(argument_count + result_count + 1, sizeof(hlo_tensor));
  hlo_tensor *results = arguments + argument_count;
  for (int i = 0; i < argument_count; i++) {
    arguments[i].shape = next(8 * number());
    arguments[i].data = next(number());
  }
  struct { int64_t rank, element_size, bytes; } *kinds = next(sizeof *kinds * result_count);
  for (int i = 0; i < result_count; i++) {
    results[i].shape = calloc(kinds[i].rank + 1, 8);
    results[i].data = kinds[i].bytes < 0 ? NULL : malloc(kinds[i].bytes + 1);
  }

  hlo_call call = {.threads = 3};
  hlo_status status = run(arguments, results, &call);
  if (status != HLO_OK) return fprintf(stderr, "%s\n", call.message), status;
  for (int i = 0; i < result_count; i++) {
    if (kinds[i].bytes < 0) {
      fwrite(results[i].shape, 8, kinds[i].rank, stdout);
      kinds[i].bytes = kinds[i].element_size;
      for (int axis = 0; axis < kinds[i].rank; axis++) kinds[i].bytes *= results[i].shape[axis];
    }
    fwrite(results[i].data, 1, kinds[i].bytes, stdout);
  }
  return dlclose(library);
}
