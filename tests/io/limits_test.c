// Input just past each limit of docs/reference/limits.md is refused by name, for little memory.
// The limits within a tokenizer's and a trace's parts are tested beside those parts.
#include "io/scratch.h"

#include "io/saved/checksum.h"
#include "io/saved/manifest.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum { MIB = 1 << 20, MOST_VALUES = 1 << 23, MOST_DEPTH = 64 };

// A few windows on a text, and no room for any of the inputs here.
enum { LITTLE_BYTES = 6 * MIB };

// Of all allocations, freed or not, and of all reads.
static _Atomic size_t allocated_bytes, read_bytes;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
void *__real_calloc(size_t count, size_t size);
ssize_t __real_pread(int file, void *data, size_t size, off_t offset);

void *__wrap_calloc(size_t count, size_t size) {
    allocated_bytes += count * size;
    return __real_calloc(count, size);
}

ssize_t __wrap_pread(int file, void *data, size_t size, off_t offset) {
    read_bytes += size;
    return __real_pread(file, data, size, offset);
}
// NOLINTEND(bugprone-reserved-identifier)

static void *allocate_for_jansson(size_t size) {
    return __wrap_calloc(1, size);
}

static void enter(void) {
    scratch_enter();
    json_set_alloc_funcs(allocate_for_jansson, free);
}

TestSuite(limits, .init = enter, .fini = scratch_leave);

// ---- Inputs ----

static char *repeated(const char *piece, size_t count) {
    size_t size = strlen(piece) * count, done = strlen(piece);
    char *text = scratch_keep(malloc(size + done + 1));
    for (stpcpy(text, piece); done < size; done *= 2)
        memcpy(text + done, text, done < size - done ? done : size - done);
    text[size] = '\0';
    return text;
}

// A string that runs on through a hole in the file, which takes no disk.
static void put_long(const char *path, off_t size) {
    put_text(path, "{\"text\": \"%5000s", "");
    cr_assert_eq(truncate(path, size), 0);
}

static void put_deep(const char *path, int depth) {
    put_text(path, "{\"text\": \"ab\", \"deep\": %s%s}", repeated("[", depth - 1),
             repeated("]", depth - 1));
}

static void put_full(const char *path) {
    put_text(path, "{\"a\": [%s0]}", repeated("0,", MOST_VALUES - 1));
}

// Makes a file's contents the header of "weights".
static void put_as_header(const char *path) {
    size_t size = 0;
    const char *header = contents_of(path, &size);
    FILE *file = fopen("weights", "wb");
    cr_assert(file && fwrite(&size, sizeof size, 1, file) && fwrite(header, size, 1, file));
    fclose(file);
}

// Gives "step" a manifest with these members.
static void put_manifest(const char *members) {
    put_text("step/manifest.json", STC_CHECKSUM_LINE_FORMAT "%s",
             stc_checksum(members, (int64_t)strlen(members)), members);
}

// ---- Readers ----

typedef stc_status reader(const char *path);

static stc_status read_config(const char *path) {
    stc_config *config = NULL;
    STC_TRY(stc_config_read(path, &config));
    stc_config_destroy(config);
    return STC_OK;
}

static stc_status read_model(const char *path) {
    stc_language_model model;
    STC_TRY(stc_language_model_open(path, NULL, &model));
    stc_language_model_close(&model);
    return STC_OK;
}

static stc_status read_weights(const char *path) {
    stc_safetensors *file = NULL;
    STC_TRY(stc_safetensors_open(path, &file));
    stc_safetensors_close(file);
    return STC_OK;
}

static stc_status read_tokenizer(const char *path) {
    stc_tokenizer *tokenizer = NULL;
    STC_TRY(stc_tokenizer_open(path, &tokenizer));
    stc_tokenizer_destroy(tokenizer);
    return STC_OK;
}

static stc_status read_data(const char *path) {
    stc_tokenizer *bytes = NULL;
    stc_dataset *dataset = NULL;
    STC_TRY(stc_tokenizer_open("bytes", &bytes));
    stc_status status =
        stc_dataset_open(&path, 1, &(stc_dataset_options){.tokenizer = bytes}, &dataset);
    stc_dataset_close(dataset);
    stc_tokenizer_destroy(bytes);
    return status;
}

static stc_status read_step(const char *path) {
    stc_saved *saved = NULL;
    stc_status status = stc_saved_open(path, NULL, &saved);
    stc_saved_close(saved);
    return status;
}

