#include "io/scratch.h"

#include <math.h>
#include <unistd.h>

SCRATCH_SUITE(safetensors);

static stc_model *model_with(const char *name, stc_type type) {
    stc_model *model = NULL;
    must_succeed(stc_model_create(&model));
    stc_model_add_parameter(model, type, (stc_parameter_options){0}, "%s", name);
    return model;
}

static void put_file(const char *header, const void *data, size_t size) {
    uint64_t length = strlen(header);
    char *bytes = scratch_keep(malloc(8 + length + size + 1));
    memcpy(bytes, &length, 8);
    memcpy(stpcpy(bytes + 8, header), data, size);
    put_bytes("w.safetensors", bytes, 8 + length + size);
}

// Reads a slice of the model's last parameter from w.safetensors, and destroys the model.
static stc_status read_slice(stc_model *model, int64_t first, int64_t count, float *out) {
    stc_safetensors *file = NULL;
    stc_weight_source source;
    stc_parameter last = {stc_model_parameter_count(model)};
    stc_status status = stc_safetensors_open("w.safetensors", &file);
    if (!status)
        status =
            stc_safetensors_bind(file, model, (stc_tensor_naming){"transformer.", NULL}, &source);
    if (!status)
        status = source.read(source.context, stc_model_parameter(model, last), first, count, out);
    stc_safetensors_close(file);
    stc_model_destroy(model);
    return status;
}

static stc_status count_up(void *calls, const stc_parameter_info *parameter, int64_t first,
                           int64_t count, void *out_data) {
    (void)parameter;
    ++*(int *)calls;
    for (int64_t index = 0; index < count; index++)
        ((float *)out_data)[index] = (float)(first + index);
    return STC_OK;
}

Test(safetensors, a_written_file_has_the_bytes_that_the_format_asks_for) {
    stc_model *model = model_with("w", STC_TYPE(STC_F32, 1, 3));
    must_succeed(stc_safetensors_write("ours", model,
                                       (stc_weight_source){count_up, .context = &(int){0}}, NULL));
    stc_model_destroy(model);
    put_file("{\"__metadata__\":{\"format\":\"pt\"},"
             "\"w\":{\"dtype\":\"F32\",\"shape\":[1,3],\"data_offsets\":[0,12]}}",
             (float[]){0, 1, 2}, 12);
    cr_expect(same_contents("ours", "w.safetensors"));
}

Test(safetensors, a_large_tensor_is_written_in_chunks_and_read_back_by_slices) {
    stc_model *model = model_with("odd", STC_TYPE(STC_F32, 3));
    stc_model_add_parameter(model, STC_TYPE(STC_F32, 700, 1001), (stc_parameter_options){0}, "big");
    int calls = 0;
    must_succeed(stc_safetensors_write("w.safetensors", model,
                                       (stc_weight_source){count_up, .context = &calls}, NULL));
    cr_expect_gt(calls, 2);
    cr_expect_eq(contents_of("w.safetensors", NULL)[0] % 8, 0, "the header is not padded");

    float slice[3];
    must_succeed(read_slice(model, 700697, 3, slice));
    cr_expect_arr_eq(slice, ((float[]){700697, 700698, 700699}), sizeof slice);
}

static stc_status fail_to_read(void *context, const stc_parameter_info *parameter, int64_t first,
                               int64_t count, void *out_data) {
    (void)context, (void)first, (void)count, (void)out_data;
    return stc_fail(STC_INVALID, "%s is lost", parameter->name);
}

Test(safetensors, a_source_that_fails_leaves_no_file) {
    stc_model *model = model_with("w", STC_TYPE(STC_F32, 2));
    must_refuse(
        stc_safetensors_write("ours", model, (stc_weight_source){.read = fail_to_read}, NULL),
        "w is lost");
    cr_expect_not(exists("ours"));
    stc_model_destroy(model);
}

