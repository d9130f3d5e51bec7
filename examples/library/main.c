// Calls a compiled JAX function, without Python:
//
//   hlo-frontend compile examples/library/model.py:classify --arg 'f32[n,2]' -o model.o
//   cc examples/library/main.c model.o -I. -lm -pthread -o classify && ./classify

#include <stdio.h>

#include "model.h"

static int classify(float points[][2], int64_t count) {
  int64_t points_shape[2] = {count, 2}, odds_shape[2], ranking_shape[2];
  hlo_tensor arguments[MODEL_ARG_COUNT] = {[MODEL_ARG_POINTS] = {points, points_shape}};
  // The sizes of these results depend on the argument, so the run allocates their data.
  hlo_tensor results[MODEL_RESULT_COUNT] = {
      [MODEL_RESULT_ODDS] = {NULL, odds_shape},
      [MODEL_RESULT_RANKING] = {NULL, ranking_shape},
  };
  hlo_call call = {.threads = 2};

  if (model_run(arguments, results, &call) != HLO_OK) {
    printf("%lld points are refused:\n%s\n", (long long)count, call.message);
    return 1;
  }
  const float *odds = results[MODEL_RESULT_ODDS].data;
  const int32_t *ranking = results[MODEL_RESULT_RANKING].data;
  for (int64_t i = 0, classes = odds_shape[1]; i < odds_shape[0]; i++) {
    int best = ranking[i * classes];
    printf("(%g, %g) is of class %d, at %.3f\n", points[i][0], points[i][1], best,
           odds[i * classes + best]);
  }
  for (int i = 0; i < MODEL_RESULT_COUNT; i++) model_free(results[i].data);
  return 0;
}

int main(void) {
  float points[][2] = {{0.5f, 0.5f}, {2.125f, 0}, {1, 5}};
  // JAX takes a symbolic size to be at least 1, so the second call must fail.
  return classify(points, 3) || !classify(points, 0);
}
