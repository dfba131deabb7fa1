#include "device/cuda/cudnn/cudnn.h"

#include "base/heap.h"
#include "base/library.h"
#include "base/memory.h"
#include "device/cuda/context.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

typedef struct known_shape {
    stc_cudnn_shape shape;
    void *plan;
    const char *problem; // if it has none
} known_shape;

struct stc_cudnn {
    const stc_cudnn_module *module;
    void *handle;
    stc_status absence; // why there is none
    bool required;
    int capability;
    stc_heap heap;
    STC_LIST(known_shape) known;
};

stc_status stc_cudnn_load(const stc_cudnn_module **out_module) {
    static const char name[] = STC_CUDNN_MODULE_NAME;
    stc_path path;
    void *library =
        dlopen(stc_library_find_module(name, &path) ? path.text : name, RTLD_NOW | RTLD_LOCAL);
    *out_module = library ? dlsym(library, "stc_cudnn_functions") : NULL;
    STC_REQUIRE(*out_module,
                "the cuDNN module cannot be loaded (%s); build Stagecoach again with cudnn.h and "
                "cudnn_frontend.h",
                dlerror());
    return STC_OK;
}

// Reads STAGECOACH_CUDNN and loads the module, or else leaves the reason in `absence`.
static stc_status find_module(stc_cudnn *cudnn) {
    const char *setting = getenv("STAGECOACH_CUDNN");
    bool unwanted = setting && strcmp(setting, "0") == 0;
    cudnn->required = setting && strcmp(setting, "1") == 0;
    STC_REQUIRE(!setting || !setting[0] || unwanted || cudnn->required,
                "STAGECOACH_CUDNN is \"%s\"; make it 0 or 1, or unset it", setting);
    cudnn->absence =
        unwanted ? stc_fail(STC_INVALID, "STAGECOACH_CUDNN is 0") : stc_cudnn_load(&cudnn->module);
    return STC_OK;
}

stc_status stc_cudnn_open(int gpu, stc_cudnn **out_cudnn) {
    stc_cudnn *cudnn = *out_cudnn = stc_allocate(1, sizeof *cudnn);
    if (!cudnn)
        return stc_out_of_memory();
    stc_gpu found;
    STC_TRY(stc_gpu_describe(gpu, &found));
    cudnn->capability = found.capability;
    STC_TRY(find_module(cudnn));
    stc_cudnn_problem problem;
    if (cudnn->module && !(cudnn->handle = cudnn->module->open(&problem)))
        cudnn->absence = stc_fail(STC_INVALID, "cuDNN does not start: %s", problem.text);
    return cudnn->required
               ? stc_status_wrap(stc_status_copy(cudnn->absence), "STAGECOACH_CUDNN is 1")
               : STC_OK;
}

void stc_cudnn_close(stc_cudnn *cudnn, bool idle) {
    if (!cudnn)
        return;
    for (int i = 0; idle && i < cudnn->known.count; i++)
        if (cudnn->known.items[i].plan)
            cudnn->module->discard(cudnn->known.items[i].plan);
    if (idle && cudnn->handle)
        cudnn->module->close(cudnn->handle);
    stc_status_free(cudnn->absence);
    stc_heap_clear(&cudnn->heap);
    stc_free(cudnn);
}

static bool same_shape(const stc_cudnn_shape *x, const stc_cudnn_shape *y) {
    return x->rows == y->rows && x->queries == y->queries && x->sources == y->sources &&
           x->heads == y->heads && x->key_heads == y->key_heads && x->head_size == y->head_size &&
           x->query_stride == y->query_stride && x->key_stride == y->key_stride &&
           x->output_stride == y->output_stride && x->scale == y->scale && x->bf16 == y->bf16 &&
           x->causal == y->causal && x->dkey_stride == y->dkey_stride && x->window == y->window &&
           x->has_lengths == y->has_lengths && x->ragged == y->ragged && x->gradient == y->gradient;
}

