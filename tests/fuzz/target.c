#include "fuzz/target.h"

#include "base/file.h"
#include "base/heap.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static stc_heap lasting;
static STC_LIST(bytes) seeds;

// ---- Running ----

const target *target_named(const char *name) {
    static const target *const targets[] = {
        &adapter_target,   &cache_target,   &charsmap_target,    &config_target,   &data_target,
        &manifest_target,  &records_target, &safetensors_target, &schedule_target, &template_target,
        &tokenizer_target, &trace_target,   &yaml_target};
    for (int index = 0; index < STC_COUNT(targets); index++)
        if (strcmp(targets[index]->name, name) == 0)
            return targets[index];
    return NULL;
}

const bytes *prepare_target(const target *t, int *out_count) {
    t->prepare();
    *out_count = seeds.count;
    return seeds.items;
}

bool run_target(const target *t, bytes whole) {
    input in = {.count = 1};
    for (int index = 0; index < MOST_PARTS; index++)
        in.parts[index] = text_of("");
    for (const char *end; in.count < MOST_PARTS &&
                          (end = memmem(whole.data, whole.size, NEXT_PART, strlen(NEXT_PART)));) {
        size_t size = (size_t)(end - whole.data);
        in.parts[in.count++ - 1] = (bytes){whole.data, size};
        whole = (bytes){end + strlen(NEXT_PART), whole.size - size - strlen(NEXT_PART)};
    }
    in.parts[in.count - 1] = whole;
    return t->run(&in);
}

// ---- Invariants ----

void give_up(const char *file, int line, const char *why) {
    fprintf(stderr, "%s:%d: %s\n", file, line, why);
    abort();
}

void require_ok(stc_status status, const char *file, int line) {
    if (status)
        give_up(file, line, stc_status_message(status));
}

bool accepted(stc_status status) {
    if (stc_status_code(status) != STC_INVALID && stc_status_code(status) != STC_DAMAGED)
        REQUIRE_OK(status);
    bool succeeded = !status;
    stc_status_free(status);
    return succeeded;
}

// ---- Seeds ----

static char *lasting_bytes(size_t size) {
    char *data = STC_NEW(&lasting, char, (int64_t)size + 1);
    REQUIRE(data);
    return data;
}

void add_seed(const bytes *parts, int count) {
    size_t size = (size_t)(count - 1) * strlen(NEXT_PART);
    for (int index = 0; index < count; index++)
        size += parts[index].size;
    REQUIRE(count <= MOST_PARTS && size <= MOST_INPUT_BYTES);
    char *data = lasting_bytes(size), *end = data;
    for (int index = 0; index < count; index++)
        end = mempcpy(stpcpy(end, index ? NEXT_PART : ""), parts[index].data, parts[index].size);
    REQUIRE(STC_PUSH(&lasting, &seeds, (bytes){data, size}));
}

bytes contents(const char *path) {
    stc_reader file;
    REQUIRE_OK(stc_reader_open(path, &file));
    size_t size = (size_t)file.size;
    char *data = lasting_bytes(size);
    REQUIRE_OK(stc_reader_read(&file, 0, file.size, data));
    stc_reader_close(&file);
    return (bytes){data, size};
}

bytes formatted_json(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = stc_heap_format(&lasting, format, arguments);
    va_end(arguments);
    REQUIRE(text);
    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    return text_of(text);
}

// ---- Bytes and files ----

bytes text_of(const char *text) {
    return (bytes){text, strlen(text)};
}

bool same_bytes(bytes one, bytes other) {
    return one.size == other.size && (!one.size || memcmp(one.data, other.data, one.size) == 0);
}

// Unlike stc_file_write, it waits for no disk.
void put_file(const char *path, bytes data) {
    unlink(path);
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    REQUIRE(file >= 0 && write(file, data.data, data.size) == (ssize_t)data.size);
    close(file);
}

void put_optional_file(const char *path, bytes data) {
    if (data.size)
        put_file(path, data);
    else
        unlink(path);
}
