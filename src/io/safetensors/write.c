#include <stagecoach/safetensors.h>

#include "base/file.h"
#include "base/heap.h"
#include "base/integer.h"
#include "io/json/json.h"
#include "io/safetensors/header.h"
#include "io/safetensors/stored_dtype.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CHUNK_ELEMENTS = 1 << 18 };

typedef struct entry {
    const stc_parameter_info *parameter; // NULL for an extra tensor
    const float *values;                 // of an extra tensor
    const char *name;
    stc_type type; // as it is stored
    const stc_stored_dtype *dtype;
    int64_t bytes;
    int shard;
    int order; // of declaration
} entry;

typedef struct writing {
    const char *path;
    stc_weight_source source;
    stc_heap heap;
    STC_LIST(entry) entries; // as they will lie in the files
    int shards;
    int64_t filled; // bytes of the last shard
    float *chunk;
    uint16_t *halves;
} writing;

// ---- What goes where ----

// Within a file the wider dtype comes first, so that every tensor is aligned to its elements.
static int compare_places(const void *one, const void *other) {
    const entry *a = one;
    const entry *b = other;
    if (a->shard != b->shard)
        return a->shard - b->shard;
    int64_t wider = stc_dtype_bytes(b->dtype->dtype) - stc_dtype_bytes(a->dtype->dtype);
    return wider ? (int)wider : a->order - b->order;
}

// `e` comes with its data, name and type.
static stc_status place_tensor(writing *w, const stc_safetensors_options *options, entry e) {
    if (options->replace_dtype)
        e.type.dtype = options->dtype;
    e.dtype = stc_stored_dtype_of(e.type.dtype);
    STC_REQUIRE(e.dtype, "weights can be saved only as f32, f16 or bf16");
    e.bytes = stc_type_bytes(e.type);
    int64_t most = options->most_shard_bytes;
    if (w->filled && most > 0 && w->filled + e.bytes > most) {
        w->shards++;
        w->filled = 0;
    }
    w->filled += e.bytes;
    e.shard = w->shards - 1;
    e.order = w->entries.count;
    (void)STC_PUSH(&w->heap, &w->entries, e);
    return STC_OK;
}

static stc_status place_tensors(writing *w, const stc_model *model,
                                const stc_safetensors_options *options) {
    for (stc_parameter each = {1}; stc_model_parameter(model, each); each.id++) {
        const stc_parameter_info *info = stc_model_parameter(model, each);
        if (info->options.transient)
            continue;
        STC_REQUIRE(info->type.dtype == STC_F32, "%s is %s, but only f32 parameters can be saved",
                    info->name, stc_type_describe(info->type).text);
        stc_stored_form form =
            options->forms ? options->forms[each.id - 1] : (stc_stored_form){info->name, STC_F32};
        entry e = {.parameter = info, .name = form.name, .type = info->type};
        e.type.dtype = form.dtype;
        STC_TRY(place_tensor(w, options, e));
    }
    for (int64_t index = 0; index < options->extra_count; index++) {
        stc_extra_tensor extra = options->extras[index];
        STC_TRY(place_tensor(
            w, options, (entry){.values = extra.values, .name = extra.name, .type = extra.type}));
    }
    if (w->entries.count)
        qsort(w->entries.items, (size_t)w->entries.count, sizeof(entry), compare_places);
    return stc_heap_status(&w->heap);
}

static stc_status name_shard(const writing *w, int shard, stc_path *out_path) {
    if (w->shards == 1)
        return stc_path_join("", w->path, out_path);
    const char *name = stc_path_name(w->path);
    const char *extension = strrchr(name, '.') ? strrchr(name, '.') : strchr(name, '\0');
    return stc_path_format(out_path, "%.*s-%05d-of-%05d%s", (int)(extension - w->path), w->path,
                           shard + 1, w->shards, extension);
}

// ---- A file ----

static stc_status write_header(writing *w, int shard, stc_writer *writer) {
    stc_safetensors_entries entries = {0};
    for (const entry *e = w->entries.items; e < w->entries.items + w->entries.count; e++)
        if (e->shard == shard)
            (void)STC_PUSH(&w->heap, &entries, (stc_safetensors_entry){e->name, e->type});
    stc_safetensors_header header;
    STC_TRY(stc_make_safetensors_header(entries, &w->heap, &header));
    stc_writer_write(writer, header.data, (size_t)header.bytes);
    return STC_OK;
}

static stc_status check_range(const entry *e, const float *values, int64_t count) {
    for (int64_t at = 0; e->dtype->dtype != STC_F32 && at < count; at++)
        if (fabsf(values[at]) >= e->dtype->overflow && isfinite(values[at]))
            return stc_fail(STC_NOT_FINITE, "%s holds %g, which is too large for %s; save it as %s",
                            e->name, values[at], stc_safetensors_dtype_name(e->dtype->dtype),
                            e->dtype->dtype == STC_F16 ? "bf16 or fp32" : "fp32");
    return STC_OK;
}

