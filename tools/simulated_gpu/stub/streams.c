// Streams, events and graph capture, with the rules that CUDA enforces during a capture.
#include <pthread.h>
#include <stdlib.h>

#include "stub.h"

// Each holds the number of the last capture that it was part of.
struct CUstream_st {
  long capture;
};
struct CUevent_st {
  long capture;
};

// One capture at a time, as in torch.
static struct {
  long number;  // 0 when there is none.
  enum cudaStreamCaptureMode mode;
  pthread_t thread;
  bool spoilt;
} capture;

static __thread enum cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;
static char handle;  // Stands for every graph.

static bool is_default(cudaStream_t stream) { return stream <= cudaStreamPerThread; }

static bool is_captured(cudaEvent_t event) {
  return capture.number && event->capture == capture.number;
}

bool is_capturing(cudaStream_t stream) {
  return capture.number && !is_default(stream) && stream->capture == capture.number;
}

static cudaError_t spoil(cudaError_t error) {
  capture.spoilt = true;
  return fail(error);
}

cudaError_t check_unsafe_call(void) {
  if (!capture.number || thread_mode == cudaStreamCaptureModeRelaxed) return cudaSuccess;
  bool forbidden = pthread_equal(capture.thread, pthread_self())
                       ? capture.mode != cudaStreamCaptureModeRelaxed
                       : capture.mode == cudaStreamCaptureModeGlobal &&
                             thread_mode == cudaStreamCaptureModeGlobal;
  return forbidden ? spoil(cudaErrorStreamCaptureUnsupported) : cudaSuccess;
}

cudaError_t count_launch(cudaStream_t stream) {
  __sync_fetch_and_add(is_capturing(stream) ? &sim_state.captured : &sim_state.launches, 1);
  return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
  *least = 0;
  *greatest = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t *stream) {
  *stream = calloc(1, sizeof **stream);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
  return cudaStreamCreate(stream);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority) {
  return cudaStreamCreate(stream);
}

static cudaError_t wait(void) {
  __sync_fetch_and_add(&sim_state.waits, 1);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return is_capturing(stream) ? spoil(cudaErrorStreamCaptureUnsupported) : wait();
}

cudaError_t cudaDeviceSynchronize(void) {
  return capture.number ? spoil(cudaErrorStreamCaptureUnsupported) : wait();
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
  *event = calloc(1, sizeof **event);
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
  return cudaEventCreate(event);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  free(event);
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  event->capture = is_capturing(stream) ? capture.number : 0;
  return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return cudaEventRecord(event, flags == cudaEventRecordExternal ? NULL : stream);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return is_captured(event) ? spoil(cudaErrorCapturedEvent) : check_unsafe_call();
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return cudaEventQuery(event) ? cudaPeekAtLastError() : wait();
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = 0;
  return cudaSuccess;
}

// A stream that waits for a captured event joins the capture.
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  if (!is_captured(event)) return cudaSuccess;
  if (is_default(stream)) return spoil(cudaErrorStreamCaptureImplicit);
  stream->capture = capture.number;
  return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode) {
  enum cudaStreamCaptureMode earlier = thread_mode;
  thread_mode = *mode;
  *mode = earlier;
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
  static long begun;
  if (capture.number || is_default(stream)) return fail(cudaErrorStreamCaptureUnsupported);
  capture.mode = mode;
  capture.thread = pthread_self();
  capture.spoilt = false;
  capture.number = stream->capture = ++begun;
  sim_state.captures++;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
  capture.number = 0;
  *graph = capture.spoilt ? NULL : (cudaGraph_t)&handle;
  return capture.spoilt ? fail(cudaErrorStreamCaptureInvalidated) : cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) {
  *status = is_capturing(stream) ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *status,
                                     unsigned long long *number, cudaGraph_t *graph,
                                     const cudaGraphNode_t **dependencies,
                                     const cudaGraphEdgeData **edges, size_t *count) {
  if (number) *number = capture.number;
  if (graph) *graph = (cudaGraph_t)&handle;
  if (count) *count = 0;
  return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count) {
  *count = 1;  // torch warns of an empty graph.
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, cudaGraph_t graph,
                                          unsigned long long flags) {
  *executable = (cudaGraphExec_t)&handle;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  sim_state.replays++;
  return cudaSuccess;
}
