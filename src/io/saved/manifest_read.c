#include "io/saved/manifest.h"

#include <stagecoach/saved.h>

#include "base/integer.h"
#include "base/names.h"
#include "io/json/json.h"
#include "io/safetensors/stored_dtype.h"
#include "io/saved/checksum.h"
#include "ops/storage/format.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Each parser gives false for a value that we would not have written, and if the heap has failed.

static bool parse_integer(const json_t *value, int64_t most, int64_t *out_number) {
    *out_number = json_integer_value(value);
    return json_is_integer(value) && *out_number >= 0 && *out_number <= most;
}

static bool parse_size(const json_t *object, const char *key, int64_t *out_size) {
    return parse_integer(json_object_get(object, key), STC_TOO_MANY - 1, out_size);
}

static bool parse_count(const json_t *object, const char *key, int *out_count) {
    int64_t count = 0;
    bool valid = parse_integer(json_object_get(object, key), INT_MAX, &count);
    *out_count = (int)count;
    return valid;
}

static bool parse_real(const json_t *object, const char *key, double *out_real) {
    *out_real = json_number_value(json_object_get(object, key));
    return json_is_number(json_object_get(object, key)) && *out_real >= 0;
}

static bool parse_text(stc_manifest *m, const json_t *object, const char *key,
                       const char **out_text) {
    const char *text = json_string_value(json_object_get(object, key));
    *out_text = text ? stc_heap_string(&m->heap, text) : NULL;
    return *out_text;
}

static bool parse_scalars(stc_manifest *m, json_t *scalars) {
    static const stc_saved_scalar words[] = {{"nan", NAN}, {"inf", INFINITY}, {"-inf", -INFINITY}};
    for (void *at = json_object_iter(scalars); at; at = json_object_iter_next(scalars, at)) {
        const json_t *value = json_object_iter_value(at);
        stc_saved_scalar scalar = {stc_heap_string(&m->heap, json_object_iter_key(at)),
                                   json_number_value(value)};
        bool known = json_is_number(value);
        for (int index = 0; !known && json_is_string(value) && index < STC_COUNT(words); index++) {
            known = strcmp(json_string_value(value), words[index].name) == 0;
            scalar.value = words[index].value;
        }
        if (!known || !scalar.name || !STC_PUSH(&m->heap, &m->scalars, scalar))
            return false;
    }
    return json_is_object(scalars);
}

static bool is_within_step(const char *name) {
    static const char attached[] = STC_ATTACHMENTS "/";
    size_t skipped = strncmp(name, attached, strlen(attached)) == 0 ? strlen(attached) : 0;
    return stc_path_is_plain_name(name + skipped) && strlen(name + skipped) <= NAME_MAX;
}

static bool parse_checksum(const json_t *object, const char *key, uint64_t *out_checksum) {
    const char *text = json_string_value(json_object_get(object, key));
    if (!text || strspn(text, "0123456789abcdef") != 16 || text[16])
        return false;
    *out_checksum = strtoull(text, NULL, 16);
    return true;
}

static bool parse_file(stc_manifest *m, const json_t *entry) {
    stc_saved_file file = {0};
    return parse_checksum(entry, "xxh3", &file.checksum) &&
           parse_text(m, entry, "name", &file.name) && is_within_step(file.name) &&
           parse_size(entry, "bytes", &file.bytes) &&
           parse_integer(json_object_get(entry, "header_bytes"), file.bytes, &file.header_bytes) &&
           STC_PUSH(&m->heap, &m->files, file);
}

static bool parse_slices(stc_manifest *m, const json_t *array, stc_saved_parameter *p,
                         stc_state state) {
    int64_t elements = stc_type_elements(p->type), covered = 0;
    int64_t block = state == STC_WEIGHTS ? stc_storage_traits_of(p->storage)->block_elements : 1;
    for (size_t index = 0; index < json_array_size(array); index++) {
        const json_t *entry = json_array_get(array, index);
        stc_saved_slice slice = {0};
        int64_t file = 0;
        if (!parse_integer(json_array_get(entry, 0), covered, &slice.first) ||
            !parse_integer(json_array_get(entry, 1), elements, &slice.count) ||
            !parse_integer(json_array_get(entry, 2), m->files.count - 1, &file))
            return false;
        const stc_saved_file *source = &m->files.items[file];
        int64_t last =
            source->bytes - source->header_bytes - stc_saved_slice_bytes(p, state, slice.count);
        slice.file = (int)file;
        if (slice.first != covered || slice.first % block || !slice.count ||
            slice.count > elements - covered ||
            !parse_integer(json_array_get(entry, 3), last, &slice.offset) ||
            !STC_PUSH(&m->heap, &p->slices[state], slice))
            return false;
        covered += slice.count;
    }
    return covered == elements;
}

