// Launches of torch's own kernels and of cuBLAS's.
#include "stub.h"

cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                             size_t shared, cudaStream_t stream) {
  size_t threads = (size_t)block.x * block.y * block.z;
  bool empty = !grid.x || !grid.y || !grid.z || !threads;
  if (empty || grid.y > 65535 || grid.z > 65535 || threads > 1024) {
    return fail(cudaErrorInvalidConfiguration);
  }
  return count_launch(stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *kernel,
                                void **arguments) {
  return cudaLaunchKernel(kernel, config->gridDim, config->blockDim, arguments,
                          config->dynamicSmemBytes, config->stream);
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *kernel) {
  *attributes = (struct cudaFuncAttributes){
      .ptxVersion = 90, .binaryVersion = 90, .maxThreadsPerBlock = 1024, .numRegs = 32};
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, const void *kernel,
                                                                   int threads, size_t shared,
                                                                   unsigned flags) {
  *blocks = 4;
  return cudaSuccess;
}

// What nvcc makes of `kernel<<<grid, block, shared, stream>>>(...)`.

static __thread cudaLaunchConfig_t pending;

void **__cudaRegisterFatBinary(void *binary) {
  static void *handle;
  return &handle;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  pending = (cudaLaunchConfig_t){grid, block, shared, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared,
                                       cudaStream_t *stream) {
  *grid = pending.gridDim;
  *block = pending.blockDim;
  *shared = pending.dynamicSmemBytes;
  *stream = pending.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void **kernel, const void *function) {
  *kernel = function;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                               size_t shared, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}

// cuBLAS. Each product is one launch.

static __thread cudaStream_t blas_stream;

int cublasCreate_v2(void **handle) {
  *handle = &blas_stream;
  return 0;
}

int cublasSetStream_v2(void *handle, cudaStream_t stream) {
  blas_stream = stream;
  return 0;
}

#define PRODUCT(name) \
  int name(void) { return count_launch(blas_stream); }

PRODUCT(cublasGemmEx)
PRODUCT(cublasGemmStridedBatchedEx)
PRODUCT(cublasSgemmEx)
PRODUCT(cublasSgemm_v2)
PRODUCT(cublasDgemm_v2)
PRODUCT(cublasSgemmStridedBatched)
PRODUCT(cublasDgemmStridedBatched)
PRODUCT(cublasSgemv_v2)
PRODUCT(cublasDgemv_v2)
PRODUCT(cublasDotEx)
PRODUCT(cublasSdot_v2)
PRODUCT(cublasDdot_v2)

int cublasLtMatmulAlgoGetHeuristic(void *handle, void *product, void *a, void *b, void *c, void *d,
                                   void *preference, int wanted, void *algorithms, int *found) {
  *found = 1;
  return 0;
}

int cublasLtMatmul(void *handle, void *product, void *alpha, void *a, void *a_layout, void *b,
                   void *b_layout, void *beta, void *c, void *c_layout, void *d, void *d_layout,
                   void *algorithm, void *workspace, size_t workspace_bytes, cudaStream_t stream) {
  return count_launch(stream);
}
