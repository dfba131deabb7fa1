#include "device/cuda/cudnn/cudnn.h"

#include "base/heap.h"
#include "base/integer.h"
#include "base/library.h"
#include "base/memory.h"
#include "device/cuda/context.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

typedef struct known_shape {
    stc_cudnn_shape shape;
    void *plan; // or NULL
} known_shape;

struct stc_cudnn {
    const stc_cudnn_module *module;
    void *handle;
    bool required;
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

static stc_status open_handle(stc_cudnn *cudnn) {
    stc_cudnn_problem problem;
    stc_status status = stc_cudnn_load(&cudnn->module);
    if (!cudnn->module)
        return status;
    cudnn->handle = cudnn->module->open(&problem);
    STC_REQUIRE(cudnn->handle, "cuDNN does not start: %s", problem.text);
    return STC_OK;
}

stc_status stc_cudnn_open(stc_cudnn **out_cudnn) {
    const char *wish = getenv("STAGECOACH_CUDNN");
    *out_cudnn = NULL;
    if (wish && strcmp(wish, "0") == 0)
        return STC_OK;
    stc_cudnn opened = {.required = wish && strcmp(wish, "1") == 0};
    STC_REQUIRE(!wish || !wish[0] || opened.required,
                "STAGECOACH_CUDNN is \"%s\"; make it 0 or 1, or unset it", wish);
    stc_status status = open_handle(&opened);
    if (status && opened.required)
        return stc_status_wrap(status, "STAGECOACH_CUDNN is 1");
    stc_status_free(status);
    if (!opened.handle)
        return STC_OK;
    *out_cudnn = stc_allocate(1, sizeof opened);
    if (!*out_cudnn) {
        opened.module->close(opened.handle);
        return stc_out_of_memory();
    }
    **out_cudnn = opened;
    return STC_OK;
}

void stc_cudnn_close(stc_cudnn *cudnn, bool idle) {
    if (!cudnn)
        return;
    for (int i = 0; idle && i < cudnn->known.count; i++)
        if (cudnn->known.items[i].plan)
            cudnn->module->discard(cudnn->known.items[i].plan);
    if (idle)
        cudnn->module->close(cudnn->handle);
    stc_heap_clear(&cudnn->heap);
    stc_free(cudnn);
}

// To repeat its bits, the gradient keeps every score's gradient in 16 bits. It also sums the
// gradients of up to three operands in f32, for every head. All of that is in whole tiles.
int64_t stc_cudnn_workspace_bytes(const stc_cudnn_shape *shape) {
    enum { TILE = 128, HEAD_TILE = 64, SMALL_THINGS = 1 << 20 };
    int64_t queries = stc_round_up(shape->queries, TILE);
    int64_t sources = stc_round_up(shape->sources, TILE);
    int64_t head_bytes =
        2 * queries * sources +
        4 * (queries + 2 * sources) * (stc_round_up(shape->head_size, HEAD_TILE) + 1);
    int64_t bytes = stc_size_multiply(shape->rows * shape->heads, head_bytes);
    return SMALL_THINGS + (shape->gradient ? bytes : 0);
}

static bool same_shape(const stc_cudnn_shape *x, const stc_cudnn_shape *y) {
    return x->rows == y->rows && x->queries == y->queries && x->sources == y->sources &&
           x->heads == y->heads && x->key_heads == y->key_heads && x->head_size == y->head_size &&
           x->query_stride == y->query_stride && x->key_stride == y->key_stride &&
           x->scale == y->scale && x->bf16 == y->bf16 && x->causal == y->causal &&
           x->gradient == y->gradient;
}

static const known_shape *look_up(const stc_cudnn *cudnn, const stc_cudnn_shape *shape) {
    for (int i = 0; i < cudnn->known.count; i++)
        if (same_shape(&cudnn->known.items[i].shape, shape))
            return &cudnn->known.items[i];
    return NULL;
}

void *stc_cudnn_find_plan(const stc_cudnn *cudnn, const stc_cudnn_shape *shape) {
    const known_shape *known = look_up(cudnn, shape);
    return known ? known->plan : NULL;
}

// Making a plan compiles, loads and starts other libraries, none of which is safe beside a capture.
stc_status stc_cudnn_prepare(stc_cudnn *cudnn, const stc_cudnn_shape *shape, void *idle_stream) {
    if (look_up(cudnn, shape))
        return STC_OK;
    stc_cudnn_problem problem;
    stc_cuda_exclude_captures();
    void *plan = cudnn->module->plan(cudnn->handle, shape, stc_cudnn_workspace_bytes(shape),
                                     idle_stream, &problem);
    stc_cuda_admit_captures();
    if (!plan && cudnn->required)
        return stc_fail(STC_FAILED, "STAGECOACH_CUDNN is 1, but cuDNN has no plan: %s",
                        problem.text);
    if (STC_PUSH(&cudnn->heap, &cudnn->known, (known_shape){*shape, plan}))
        return STC_OK;
    if (plan)
        cudnn->module->discard(plan);
    return stc_out_of_memory();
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