static bool parse_storage(const json_t *value, stc_saved_parameter *p) {
    const char *name = json_string_value(value);
    for (p->storage = STC_STORAGE_BF16; name && stc_storage_format_name(p->storage); p->storage++)
        if (strcmp(stc_storage_format_name(p->storage), name) == 0)
            return p->type.dtype == STC_F32;
    p->storage = STC_STORAGE_DECLARED;
    return !value;
}

// Each part was written by another rank, and reading takes a step for each.
static bool parse_interleaving(const stc_manifest *m, const json_t *value, stc_saved_parameter *p) {
    if (!value)
        return true;
    int64_t elements = stc_type_elements(p->type), parts = 0, run = 0;
    if (json_array_size(value) != 2 ||
        !parse_integer(json_array_get(value, 0), m->files.count, &parts) || parts < 2 ||
        !parse_integer(json_array_get(value, 1), elements / parts, &run) || !run)
        return false;
    p->interleaving = (stc_interleaving){(int)parts, run};
    return elements % (parts * run) == 0 &&
           run % stc_storage_traits_of(p->storage)->block_elements == 0;
}

// Gives the object that has the parameter's states, or NULL.
static const json_t *parse_optimizer(stc_manifest *m, const json_t *entry, stc_saved_parameter *p) {
    if (!json_object_get(entry, "optimizer"))
        return entry;
    json_t *states = json_object_get(entry, "states");
    if (!parse_text(m, entry, "optimizer", &p->optimizer) || !json_is_object(states) ||
        json_object_size(states) > STC_MAX_OPTIMIZER_STATES)
        return NULL;
    const char **name = p->state_names;
    for (void *at = json_object_iter(states); at; at = json_object_iter_next(states, at))
        if (!(*name++ = stc_heap_string(&m->heap, json_object_iter_key(at))))
            return NULL;
    return states;
}

static bool parse_parameter(stc_manifest *m, const json_t *entry) {
    stc_saved_parameter p = {.frozen = json_is_true(json_object_get(entry, "frozen"))};
    const char *dtype = json_string_value(json_object_get(entry, "dtype"));
    if (!parse_text(m, entry, "name", &p.name) || !parse_count(entry, "replica", &p.replica) ||
        !parse_size(entry, "updates", &p.updates) || !dtype ||
        !stc_find_stored_dtype(dtype, &p.type.dtype) ||
        !stc_parse_shape(json_object_get(entry, "shape"), p.type.dtype, &p.type) ||
        !parse_storage(json_object_get(entry, "storage"), &p) ||
        !parse_interleaving(m, json_object_get(entry, "interleaved"), &p))
        return false;
    p.omitted = json_object_get(entry, "omitted");
    if (p.omitted)
        return parse_checksum(entry, "omitted", &p.checksum) &&
               STC_PUSH(&m->heap, &m->parameters, p);
    const json_t *states = parse_optimizer(m, entry, &p);
    if (!states || !parse_slices(m, json_object_get(entry, "weights"), &p, STC_WEIGHTS))
        return false;
    for (stc_state state = STC_FIRST_MOMENT; state <= STC_FOURTH_STATE; state++) {
        const char *key = stc_saved_state_name(&p, state);
        const json_t *slices = key ? json_object_get(states, key) : NULL;
        if (slices && !parse_slices(m, slices, &p, state))
            return false;
    }
    return STC_PUSH(&m->heap, &m->parameters, p);
}

static bool parse_each(stc_manifest *m, const json_t *array,
                       bool (*parse)(stc_manifest *, const json_t *)) {
    for (size_t index = 0; index < json_array_size(array); index++)
        if (!parse(m, json_array_get(array, index)))
            return false;
    return json_is_array(array);
}

// Each entry has its file read, so one that came again and again could ask for any amount of work.
static bool has_distinct_files(stc_manifest *m) {
    const char **names = STC_NEW(&m->heap, const char *, m->files.count);
    if (!names)
        return false;
    for (int index = 0; index < m->files.count; index++)
        names[index] = m->files.items[index].name;
    stc_sort_names(names, m->files.count);
    for (int index = 1; index < m->files.count; index++)
        if (strcmp(names[index - 1], names[index]) == 0)
            return false;
    return true;
}

