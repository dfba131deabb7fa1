#include "io/text/buffer.h"

#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"

#include <string.h>

// Moves `count` items to a block for at least `needed`. NULL leaves all as it was.
static void *grow(void *items, int64_t count, int64_t needed, int64_t *capacity, size_t item_size) {
    int64_t wider = stc_max(stc_max(needed, 64), 2 * *capacity);
    void *moved = stc_allocate(wider, item_size);
    if (!moved)
        return NULL;
    if (count)
        memcpy(moved, items, (size_t)count * item_size);
    stc_free(items);
    *capacity = wider;
    return moved;
}

stc_status stc_buffer_reserve(stc_buffer *buffer, int64_t more) {
    if (more < buffer->capacity - buffer->size)
        return STC_OK;
    char *bytes = grow(buffer->bytes, buffer->size, buffer->size + more + 1, &buffer->capacity, 1);
    if (!bytes)
        return stc_out_of_memory();
    buffer->bytes = bytes;
    return STC_OK;
}

stc_status stc_buffer_append(stc_buffer *buffer, const char *bytes, int64_t size) {
    STC_TRY(stc_buffer_reserve(buffer, size));
    if (size)
        memcpy(buffer->bytes + buffer->size, bytes, (size_t)size);
    buffer->size += size;
    return STC_OK;
}

void stc_buffer_drop_front(stc_buffer *buffer, int64_t size) {
    buffer->size -= size;
    if (size && buffer->size)
        memmove(buffer->bytes, buffer->bytes + size, (size_t)buffer->size);
}

void stc_buffer_clear(stc_buffer *buffer) {
    stc_free(buffer->bytes);
    *buffer = (stc_buffer){0};
}

stc_status stc_tokens_reserve(stc_tokens *tokens, int64_t more) {
    if (more <= tokens->capacity - tokens->count)
        return STC_OK;
    int32_t *ids = grow(tokens->ids, tokens->count, tokens->count + more, &tokens->capacity,
                        sizeof *tokens->ids);
    if (!ids)
        return stc_out_of_memory();
    tokens->ids = ids;
    return STC_OK;
}

stc_status stc_tokens_append(stc_tokens *tokens, const int32_t *ids, int64_t count) {
    STC_TRY(stc_tokens_reserve(tokens, count));
    for (int64_t index = 0; index < count; index++)
        tokens->ids[tokens->count++] = ids[index];
    return STC_OK;
}

void stc_tokens_clear(stc_tokens *tokens) {
    stc_free(tokens->ids);
    *tokens = (stc_tokens){0};
}
