// A CUDA runtime without a card. Memory is the host's, and kernels are checked, counted and not run.
// Every CUDA call that torch imports and that these files do not define succeeds and does nothing.
#pragma once

#include <cuda_runtime_api.h>
#include <stdbool.h>

// Mirrored by `State` in runtime.py.
struct state {
  long launches;  // Kernels, copies and fills, outside captures.
  long captured;  // The same, inside captures.
  long waits;
  long captures;
  long replays;
  long dry;  // Nothing is copied, and the host reads zeros.
  // If set, this sees each download once it is made, and may change it. It returns 0 for success.
  int (*on_download)(void *destination, size_t bytes);
};
extern struct state sim_state;

// Returned for a download that `on_download` refuses.
#define ERROR_NOT_RECORDED cudaErrorUnknown

// Keep `error` for cudaGetLastError, and return it.
cudaError_t fail(cudaError_t error);

bool is_capturing(cudaStream_t stream);

// Count one launch on `stream`.
cudaError_t count_launch(cudaStream_t stream);

// Fail, and spoil the capture, if one is under way that forbids this thread to wait or allocate.
cudaError_t check_unsafe_call(void);