static int compare_parameters(const void *one, const void *other) {
    const stc_saved_parameter *a = one;
    const stc_saved_parameter *b = other;
    int order = strcmp(a->name, b->name);
    return order ? order : a->replica - b->replica;
}

// A name's replicas must count from 0, have one type, and all be there.
static bool sort_parameters(stc_manifest *m) {
    stc_saved_parameter *all = m->parameters.items;
    if (m->parameters.count)
        qsort(all, (size_t)m->parameters.count, sizeof *all, compare_parameters);
    for (int index = 0; index < m->parameters.count; index++) {
        bool again = index && strcmp(all[index - 1].name, all[index].name) == 0;
        if (all[index].replica != (again ? all[index - 1].replica + 1 : 0) ||
            (again && (!stc_type_equal(all[index - 1].type, all[index].type) ||
                       all[index - 1].omitted || all[index].omitted)))
            return false;
    }
    return true;
}

// What is wrong, or NULL.
static const char *parse(stc_manifest *m, const json_t *all) {
    if (!parse_size(all, "step", &m->step) || !parse_text(m, all, "optimizer", &m->optimizer) ||
        !parse_real(all, "learning_rate", &m->learning_rate) ||
        !parse_real(all, "loss_scale", &m->loss_scale) ||
        !parse_count(all, "good_steps", &m->good_steps) ||
        !parse_count(all, "variant", &m->variant) || !parse_text(m, all, "notes", &m->notes))
        return "settings";
    if (!parse_scalars(m, json_object_get(all, "scalars")))
        return "scalars";
    if (!parse_each(m, json_object_get(all, "files"), parse_file) || !has_distinct_files(m))
        return "files";
    if (!parse_each(m, json_object_get(all, "parameters"), parse_parameter) || !sort_parameters(m))
        return "parameters";
    return NULL;
}

static stc_status interpret(stc_manifest *m, const json_t *all, const char *path) {
    int version = 0;
    if (!parse_count(all, "version", &version) || !version)
        return stc_fail(STC_DAMAGED, "%s has no version", path);
    STC_REQUIRE(
        version <= STC_SAVED_VERSION,
        "%s is in version %d of the format, and this release reads up to %d; use a newer one", path,
        version, STC_SAVED_VERSION);
    const char *wrong = parse(m, all);
    STC_TRY(stc_heap_status(&m->heap));
    if (!wrong && stc_manifest_version(m) > stc_max(version, 2))
        wrong = "parameters";
    return wrong ? stc_fail(STC_DAMAGED, "the %s in %s are not valid", wrong, path) : STC_OK;
}

static stc_status check_checksum_line(const stc_reader *file, uint64_t *out_checksum) {
    if (file->size <= STC_CHECKSUM_LINE_BYTES || file->size > STC_MOST_MANIFEST_BYTES)
        return stc_fail(STC_DAMAGED, "%s has %" PRId64 " bytes, which no manifest has", file->path,
                        file->size);
    char line[STC_CHECKSUM_LINE_BYTES], expected[STC_CHECKSUM_LINE_BYTES + 1];
    STC_TRY(stc_reader_read(file, 0, STC_CHECKSUM_LINE_BYTES, line));
    STC_TRY(stc_checksum_file(file, STC_CHECKSUM_LINE_BYTES, out_checksum));
    snprintf(expected, sizeof expected, STC_CHECKSUM_LINE_FORMAT, *out_checksum);
    return memcmp(line, expected, STC_CHECKSUM_LINE_BYTES) == 0
               ? STC_OK
               : stc_fail(STC_DAMAGED, "%s does not match its checksum", file->path);
}

// Once the checksum holds, a failure to parse is no damage: memory may only have run out.
stc_status stc_manifest_read(const stc_reader *file, stc_manifest *out_manifest) {
    json_t *all = NULL;
    *out_manifest = (stc_manifest){0};
    STC_TRY(check_checksum_line(file, &out_manifest->checksum));
    STC_TRY(stc_json_read_within(file, 0, file->size, file->path, &all));
    stc_status status = interpret(out_manifest, all, file->path);
    json_decref(all);
    return status;
}