static stc_status read_schedule(const char *path) {
    stc_schedule *schedule = NULL;
    STC_TRY(stc_schedule_read(path, &schedule));
    stc_schedule_destroy(schedule);
    return STC_OK;
}

static stc_status read_trace(const char *path) {
    stc_trace *trace = NULL;
    STC_TRY(stc_trace_read(path, &trace));
    stc_trace_destroy(trace);
    return STC_OK;
}

static void expect_refused(reader *attempt, const char *path, const char *cause) {
    allocated_bytes = read_bytes = 0;
    stc_status status = attempt(path);
    stc_code code = stc_status_code(status);
    cr_expect((code == STC_INVALID || (code == STC_DAMAGED && attempt == read_step)) &&
                  strstr(stc_status_message(status), cause),
              "wanted a refusal with '%s', but got '%s'", cause, stc_status_message(status));
    stc_status_free(status);
    cr_expect_lt(allocated_bytes, LITTLE_BYTES, "%s: %zu bytes", cause, (size_t)allocated_bytes);
}

static void expect_refused_unread(reader *attempt, const char *path, const char *cause) {
    expect_refused(attempt, path, cause);
    cr_expect_lt(read_bytes, 2UL * MIB, "%s: %zu bytes were read", cause, (size_t)read_bytes);
}

// ---- Tests ----

Test(limits, a_file_that_is_too_large_is_refused_unread) {
    put_long("a.json", 128L * MIB + 1);
    expect_refused_unread(read_config, "a.json", "a.json is larger than the limit of 128 MiB");
    expect_refused_unread(read_weights, "a.json", "a.json is larger than the limit of 128 MiB");
    expect_refused_unread(read_tokenizer, "a.json", "a.json is larger than 128 MiB");
    put_long("step/manifest.json", 128L * MIB + 1);
    expect_refused_unread(read_step, "step", "134217729 bytes, which no manifest has");
    put_long("a.csv", 16L * MIB + 1);
    expect_refused_unread(read_schedule, "a.csv", "larger than the limit of 16 MiB");
    put_long("trace", 256L * MIB + 1);
    expect_refused_unread(read_trace, "trace", "larger than the limit of 256 MiB");

    int64_t header = 100000001;
    put_bytes("weights", &header, sizeof header);
    cr_assert_eq(truncate("weights", header + 8), 0);
    expect_refused_unread(read_weights, "weights", "past the limit of 100000000");
}

Test(limits, json_may_nest_64_deep) {
    put_deep("a.json", MOST_DEPTH);
    must_succeed(read_config("a.json"));
    must_succeed(read_data("a.json"));

    put_deep("a.json", MOST_DEPTH + 1);
    put_as_header("a.json");
    expect_refused(read_config, "a.json", "a.json nests deeper than the limit of 64");
    expect_refused(read_weights, "a.json", "a.json nests deeper than the limit of 64");
    expect_refused(read_tokenizer, "a.json", "a.json nests deeper than the limit of 64");
    expect_refused(read_weights, "weights", "its header nests deeper than the limit of 64");
    expect_refused(read_data, "a.json", "line 1: the record nests deeper than the limit of 64");
    put_text("b.json", "[\n%s]", contents_of("a.json", NULL));
    expect_refused(read_data, "b.json", "b.json, line 2, record 1: the record nests deeper");
    put_text("a.csv", "input_ids\n%s\n", repeated("[", MOST_DEPTH + 1));
    expect_refused(read_data, "a.csv", "line 2: \"input_ids\": the record nests deeper");
    put_manifest(contents_of("a.json", NULL) + 1);
    expect_refused(read_step, "step", "manifest.json nests deeper than the limit of 64");
}

Test(limits, what_is_within_a_string_does_not_count) {
    put_text("a.json", "{\"text\": \"%s\", \"b\": \"\\\\\", \"c\": \"%s\"}",
             repeated("[\\\"{", 200), repeated("[", 200));
    must_succeed(read_config("a.json"));
    must_succeed(read_data("a.json"));
}

Test(limits, json_with_too_many_values_is_refused_before_it_is_held) {
    put_full("a.json");
    put_as_header("a.json");
    expect_refused(read_config, "a.json", "a.json has more than the limit of 8388608 values");
    expect_refused(read_tokenizer, "a.json", "a.json has more than the limit of 8388608 values");
    expect_refused(read_weights, "weights", "its header has more than the limit of 8388608 values");
    expect_refused(read_data, "a.json", "line 1: the record has more than the limit of 8388608");
    put_manifest(contents_of("a.json", NULL) + 1);
    expect_refused(read_step, "step", "manifest.json has more than the limit of 8388608 values");
}

