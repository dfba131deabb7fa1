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
        status = stc_safetensors_bind(file, model, "transformer.", &source);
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
    must_succeed(stc_safetensors_write("ours", model, (stc_weight_source){count_up, &(int){0}}));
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
    must_succeed(
        stc_safetensors_write("w.safetensors", model, (stc_weight_source){count_up, &calls}));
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
    must_refuse(stc_safetensors_write("ours", model, (stc_weight_source){fail_to_read, NULL}),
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