static const known_shape *look_up(const stc_cudnn *cudnn, const stc_cudnn_shape *shape) {
    for (int i = 0; i < cudnn->known.count; i++)
        if (same_shape(&cudnn->known.items[i].shape, shape))
            return &cudnn->known.items[i];
    return NULL;
}

void *stc_cudnn_find_plan(const stc_cudnn *cudnn, const stc_cudnn_chunk *chunk) {
    const known_shape *known = chunk->obstacle ? NULL : look_up(cudnn, &chunk->shape);
    return known ? known->plan : NULL;
}

// Making a plan compiles, loads and starts other libraries, none of which is safe beside a capture.
stc_status stc_cudnn_prepare(stc_cudnn *cudnn, const stc_cudnn_chunk *chunk, void *idle_stream) {
    STC_REQUIRE(!chunk->obstacle || !cudnn->required, "STAGECOACH_CUDNN is 1, but %s",
                chunk->obstacle);
    if (!cudnn->handle || chunk->obstacle ||
        stc_cudnn_known_obstacle(&chunk->shape, cudnn->capability) || look_up(cudnn, &chunk->shape))
        return STC_OK;
    known_shape known = {.shape = chunk->shape};
    stc_cudnn_problem problem;
    stc_cuda_exclude_captures();
    known.plan =
        cudnn->module->plan(cudnn->handle, &known.shape, stc_cudnn_workspace_bytes(&known.shape),
                            idle_stream, &problem);
    stc_cuda_admit_captures();
    if (!known.plan && cudnn->required)
        return stc_fail(STC_FAILED, "STAGECOACH_CUDNN is 1, but cuDNN has no plan: %s",
                        problem.text);
    if (!known.plan)
        known.problem = stc_heap_string(&cudnn->heap, problem.text);
    if ((known.plan || known.problem) && STC_PUSH(&cudnn->heap, &cudnn->known, known))
        return STC_OK;
    if (known.plan)
        cudnn->module->discard(known.plan);
    return stc_out_of_memory();
}

static stc_status check_capability(const stc_cudnn_shape *shape, int capability) {
    const char *obstacle = stc_cudnn_known_obstacle(shape, capability);
    STC_REQUIRE(!obstacle, "%s", obstacle);
    return STC_OK;
}

// With no device there is only the frontend to ask.
static stc_status check_without_gpu(const stc_cudnn_shape *shape, int capability) {
    stc_cudnn unopened = {0};
    STC_TRY(find_module(&unopened));
    if (!unopened.module)
        return unopened.absence;
    STC_TRY(check_capability(shape, capability));
    stc_cudnn_problem problem;
    STC_REQUIRE(unopened.module->check(shape, capability, &problem), "cuDNN has no plan: %s",
                problem.text);
    return STC_OK;
}

stc_status stc_cudnn_check(stc_device *device, int capability, const stc_launch *launch) {
    stc_cudnn_chunk chunk = stc_cudnn_chunk_of(launch);
    STC_REQUIRE(!chunk.obstacle, "%s", chunk.obstacle);
    if (!device)
        return check_without_gpu(&chunk.shape, capability);
    const stc_cudnn *cudnn = stc_context_of(device)->cudnn;
    const known_shape *known = look_up(cudnn, &chunk.shape);
    STC_REQUIRE(!known || known->plan, "cuDNN has no plan: %s", known->problem);
    return cudnn->absence ? stc_status_copy(cudnn->absence)
                          : check_capability(&chunk.shape, cudnn->capability);
}

stc_status stc_cudnn_run(stc_cudnn *cudnn, void *plan, void *const *operands, void *workspace,
                         void *stream) {
    for (int i = 0; i < STC_CUDNN_OPERANDS; i++)
        STC_REQUIRE((uintptr_t)operands[i] % STC_CUDNN_ALIGNMENT == 0,
                    "attention's operands must lie on multiples of %d bytes", STC_CUDNN_ALIGNMENT);
    stc_cudnn_problem problem;
    if (!cudnn->module->run(cudnn->handle, plan, operands, workspace, stream, &problem))
        return stc_fail(STC_FAILED, "%s", problem.text);
    return STC_OK;
}
