// A CUDA driver that computes nothing. Memory is zero pages, launches are counted, and the rules of capture hold.
// run.py adds every call that is missing here, as one that just succeeds.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// Counters, which Python reads and sets.
long launches;           // of kernels and device copies, outside graphs
long replays;            // of graphs
long uploaded;           // bytes from the host
long uploaded_in_line;   // those of them on the default stream, where they hold up the kernels
long used, pinned;       // bytes on the device, and page-locked on the host
long taken;              // bytes of the card that are not ours
long lagging;            // if set, the device finishes nothing until the host waits for it

static long setting(const char *name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }
static size_t total_memory(void) { return (size_t)setting("NULL_GIB", 80) << 30; }
static int architecture(void) { return setting("NULL_SM", 90); }
static int driver_version(void) { return setting("NULL_DRIVER", 13000); }

static void *new_handle(void) { return calloc(1, sizeof(long)); }
static void *zero_pages(size_t size) {
    return mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

// The device

static int attribute(int which) {
    switch (which) {
    case cudaDevAttrComputeCapabilityMajor: return architecture() / 10;
    case cudaDevAttrComputeCapabilityMinor: return architecture() % 10;
    case cudaDevAttrWarpSize: return 32;
    case cudaDevAttrMultiProcessorCount: return 132;
    case cudaDevAttrMaxThreadsPerBlock: return 1024;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return 2048;
    case cudaDevAttrMaxRegistersPerBlock: return 65536;
    default: return 232448;
    }
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    *properties = (struct cudaDeviceProp){
        .name = "Null GPU",
        .totalGlobalMem = total_memory(),
        .major = architecture() / 10,
        .minor = architecture() % 10,
        .warpSize = 32,
        .multiProcessorCount = 132,
        .maxThreadsPerBlock = 1024,
        .maxThreadsPerMultiProcessor = 2048,
        .maxBlocksPerMultiProcessor = 32,
        .maxThreadsDim = {1024, 1024, 64},
        .maxGridSize = {2147483647, 65535, 65535},
        .sharedMemPerBlock = 49152,
        .sharedMemPerBlockOptin = 232448,
        .sharedMemPerMultiprocessor = 233472,
        .regsPerBlock = 65536,
        .regsPerMultiprocessor = 65536,
        .l2CacheSize = 1 << 20,
        .memoryBusWidth = 5120,
    };
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
    *count = 1;
    return driver_version() < CUDART_VERSION / 1000 * 1000 ? cudaErrorInsufficientDriver : cudaSuccess;
}

cudaError_t cudaGetDevice(int *device) { *device = 0; return 0; }
cudaError_t cudaDriverGetVersion(int *version) { *version = driver_version(); return 0; }
cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr which, int _) { *value = attribute(which); return 0; }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice _) { *value = attribute(which); return 0; }
CUresult cuDeviceGetCount(int *count) { *count = 1; return 0; }
CUresult cuDriverGetVersion(int *version) { *version = driver_version(); return 0; }
CUresult cuCtxGetCurrent(CUcontext *context) { *context = (void *)8; return 0; }
CUresult cuCtxGetDevice(CUdevice *device) { *device = 0; return 0; }
// NVRTC asks for private tables, and does without them if it is refused.
CUresult cuGetExportTable(const void **table, const CUuuid *id) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *is_active) { *is_active = 1; return 0; }

// Streams, events and capture

static void *capturing;  // the stream, while there is one
static long captures, captured, is_spoiled;
static long recorded_events, finished_events;
static __thread int began_capture;
static __thread enum cudaStreamCaptureMode capture_mode;

static int launch(void *stream) {
    if (capturing && stream == capturing) captured++;
    else launches++;
    return cudaSuccess;
}

static int wait_for(long event) {
    if (began_capture) {
        is_spoiled = 1;
        return cudaErrorStreamCaptureUnsupported;
    }
    if (event > finished_events) finished_events = event;
    return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize(void) { return wait_for(recorded_events); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return wait_for(*(long *)event); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    if (stream != capturing && capture_mode == cudaStreamCaptureModeRelaxed) return cudaSuccess;
    return wait_for(recorded_events);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) { *event = new_handle(); return 0; }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) { *(long *)event = ++recorded_events; return 0; }
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
    return cudaEventRecord(event, stream);
}
cudaError_t cudaEventQuery(cudaEvent_t event) {
    return lagging && *(long *)event > finished_events ? cudaErrorNotReady : cudaSuccess;
}
cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) { *ms = 50; return 0; }

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) { *least = 0; *greatest = -5; return 0; }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority) {
    *stream = new_handle();
    return cudaSuccess;
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    return capturing && stream != capturing ? cudaErrorStreamCaptureImplicit : cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode) {
    enum cudaStreamCaptureMode before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    capturing = stream;
    began_capture = 1;
    captured = is_spoiled = 0;
    captures++;
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    capturing = 0;
    began_capture = 0;
    *graph = is_spoiled ? 0 : new_handle();
    return is_spoiled ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) {
    *status = capturing && stream == capturing;
    return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *status, unsigned long long *id,
                                     cudaGraph_t *graph, const cudaGraphNode_t **nodes,
                                     const cudaGraphEdgeData **edges, size_t *count) {
    if (id) *id = captures;
    if (graph) *graph = (void *)8;
    if (count) *count = 0;
    return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count) { *count = captured; return 0; }
cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) { replays++; return 0; }
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *ready, cudaGraph_t graph, unsigned long long flags) {
    *ready = (void *)graph;
    return cudaSuccess;
}

// Memory

enum { MOST_BLOCKS = 65536 };
static struct { void *start; size_t size; } blocks[MOST_BLOCKS];

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
    *total = total_memory();
    *free = *total - taken - used;
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **start, size_t size) {
    if (taken + used + size > total_memory()) return cudaErrorMemoryAllocation;
    int i = 0;
    while (blocks[i].start) i++;
    *start = blocks[i].start = zero_pages(size);
    blocks[i].size = size;
    used += size;
    return cudaSuccess;
}

cudaError_t cudaFree(void *start) {
    for (int i = 0; start && i < MOST_BLOCKS; i++) {
        if (blocks[i].start != start) continue;
        munmap(start, blocks[i].size);
        used -= blocks[i].size;
        blocks[i].start = 0;
        break;
    }
    return cudaSuccess;
}

cudaError_t cudaHostAlloc(void **start, size_t size, unsigned flags) {
    *start = zero_pages(size);
    pinned += size;
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind, cudaStream_t stream) {
    if (kind == cudaMemcpyHostToDevice) {
        uploaded += size;
        if (!stream) uploaded_in_line += size;
        return cudaSuccess;
    }
    if (kind == cudaMemcpyDeviceToHost) memset(to, 0, size);
    return launch(stream);
}

cudaError_t cudaMemsetAsync(void *start, int value, size_t size, cudaStream_t stream) { return launch(stream); }
cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *pointer) {
    memset(attributes, 0, sizeof *attributes);
    return cudaSuccess;
}
CUresult cuPointerGetAttribute(void *value, CUpointer_attribute which, CUdeviceptr pointer) {
    *(CUdeviceptr *)value = pointer;
    return CUDA_SUCCESS;
}

// Kernels

static __thread void *pushed_stream;

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, void *stream) {
    pushed_stream = stream;
    return 0;
}
int __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, void **stream) {
    *stream = pushed_stream;
    return 0;
}
int __cudaLaunchKernel(void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared, cudaStream_t stream) {
    return launch(stream);
}
cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared,
                             cudaStream_t stream) {
    return launch(stream);
}
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *kernel, void **arguments) {
    return launch(config->stream);
}
CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction kernel, void **arguments, void **extra) {
    return launch(config->hStream);
}
CUresult cuLaunchKernel(CUfunction kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                        unsigned shared, CUstream stream, void **arguments, void **extra) {
    return launch(stream);
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *kernel) {
    *attributes =
        (struct cudaFuncAttributes){.maxThreadsPerBlock = 1024, .ptxVersion = 90, .binaryVersion = 90, .numRegs = 32};
    return cudaSuccess;
}
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute which, CUfunction kernel) {
    *value = which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : which == CU_FUNC_ATTRIBUTE_NUM_REGS ? 32 : 0;
    return CUDA_SUCCESS;
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *count, const void *kernel, int block,
                                                                   size_t shared, unsigned flags) {
    *count = 2;
    return cudaSuccess;
}
CUresult cuModuleLoad(CUmodule *module, const char *path) { *module = new_handle(); return 0; }
CUresult cuModuleLoadData(CUmodule *module, const void *image) { *module = new_handle(); return 0; }
CUresult cuModuleGetFunction(CUfunction *kernel, CUmodule module, const char *name) { *kernel = (CUfunction)module; return 0; }

// cuBLAS and cuDNN. Only the last argument of each matters, and no workspace is ever needed.

int cublasCreate_v2(void **handle) { *handle = new_handle(); return 0; }
int cublasLtMatmulAlgoGetHeuristic(long a, long b, long c, long d, long e, long f, long g, int h, long i, int *found) {
    *found = 1;
    return 0;
}

#define NO_WORKSPACE(name, ...) int name(__VA_ARGS__, size_t *size) { *size = 0; return 0; }
NO_WORKSPACE(cudnnGetBatchNormalizationTrainingExReserveSpaceSize, long a, long b, long c, long d, long e)
NO_WORKSPACE(cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize,
             long a, long b, long c, long d, long e, long f, long g, long h)
NO_WORKSPACE(cudnnGetBatchNormalizationBackwardExWorkspaceSize,
             long a, long b, long c, long d, long e, long f, long g, long h, long i, long j)