Test(safetensors, halves_widen_exactly_and_a_name_may_lack_its_prefix) {
    const uint16_t halves[] = {0x1234, 0x3c00, 0xc100, 0x0001, 0x7bff, 0x8000, 0xfc00};
    float slice[6];
    put_file("{\"w\": {\"dtype\": \"F16\", \"shape\": [7], \"data_offsets\": [0, 14]}}", halves,
             14);
    must_succeed(read_slice(model_with("transformer.w", STC_TYPE(STC_F32, 7)), 1, 6, slice));
    cr_expect_arr_eq(slice, ((float[]){1, -2.5F, 0x1p-24F, 65504, -0.0F, -INFINITY}), sizeof slice);

    put_file("{\"w\": {\"dtype\": \"BF16\", \"shape\": [2], \"data_offsets\": [2, 6]}}", halves,
             14);
    must_succeed(read_slice(model_with("w", STC_TYPE(STC_F32, 2)), 0, 2, slice));
    cr_expect_arr_eq(slice, ((float[]){0x1p-7F, -8}), 2 * sizeof(float));
}

static stc_status read_pair(void) {
    float pair[2];
    return read_slice(model_with("w", STC_TYPE(STC_F32, 2)), 0, 2, pair);
}

Test(safetensors, a_bad_tensor_is_refused_by_name) {
    static const char *const headers[][2] = {
        {"{\"v\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[0,8]}}", "no tensor w"},
        {"{\"w\":{\"dtype\":\"F32\",\"shape\":[1,2],\"data_offsets\":[0,8]}}", "w as f32[1, 2]"},
        {"{\"w\":{\"dtype\":\"I32\",\"shape\":[2],\"data_offsets\":[0,8]}}", "w as I32"},
        {"{\"w\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[0,4]}}",
         "do not fit its shape"},
        {"{\"w\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[4,12]}}",
         "before the end of w"},
        {"{\"w\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[-8,0]}}", "w has no valid"},
        {"{\"w\":{\"dtype\":\"F32\",\"shape\":[-2],\"data_offsets\":[0,8]}}", "w has no valid"},
        {"{\"w\":{\"dtype\":\"F32\",\"shape\":[2]}}", "w has no valid"},
        {"{\"w\":", "is damaged"},
    };
    for (int index = 0; index < STC_COUNT(headers); index++) {
        put_file(headers[index][0], (float[]){1, 2}, 8);
        must_refuse(read_pair(), headers[index][1]);
    }
}

Test(safetensors, a_file_cut_anywhere_is_refused) {
    const char *header = "{\"w\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[0,8]}}";
    put_file(header, (float[]){1, 2}, 8);
    must_succeed(read_pair());
    for (int size = (int)strlen(header) + 15; size >= 0; size--) {
        cr_assert_eq(truncate("w.safetensors", size), 0);
        must_refuse(read_pair(), size >= 8 ? "cut short" : size ? "not a safetensors" : "empty");
    }
    put_text("w.safetensors", "version https://git-lfs.github.com/spec/v1\n");
    must_refuse(read_pair(), "Git LFS pointer");
}

// ---- Dtypes ----

static stc_status give_values(void *values, const stc_parameter_info *parameter, int64_t first,
                              int64_t count, void *out_data) {
    (void)parameter;
    memcpy(out_data, (float *)values + first, (size_t)count * sizeof(float));
    return STC_OK;
}

static stc_status write_as(stc_dtype dtype, float *values, int64_t count) {
    stc_model *model = model_with("w", STC_TYPE(STC_F32, count));
    stc_status status =
        stc_safetensors_write("ours", model, (stc_weight_source){give_values, .context = values},
                              &(stc_safetensors_options){.replace_dtype = true, .dtype = dtype});
    stc_model_destroy(model);
    return status;
}

static const void *last_bytes_of(const char *path, size_t count) {
    size_t size = 0;
    const char *bytes = contents_of(path, &size);
    return bytes + size - count;
}

