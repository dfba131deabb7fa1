#include "io/safetensors/stored_dtype.h"

#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the files are read as they lie");

static const char *const names[] = {
    [STC_F32] = "F32", [STC_F64] = "F64",   [STC_I32] = "I32", [STC_I64] = "I64",
    [STC_U8] = "U8",   [STC_BF16] = "BF16", [STC_F16] = "F16",
};

const char *stc_safetensors_dtype_name(stc_dtype dtype) {
    return names[dtype];
}

bool stc_find_stored_dtype(const char *name, stc_dtype *out_dtype) {
    for (int index = 0; index < STC_COUNT(names); index++) {
        *out_dtype = (stc_dtype)index;
        if (strcmp(names[index], name) == 0)
            return true;
    }
    return false;
}

json_t *stc_shape_as_json(stc_type type) {
    json_t *shape = json_array();
    for (int axis = 0; axis < type.axes; axis++) {
        if (json_array_append_new(shape, json_integer(type.shape[axis]))) {
            json_decref(shape);
            return NULL;
        }
    }
    return shape;
}

bool stc_parse_shape(const json_t *shape, stc_dtype dtype, stc_type *out_type) {
    if (!json_is_array(shape) || json_array_size(shape) > STC_MAX_AXES)
        return false;
    *out_type = (stc_type){.dtype = dtype, .axes = (int)json_array_size(shape)};
    for (int axis = 0; axis < out_type->axes; axis++) {
        const json_t *size = json_array_get(shape, (size_t)axis);
        out_type->shape[axis] = json_is_integer(size) ? json_integer_value(size) : -1;
    }
    return stc_type_is_valid(*out_type);
}

static const stc_stored_dtype dtypes[] = {
    {STC_F32, STC_CPU_F32, INFINITY},
    {STC_F16, STC_CPU_F16, 65520},
    {STC_BF16, STC_CPU_BF16, 0x1.ffp127F},
};

const stc_stored_dtype *stc_stored_dtype_named(const char *name) {
    stc_dtype dtype = STC_F32;
    return stc_find_stored_dtype(name, &dtype) ? stc_stored_dtype_of(dtype) : NULL;
}

const stc_stored_dtype *stc_stored_dtype_of(stc_dtype dtype) {
    for (int index = 0; index < STC_COUNT(dtypes); index++)
        if (dtypes[index].dtype == dtype)
            return &dtypes[index];
    return NULL;
}

stc_status stc_stored_convert(int64_t count, stc_cpu_array from, stc_cpu_array to) {
    stc_cpu cpu = {.isa = stc_isa_at(0)};
    STC_TRY(stc_pool_create(&(stc_pool_options){.threads = 1}, &cpu.pool));
    stc_cpu_convert(&cpu, count, from, to);
    stc_pool_destroy(cpu.pool);
    return STC_OK;
}
