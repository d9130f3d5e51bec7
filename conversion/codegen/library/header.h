// Written by hlo-frontend for $triple ($cpu).

#ifndef ${NAME}_HLO_H
#define ${NAME}_HLO_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef HLO_ABI_VERSION
#define HLO_ABI_VERSION $abi

// An array in row-major order, aligned for its elements.
typedef struct hlo_tensor {
  void *data;
  int64_t *shape; // one size for each axis; may be NULL where all are fixed
} hlo_tensor;

// What a run may be told, and what it reports. Start with all fields zero.
typedef struct hlo_call {
  int64_t threads;                // at most this many, the caller's included; 0 counts as 1
  int (*should_stop)(void *user); // if not NULL, a long run asks it now and then, on your thread
  void *user;
  const char *message; // set by the run: why it failed, or NULL. It needs no freeing
  int64_t peak_bytes;  // set by the run: the most memory that its arrays took
} hlo_call;

typedef enum hlo_status {
$statuses
} hlo_status;

#elif HLO_ABI_VERSION != $abi
#error "another hlo-frontend library in this file has another ABI; compile both with one release"
#endif

// The place of each tensor in `arguments`. A size of ? is chosen by the caller.
enum {
$arguments
};

// The place of each tensor in `results`.
enum {
$results
};

// Runs the program. `call` may be NULL. Several threads may do so at once.
// No result may overlap an argument or another result. After a failure there is nothing to free.
hlo_status ${name}_run(const hlo_tensor *arguments, hlo_tensor *results, hlo_call *call);

// Frees the data of a result that a run has allocated.
void ${name}_free(void *data);

// Ends the threads and frees the memory that the library keeps between runs. Unloading it does too.
void ${name}_release(void);

#ifdef __cplusplus
}
#endif

#endif
