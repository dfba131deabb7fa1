#include "program/program.h"

#include "base/integer.h"

const stc_instruction stc_outside_actions = {
    .stage = -1, .micro_batch = -1, .subject = -1, .span = -1};

static void cover(int *count, int other) {
    *count = other > *count ? other : *count;
}

void stc_needs_cover(stc_needs *needs, const stc_needs *other) {
    cover(&needs->transfers, other->transfers);
    cover(&needs->async_copies, other->async_copies);
    cover(&needs->spans, other->spans);
    cover(&needs->arguments, other->arguments);
    for (int space = 0; space < STC_SPACE_COUNT; space++)
        needs->bytes[space] = stc_max(needs->bytes[space], other->bytes[space]);
}

int64_t stc_needs_bytes(const stc_needs *needs, bool host) {
    int64_t total = 0;
    for (stc_space space = 0; space < STC_SPACE_COUNT; space++)
        if (stc_space_is_host(space) == host)
            total = stc_size_add(total, needs->bytes[space]);
    return total;
}

void stc_program_keep_rank(stc_program *program, int rank) {
    for (int other = 0; other < program->rank_count; other++) {
        if (other != rank) {
            stc_heap_clear(&program->ranks[other].heap);
            program->ranks[other].listing = (stc_listing){0};
        }
    }
}

void stc_program_clear(stc_program *program) {
    stc_program_keep_rank(program, -1);
    stc_heap_clear(&program->heap);
    *program = (stc_program){0};
}

stc_buffer_slice stc_slice_elements(stc_buffer_slice slice, stc_dtype dtype, int64_t first,
                                    int64_t count) {
    slice.offset += first * stc_dtype_bytes(dtype);
    slice.bytes = count * stc_dtype_bytes(dtype);
    return slice;
}

stc_span stc_span_of(const stc_instruction *instruction) {
    const stc_span_label *label = &instruction->label;
    return (stc_span){
        .kind = label->kind,
        .stage = instruction->stage,
        .micro_batch = instruction->micro_batch,
        .peer = stc_span_is_transfer(label->kind) ? instruction->peer : -1,
        .during = label->during,
        .unit = label->unit,
        .layer = label->layer,
        .last_layer = label->last_layer,
    };
}