// With no writer it only reads and checks. What it returns is the same on every rank.
static stc_status copy_tensor(const writing *w, const entry *e, stc_writer *writer) {
    int64_t elements = stc_type_elements(e->type);
    for (int64_t first = 0; first < elements; first += CHUNK_ELEMENTS) {
        int64_t count = stc_min(CHUNK_ELEMENTS, elements - first);
        if (e->parameter)
            STC_TRY(w->source.read(w->source.context, e->parameter, first, count, w->chunk));
        else
            memcpy(w->chunk, e->values + first, (size_t)count * sizeof *w->chunk);
        STC_TRY(check_range(e, w->chunk, count));
        if (!writer)
            continue;
        bool narrow = e->dtype->dtype != STC_F32;
        if (narrow)
            stc_writer_check(writer,
                             stc_stored_convert(count, (stc_cpu_array){STC_CPU_F32, w->chunk},
                                                (stc_cpu_array){e->dtype->format, w->halves}));
        stc_writer_write(writer, narrow ? (void *)w->halves : w->chunk,
                         (size_t)(count * stc_dtype_bytes(e->dtype->dtype)));
    }
    return STC_OK;
}

static stc_status start_shard(writing *w, int shard, stc_writer **out_writer) {
    stc_path path;
    STC_TRY(name_shard(w, shard, &path));
    STC_TRY(stc_writer_create(path.text, out_writer));
    stc_writer_check(*out_writer, write_header(w, shard, *out_writer));
    return STC_OK;
}

// ---- All the files ----

static stc_status write_shards(writing *w, int *out_finished) {
    stc_status written = STC_OK;
    stc_status read = STC_OK;
    for (int shard = 0, next = 0; shard < w->shards && !read; shard++) {
        stc_writer *writer = NULL;
        if (w->path && !written)
            written = start_shard(w, shard, &writer);
        for (; !read && next < w->entries.count && w->entries.items[next].shard == shard; next++)
            read = copy_tensor(w, &w->entries.items[next], writer);
        if (!writer)
            continue;
        stc_writer_check(writer, stc_status_copy(read));
        written = stc_writer_finish(writer);
        *out_finished += !written;
    }
    stc_keep_first(&written, read);
    return written;
}

static stc_status map_tensors(const writing *w, json_t *map) {
    for (int index = 0; index < w->entries.count; index++) {
        const entry *e = &w->entries.items[index];
        stc_path path;
        STC_TRY(name_shard(w, e->shard, &path));
        if (json_object_set_new(map, e->name, json_string(stc_path_name(path.text))))
            return stc_out_of_memory();
    }
    return STC_OK;
}

static stc_status write_index(const writing *w) {
    json_int_t elements = 0;
    json_int_t bytes = 0;
    for (int index = 0; index < w->entries.count; index++) {
        elements += stc_type_elements(w->entries.items[index].type);
        bytes += w->entries.items[index].bytes;
    }
    stc_path path;
    STC_TRY(stc_path_format(&path, "%s.index.json", w->path));
    json_t *index = json_pack("{s{sI sI} s{}}", "metadata", "total_parameters", elements,
                              "total_size", bytes, "weight_map");
    stc_status status =
        index ? map_tensors(w, json_object_get(index, "weight_map")) : stc_out_of_memory();
    if (!status)
        status = stc_json_write(path.text, index);
    json_decref(index);
    return status;
}

static stc_status write_files(writing *w) {
    int finished = 0;
    stc_status status = write_shards(w, &finished);
    if (!status && w->path && w->shards > 1)
        status = write_index(w);
    for (int shard = 0; status && shard < finished; shard++) {
        stc_path path;
        stc_status_free(name_shard(w, shard, &path)); // it has succeeded once
        unlink(path.text);
    }
    return status;
}

stc_status stc_safetensors_write(const char *path, const stc_model *model, stc_weight_source source,
                                 const stc_safetensors_options *options) {
    writing w = {.path = path, .source = source, .shards = 1};
    w.chunk = STC_NEW(&w.heap, float, CHUNK_ELEMENTS);
    w.halves = STC_NEW(&w.heap, uint16_t, CHUNK_ELEMENTS);
    stc_status status = place_tensors(&w, model, options ? options : &(stc_safetensors_options){0});
    status = stc_weight_source_settle(&source, status);
    if (!status)
        status = stc_weight_source_settle(&source, write_files(&w));
    stc_heap_clear(&w.heap);
    return status;
}
