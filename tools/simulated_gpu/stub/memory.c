// Device memory and pinned memory, which are both the host's, and copies.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "stub.h"

struct block {
  char *start;
  size_t bytes;
  enum cudaMemoryType type;
  struct block *next;
};

static struct block *blocks;  // Few, since torch's allocators keep and divide what they get.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread bool muted;

// While muted, this thread's asynchronous copies and fills leave device memory alone. What they
// would copy is the output of kernels that never ran.
void sim_mute(bool on) { muted = on; }

static cudaError_t allocate(void **pointer, size_t bytes, enum cudaMemoryType type) {
  if (check_unsafe_call()) return cudaPeekAtLastError();
  bytes += !bytes;
  char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return fail(cudaErrorMemoryAllocation);
  struct block *block = malloc(sizeof *block);
  pthread_mutex_lock(&lock);
  *block = (struct block){start, bytes, type, blocks};
  blocks = block;
  pthread_mutex_unlock(&lock);
  *pointer = start;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void **pointer, size_t bytes) {
  return allocate(pointer, bytes, cudaMemoryTypeDevice);
}

cudaError_t cudaHostAlloc(void **pointer, size_t bytes, unsigned flags) {
  return allocate(pointer, bytes, cudaMemoryTypeHost);
}

cudaError_t cudaFree(void *pointer) {
  pthread_mutex_lock(&lock);
  struct block **link = &blocks;
  while (*link && (*link)->start != pointer) link = &(*link)->next;
  struct block *block = *link;
  if (block) {
    *link = block->next;
    munmap(block->start, block->bytes);
    free(block);
  }
  pthread_mutex_unlock(&lock);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void *pointer) { return cudaFree(pointer); }

// Return 0 unless all `bytes` from `pointer` lie in one block.
enum cudaMemoryType sim_memory_type(const char *pointer, size_t bytes) {
  enum cudaMemoryType type = cudaMemoryTypeUnregistered;
  pthread_mutex_lock(&lock);
  for (struct block *block = blocks; block && !type; block = block->next) {
    if (block->start <= pointer && pointer + bytes <= block->start + block->bytes) {
      type = block->type;
    }
  }
  pthread_mutex_unlock(&lock);
  return type;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes,
                                     const void *pointer) {
  *attributes = (struct cudaPointerAttributes){.type = sim_memory_type(pointer, 1)};
  return cudaSuccess;
}

static cudaError_t download(void *destination, const void *source, size_t bytes) {
  if (sim_state.dry) {
    memset(destination, 0, bytes);
  } else {
    memmove(destination, source, bytes);
  }
  bool refused = sim_state.on_download && sim_state.on_download(destination, bytes);
  return refused ? fail(ERROR_NOT_RECORDED) : cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *destination, const void *source, size_t bytes,
                            enum cudaMemcpyKind kind, cudaStream_t stream) {
  cudaError_t error = count_launch(stream);
  if (error || is_capturing(stream)) return error;
  if (kind == cudaMemcpyDeviceToHost) return download(destination, source, bytes);
  if (!muted && !sim_state.dry) memmove(destination, source, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemcpyPeerAsync(void *destination, int to, const void *source, int from,
                                size_t bytes, cudaStream_t stream) {
  return cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDeviceToDevice, stream);
}

// Never muted: torch calls it to give a copy-on-write tensor its own memory.
cudaError_t cudaMemcpy(void *destination, const void *source, size_t bytes,
                       enum cudaMemcpyKind kind) {
  if (check_unsafe_call()) return cudaPeekAtLastError();
  count_launch(NULL);
  sim_state.waits += kind != cudaMemcpyDeviceToDevice;
  if (kind == cudaMemcpyDeviceToHost) return download(destination, source, bytes);
  if (!sim_state.dry) memmove(destination, source, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *destination, int value, size_t bytes, cudaStream_t stream) {
  if (!muted && !sim_state.dry && !is_capturing(stream)) memset(destination, value, bytes);
  return count_launch(stream);
}
