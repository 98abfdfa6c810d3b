// The cards, which describe themselves as H100s, and the errors.
#include <stdlib.h>
#include <string.h>

#include "stub.h"

#define CUDA_13 13000
#define MEMORY (80ul << 30)

struct state sim_state;
static __thread cudaError_t last_error;
static __thread int current_device;

cudaError_t fail(cudaError_t error) { return last_error = error; }

cudaError_t cudaPeekAtLastError(void) { return last_error; }

cudaError_t cudaGetLastError(void) {
  cudaError_t error = last_error;
  last_error = cudaSuccess;
  return error;
}

const char *cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaErrorInvalidConfiguration:
      return "invalid configuration argument";
    case cudaErrorInvalidDevice:
      return "invalid device ordinal";
    case cudaErrorNoDevice:
      return "no CUDA-capable device is detected";
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorStreamCaptureUnsupported:
      return "operation not permitted when stream is capturing";
    case cudaErrorStreamCaptureInvalidated:
      return "operation failed due to a previous error during capture";
    case cudaErrorStreamCaptureImplicit:
      return "operation would make the legacy stream depend on a capturing blocking stream";
    case cudaErrorCapturedEvent:
      return "operation not permitted on an event last recorded in a capturing stream";
    case ERROR_NOT_RECORDED:
      return "the dry run reads from the device what the recorded run did not";
    default:
      return "error on the simulated GPU";
  }
}

const char *cudaGetErrorName(cudaError_t error) { return cudaGetErrorString(error); }

cudaError_t cudaGetDeviceCount(int *count) {
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  *count = !visible || (*visible && *visible != '-');
  for (; visible && *visible; visible++) *count += *visible == ',';
  return *count ? cudaSuccess : fail(cudaErrorNoDevice);
}

cudaError_t cudaGetDevice(int *device) {
  *device = current_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  int count;
  cudaGetDeviceCount(&count);
  if (device >= count) return fail(cudaErrorInvalidDevice);
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *version) {
  *version = CUDA_13;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *version) { return cudaDriverGetVersion(version); }

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
  const char *major = getenv("SIMULATED_GPU_CAPABILITY");
  *properties = (struct cudaDeviceProp){
      .name = "Simulated GPU",
      .major = major ? atoi(major) : 9,
      .totalGlobalMem = MEMORY,
      .l2CacheSize = 50 << 20,
      .multiProcessorCount = 132,
      .warpSize = 32,
      .maxThreadsPerBlock = 1024,
      .maxThreadsPerMultiProcessor = 2048,
      .maxBlocksPerMultiProcessor = 32,
      .maxThreadsDim = {1024, 1024, 64},
      .maxGridSize = {2147483647, 65535, 65535},
      .regsPerBlock = 65536,
      .regsPerMultiprocessor = 65536,
      .sharedMemPerBlock = 49152,
      .sharedMemPerBlockOptin = 232448,
      .sharedMemPerMultiprocessor = 233472,
  };
  return cudaSuccess;
}

static int attribute_of(const struct cudaDeviceProp *card, enum cudaDeviceAttr attribute) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return card->major;
    case cudaDevAttrComputeCapabilityMinor: return card->minor;
    case cudaDevAttrMultiProcessorCount: return card->multiProcessorCount;
    case cudaDevAttrWarpSize: return card->warpSize;
    case cudaDevAttrMaxGridDimX: return card->maxGridSize[0];
    case cudaDevAttrMaxGridDimY: return card->maxGridSize[1];
    case cudaDevAttrMaxGridDimZ: return card->maxGridSize[2];
    case cudaDevAttrMaxThreadsPerMultiProcessor: return card->maxThreadsPerMultiProcessor;
    case cudaDevAttrMaxRegistersPerMultiprocessor: return card->regsPerMultiprocessor;
    case cudaDevAttrMaxSharedMemoryPerBlock: return card->sharedMemPerBlock;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return card->sharedMemPerBlockOptin;
    default: return card->maxThreadsPerBlock;  // Also a harmless size for any other limit.
  }
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) {
  struct cudaDeviceProp card;
  cudaGetDeviceProperties(&card, device);
  *value = attribute_of(&card, attribute);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
  *free = *total = MEMORY;
  return cudaSuccess;
}

// The driver's own interface, of which torch needs only that a context exists.

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
  *flags = 0;
  *active = 1;
  return 0;
}

int cuCtxGetCurrent(void **context) {
  *context = &sim_state;
  return 0;
}

static int succeed(void) { return 0; }

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                             unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *result) {
  *function = succeed;
  if (!strcmp(name, "cuDevicePrimaryCtxGetState")) *function = cuDevicePrimaryCtxGetState;
  if (!strcmp(name, "cuCtxGetCurrent")) *function = cuCtxGetCurrent;
  if (result) *result = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}
