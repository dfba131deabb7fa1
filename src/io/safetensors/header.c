#include "io/safetensors/header.h"

#include "base/integer.h"
#include "io/safetensors/stored_dtype.h"

#include <string.h>

stc_status stc_make_safetensors_header(stc_safetensors_entries entries, stc_heap *heap,
                                       stc_safetensors_header *out_header) {
    *out_header = (stc_safetensors_header){0};
    STC_TRY(stc_heap_status(heap));
    json_t *header = json_pack("{s{ss}}", "__metadata__", "format", "pt");
    bool made = header;
    json_int_t offset = 0;
    for (int index = 0; made && index < entries.count; index++) {
        stc_type type = entries.items[index].type;
        json_int_t end = offset + stc_type_bytes(type);
        json_t *entry = json_pack("{ss so s[II]}", "dtype", stc_safetensors_dtype_name(type.dtype),
                                  "shape", stc_shape_as_json(type), "data_offsets", offset, end);
        made = json_object_set_new(header, entries.items[index].name, entry) == 0;
        offset = end;
    }
    size_t size = made ? json_dumpb(header, NULL, 0, JSON_COMPACT) : 0;
    int64_t padded = stc_round_up((int64_t)size, sizeof padded);
    int64_t bytes = (int64_t)sizeof padded + padded;
    char *data = STC_NEW(heap, char, bytes);
    made = size && data && json_dumpb(header, data + sizeof padded, size, JSON_COMPACT) == size;
    json_decref(header);
    if (!made)
        return stc_out_of_memory();
    memcpy(data, &padded, sizeof padded);
    memset(data + sizeof padded + size, ' ', (size_t)padded - size);
    *out_header = (stc_safetensors_header){data, bytes};
    return STC_OK;
}
