#include "io/stored_dtype.h"

#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the files are read as they lie");

static const stc_stored_dtype dtypes[] = {
    {"F32", STC_F32, STC_CPU_F32, INFINITY},
    {"F16", STC_F16, STC_CPU_F16, 65520},
    {"BF16", STC_BF16, STC_CPU_BF16, 0x1.ffp127F},
};

const stc_stored_dtype *stc_stored_dtype_named(const char *name) {
    for (int index = 0; index < STC_COUNT(dtypes); index++)
        if (strcmp(dtypes[index].name, name) == 0)
            return &dtypes[index];
    return NULL;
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