Test(safetensors, halves_are_rounded_to_the_nearest_with_ties_to_even) {
    must_succeed(
        write_as(STC_F16, (float[]){1 + 0x1p-11F, 1 + 0x3p-11F, -65519.996F, 0x3p-25F}, 4));
    cr_expect_arr_eq(last_bytes_of("ours", 8), ((uint16_t[]){0x3c00, 0x3c02, 0xfbff, 0x0002}), 8);
    must_succeed(
        write_as(STC_BF16, (float[]){1 + 0x1p-8F, 1 + 0x3p-8F, 65520, 0x1.fefffep127F}, 4));
    cr_expect_arr_eq(last_bytes_of("ours", 8), ((uint16_t[]){0x3f80, 0x3f82, 0x4780, 0x7f7f}), 8);
    must_refuse(write_as(STC_F64, (float[]){1}, 1), "only as f32, f16 or bf16");
}

Test(safetensors, a_value_too_large_for_its_dtype_is_not_stored_as_infinity) {
    stc_status status = write_as(STC_F16, (float[]){1, -65520}, 2);
    cr_expect_eq(stc_status_code(status), STC_NOT_FINITE);
    cr_expect(strstr(stc_status_message(status), "w holds -65520, which is too large for F16"));
    stc_status_free(status);
    status = write_as(STC_BF16, (float[]){0x1.ffp127F}, 1);
    cr_expect_eq(stc_status_code(status), STC_NOT_FINITE);
    stc_status_free(status);
    cr_expect_not(exists("ours"));
}

// ---- Names ----

#define PAIR(name, dtype, begin, end)                                                              \
    "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":[2],\"data_offsets\":[" #begin "," #end "]}"

// Binds w.safetensors to a model of pairs, and writes it as it was stored to "ours".
static stc_status rewrite(const char *const *names) {
    static const char *const aliases[] = {"norm.weight", "norm.gamma", "tokens", "head", NULL};
    stc_model *model = model_with(*names, STC_TYPE(STC_F32, 2));
    while (*++names)
        stc_model_add_parameter(model, STC_TYPE(STC_F32, 2), (stc_parameter_options){0}, "%s",
                                *names);
    stc_model_add_parameter(model, STC_TYPE(STC_F32, 9), (stc_parameter_options){.transient = true},
                            "cache");
    stc_safetensors *file = NULL;
    stc_weight_source source;
    must_succeed(stc_safetensors_open("w.safetensors", &file));
    stc_status status =
        stc_safetensors_bind(file, model, (stc_tensor_naming){"base.", aliases}, &source);
    if (!status) {
        cr_expect_null(stc_safetensors_unused(file, 0));
        stc_stored_form *forms =
            scratch_keep(calloc((size_t)stc_model_parameter_count(model), sizeof *forms));
        for (stc_parameter each = {1}; stc_model_parameter(model, each); each.id++)
            forms[each.id - 1] = stc_safetensors_form(file, stc_model_parameter(model, each));
        status = stc_safetensors_write("ours", model, source,
                                       &(stc_safetensors_options){.forms = forms});
    }
    stc_safetensors_close(file);
    stc_model_destroy(model);
    return status;
}

Test(safetensors, each_tensor_keeps_its_stored_name_and_dtype_with_the_widest_first) {
    put_file("{\"__metadata__\":{\"format\":\"pt\"}," PAIR("a.norm.gamma", "F32", 0, 8) "," PAIR(
                 "head", "F16", 8, 12) "}       ",
             (uint16_t[]){1, 2, 3, 4, 5, 6}, 12);
    must_succeed(rewrite((const char *[]){"base.tokens", "base.a.norm.weight", NULL}));
    cr_expect(same_contents("ours", "w.safetensors"), "%s", contents_of("ours", NULL) + 8);
}

Test(safetensors, a_second_copy_of_a_tied_tensor_must_equal_the_first) {
    const char *header = "{" PAIR("base.tokens", "F32", 0, 8) "," PAIR("head", "F32", 8, 16) "}";
    put_file(header, (float[]){1, 2, 1, 2}, 16);
    must_succeed(rewrite((const char *[]){"base.tokens", NULL}));
    cr_expect_null(strstr(contents_of("ours", NULL) + 8, "head"));

    put_file(header, (float[]){1, 2, 1, 3}, 16);
    must_refuse(rewrite((const char *[]){"base.tokens", NULL}),
                "head that differs from base.tokens");
    must_succeed(rewrite((const char *[]){"base.tokens", "head", NULL}));

    put_file("{" PAIR("head", "F32", 0, 8) "}", (float[]){1, 2}, 8);
    must_refuse(rewrite((const char *[]){"base.tokens", "head", NULL}), "no tensor base.tokens");
}

