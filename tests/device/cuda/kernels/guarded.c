#include "device/cuda/kernels/guarded.h"

#include "base/memory.h"

#include <inttypes.h>
#include <sanitizer/asan_interface.h>
#include <string.h>

enum { GUARD_BYTES = 256, POISON = 0xff };

typedef struct region {
    const char *role;
    int number;
    int64_t offset, bytes;
    const void *contents; // at the start, or NULL
    bool written;
    void **address; // in the launch
} region;

typedef struct layout {
    region regions[2 * STC_MAX_OPERANDS + 2];
    int count;
    int64_t bytes;
} layout;

static region *add_region(layout *l, region r, int64_t shift) {
    r.offset = l->bytes + shift;
    l->bytes = stc_round_up(r.offset + r.bytes, STC_ALIGNMENT) + GUARD_BYTES;
    l->regions[l->count] = r;
    return &l->regions[l->count++];
}

static region *add_tensor(layout *l, placement place, const char *role, int number, stc_type type,
                          void **address) {
    region r = {role, number, .bytes = stc_type_bytes(type), .contents = *address,
                .address = address};
    return add_region(l, r, place.shifted ? stc_dtype_bytes(type.dtype) : 0);
}

static void lay_out(layout *l, const stc_choice *choice, placement place, stc_launch *launch) {
    stc_call *call = &launch->call;
    const region *taken = NULL;
    *l = (layout){.bytes = GUARD_BYTES};
    for (int i = 0; i < call->input_count; i++) {
        if (!stc_call_has(call, i))
            continue;
        region *r = add_tensor(l, place, "input", i, call->inputs[i].type, &call->inputs[i].data);
        r->written = launch->op->updates >> i & 1U;
        taken = place.overwrites >> i & 1U ? r : taken;
    }
    if (launch->extra) {
        region *r = add_tensor(l, place, "extra", 0, call->outputs[0].type, &launch->extra);
        taken = place.over_extra ? r : taken;
    }
    for (int i = 0; i < call->output_count; i++) {
        call->outputs[i].data = NULL;
        region *r =
            add_tensor(l, place, "output", i, call->outputs[i].type, &call->outputs[i].data);
        r->written = true;
        r->offset = i == 0 && taken ? taken->offset : r->offset;
    }
    region workspace = {"workspace", .bytes = choice->shared_bytes, .written = true,
                        .address = &launch->shared};
    add_region(l, workspace, 0);
}

// The guards are off limits only while the kernels run, since the copies take them along.
static stc_status launch_inside(suite *s, const layout *l, const stc_choice *choice,
                                const stc_launch *launch) {
    const stc_backend *backend = s->device->backend;
    ASAN_POISON_MEMORY_REGION(s->memory.data, l->bytes);
    for (const region *r = l->regions; r < l->regions + l->count; r++) {
        *r->address = s->memory.data + r->offset;
        ASAN_UNPOISON_MEMORY_REGION(*r->address, r->bytes);
    }
    stc_status status = backend->launch(s->device, choice, launch);
    if (!status)
        status = backend->synchronize(s->device);
    ASAN_UNPOISON_MEMORY_REGION(s->memory.data, l->bytes);
    return status;
}

static stc_status copy_and_wait(stc_device *device, void *to, const void *from, int64_t bytes) {
    device->backend->copy(device, to, from, bytes);
    return device->backend->synchronize(device);
}

static stc_status find_stray_write(const layout *l, const char *before, const char *after) {
    if (memcmp(before, after, (size_t)l->bytes) == 0)
        return STC_OK;
    int64_t at = 0;
    while (before[at] == after[at])
        at++;
    const region *near = l->regions;
    for (const region *r = l->regions; r < l->regions + l->count; r++)
        near = r->offset - GUARD_BYTES / 2 <= at && r->offset > near->offset ? r : near;
    return stc_fail(STC_FAILED, "it wrote byte %" PRId64 " of %s %d, which has %" PRId64,
                    at - near->offset, near->role, near->number, near->bytes);
}

static stc_status run_on_images(suite *s, const layout *l, const stc_choice *choice,
                                stc_launch *launch, char *before, char *after) {
    memset(before, POISON, (size_t)l->bytes);
    for (const region *r = l->regions; r < l->regions + l->count; r++)
        if (r->contents)
            memcpy(before + r->offset, r->contents, (size_t)r->bytes);
    STC_TRY(copy_and_wait(s->device, s->memory.data, before, l->bytes));
    stc_status outcome = launch_inside(s, l, choice, launch);
    stc_status status = copy_and_wait(s->device, after, s->memory.data, l->bytes);

    for (const region *r = l->regions; r < l->regions + l->count; r++) {
        *r->address = (void *)r->contents;
        if (!r->written)
            continue;
        memcpy(before + r->offset, after + r->offset, (size_t)r->bytes);
        if (r->address != &launch->shared)
            *r->address =
                copy_of(s, (stc_tensor){STC_TYPE(STC_U8, r->bytes), after + r->offset}).data;
    }
    status = status ? status : find_stray_write(l, before, after);
    if (!status)
        return outcome;
    stc_status_free(outcome);
    return status;
}

stc_status run_guarded(suite *s, const stc_choice *choice, placement place, stc_launch *launch) {
    layout l;
    lay_out(&l, choice, place, launch);
    STC_TRY(stc_device_reserve(s->device, &s->memory, l.bytes));
    launch->call.device = s->device;
    char *images = stc_allocate(2, (size_t)l.bytes);
    stc_status status = images ? run_on_images(s, &l, choice, launch, images, images + l.bytes)
                               : stc_out_of_memory();
    stc_free(images);
    return status;
}