#define EMPTY_FILE "{\"name\":\"a\",\"bytes\":0,\"header_bytes\":0,\"xxh3\":\"2d06800538d394c2\"}"
#define MEMBERS_WITH(files)                                                                        \
    "\"version\":1,\"step\":1,\"optimizer\":\"sgd\",\"learning_rate\":1,\"loss_scale\":0,"         \
    "\"good_steps\":0,\"variant\":0,\"notes\":\"\",\"scalars\":{},\"parameters\":[],\"files\":"    \
    "[" files "]}"

Test(limits, a_manifest_cannot_have_a_file_read_twice) {
    put_bytes("step/a", "", 0);
    put_manifest(MEMBERS_WITH(EMPTY_FILE));
    must_succeed(read_step("step"));
    put_manifest(MEMBERS_WITH(EMPTY_FILE "," EMPTY_FILE));
    expect_refused(read_step, "step", "the files in step/manifest.json are not valid");
}

Test(limits, a_record_that_is_too_long_is_refused_before_it_is_held) {
    put_long("a.jsonl", 1L << 33);
    expect_refused(read_data, "a.jsonl", "line 1: the record is longer than the limit of 64 MiB");
    cr_expect_lt(read_bytes, 67UL * MIB);
}

Test(limits, an_index_may_name_4096_files) {
    json_t *index = json_pack("{s{}}", "weight_map");
    for (int count = 1; count <= 4097; count++) {
        char name[16];
        snprintf(name, sizeof name, "%d", count);
        json_object_set_new(json_object_get(index, "weight_map"), name, json_string(name));
        if (count < 4096)
            continue;
        cr_assert_eq(json_dump_file(index, "a.json", 0), 0);
        expect_refused(read_weights, "a.json",
                       count == 4096 ? "copy all 4096 files" : "names 4097 files, past the limit");
    }
    json_decref(index);
}

Test(limits, a_tensor_may_not_have_seven_axes_or_2_to_the_48_bytes) {
    static const char *const shapes[] = {"1, 1, 1, 1, 1, 1, 1", "70368744177664",
                                         "4294967296, 4294967296"};
    for (int index = 0; index < STC_COUNT(shapes); index++) {
        put_text("header",
                 "{\"w\": {\"dtype\": \"F32\", \"shape\": [%s], \"data_offsets\": [0, 0]}}",
                 shapes[index]);
        put_as_header("header");
        expect_refused(read_weights, "weights", "w has no valid dtype, shape and data_offsets");
    }
}

Test(limits, a_config_may_ask_for_the_largest_of_every_size_but_no_more) {
    static const char *const sizes[][2] = {
        {"\"n_layer\": 1025", "from 1 to 1024"},
        {"\"n_embd\": 1048577", "from 1 to 1048576"},
        {"\"vocab_size\": 16777217", "from 1 to 16777216"},
        {"\"n_positions\": 1e300", "from 1 to 16777216"},
    };
    for (int index = 0; index < STC_COUNT(sizes); index++) {
        put_text("a.json", "{\"model_type\": \"gpt2\", %s}", sizes[index][0]);
        expect_refused(read_model, "a.json", sizes[index][1]);
    }
    put_text("a.json", "{\"model_type\": \"gpt2\", \"n_layer\": 1024, \"n_embd\": 1048576, "
                       "\"n_head\": 1, \"vocab_size\": 16777216, \"n_positions\": 16777216}");
    must_succeed(read_model("a.json"));
}

Test(limits, a_cell_of_a_schedule_cannot_ask_for_much) {
    put_text("a.csv", "0F0,0F4096");
    expect_refused(read_schedule, "a.csv", "column 2: '0F4096' is past the limits");
    put_text("a.csv", "%sF0", repeated("9", 1000));
    expect_refused(read_schedule, "a.csv", "is past the limits");
}

Test(limits, a_traces_events_are_counted_before_any_is_parsed) {
    put_text("trace", "{\"traceEvents\": [%s0]}", repeated("0,", 1 << 22));
    expect_refused(read_trace, "trace", "more than the limit of 4194304 events");
    put_text("trace", "{\"otherData\": \"%s", repeated("x", 32UL * MIB));
    expect_refused(read_trace, "trace", "otherData is longer than the limit of 32 MiB");
}