// ---- Split files ----

// Tensors of 3, 9, 2 and 3 elements, in files of at most 5.
static stc_status write_split(int *calls) {
    static const int64_t sizes[] = {9, 2, 3};
    stc_model *model = model_with("t0", STC_TYPE(STC_F32, 3));
    for (int index = 0; index < STC_COUNT(sizes); index++)
        stc_model_add_parameter(model, STC_TYPE(STC_F32, sizes[index]), (stc_parameter_options){0},
                                "t%d", index + 1);
    stc_status status = stc_safetensors_write("m.safetensors", model,
                                              (stc_weight_source){count_up, .context = calls},
                                              &(stc_safetensors_options){.most_shard_bytes = 20});
    stc_model_destroy(model);
    return status;
}

Test(safetensors, a_split_set_has_an_index_as_transformers_writes_it) {
    must_succeed(write_split(&(int){0}));
    cr_expect_str_eq(contents_of("m.safetensors.index.json", NULL),
                     "{\n  \"metadata\": {\n    \"total_parameters\": 17,\n    \"total_size\": 68\n"
                     "  },\n  \"weight_map\": {\n"
                     "    \"t0\": \"m-00001-of-00003.safetensors\",\n"
                     "    \"t1\": \"m-00002-of-00003.safetensors\",\n"
                     "    \"t2\": \"m-00003-of-00003.safetensors\",\n"
                     "    \"t3\": \"m-00003-of-00003.safetensors\"\n  }\n}\n");
    cr_expect_arr_eq(last_bytes_of("m-00003-of-00003.safetensors", 20), ((float[]){0, 1, 0, 1, 2}),
                     20);
    cr_expect_not(exists("m.safetensors"));
}

Test(safetensors, a_shard_that_cannot_be_written_leaves_none_and_the_source_is_read_to_its_end) {
    must_succeed(stc_folder_create("m-00002-of-00003.safetensors"));
    int calls = 0;
    must_refuse(write_split(&calls), "not a regular file");
    cr_expect_eq(calls, 4);
    cr_expect_not(exists("m-00001-of-00003.safetensors") || exists("m.safetensors.index.json"));
}

Test(safetensors, a_bad_index_is_refused_by_name) {
    static const char *const maps[][2] = {
        {"{}", "has no \"weight_map\""},
        {"[\"a\"]", "has no \"weight_map\""},
        {"{\"t0\": 1}", "file of t0 as a string"},
        {"{\"t0\": \"../m-00001-of-00003.safetensors\"}", "only files in its own folder"},
        {"{\"t0\": \"/m-00001-of-00003.safetensors\"}", "only files in its own folder"},
        {"{\"t0\": \"\"}", "only files in its own folder"},
        {"{\"t0\": \"gone\"}", "names gone, which is missing"},
        {"{\"t0\": \"pointer\"}", "Git LFS pointer"},
        {"{\"t1\": \"m-00001-of-00003.safetensors\"}", "puts t1 in m-00001-of-00003.safetensors"},
        {"{\"t0\": \"m-00001-of-00003.safetensors\", \"t1\": \"twin\"}", "both hold t0"},
    };
    must_succeed(write_split(&(int){0}));
    must_succeed(stc_file_copy("m-00001-of-00003.safetensors", "twin"));
    put_text("pointer", "version https://git-lfs.github.com/spec/v1\n");
    for (int index = 0; index < STC_COUNT(maps); index++) {
        stc_safetensors *file = NULL;
        put_text("index.json", "{\"weight_map\": %s}", maps[index][0]);
        must_refuse(stc_safetensors_open("index.json", &file), maps[index][1]);
    }
}
