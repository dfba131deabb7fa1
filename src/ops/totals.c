#include "ops/totals.h"

#include "base/memory.h"
#include "base/status.h"

static stc_status start_total(stc_tensor *total) {
    int64_t count = stc_type_elements(total->type);
    if (stc_dtype_widened(total->type.dtype) != total->type.dtype) {
        total->type.dtype = STC_F32;
        total->data = stc_allocate(count, sizeof(float));
        return total->data ? STC_OK : stc_out_of_memory();
    }
    for (int64_t i = 0; i < count; i++)
        stc_tensor_set(total, i, 0);
    return STC_OK;
}

stc_status stc_total_outputs(const stc_call *call, stc_status (*kernel)(const stc_call *call)) {
    stc_call wide = *call;
    stc_status status = STC_OK;
    for (int i = 0; !status && i < call->output_count; i++)
        status = start_total(&wide.outputs[i]);
    if (!status)
        status = kernel(&wide);
    for (int i = 0; i < call->output_count; i++) {
        const stc_tensor *total = &wide.outputs[i];
        if (total->type.dtype == call->outputs[i].type.dtype)
            continue;
        for (int64_t e = 0, count = stc_type_elements(total->type); !status && e < count; e++)
            stc_tensor_set(&call->outputs[i], e, stc_tensor_get(total, e));
        stc_free(total->data);
    }
    return status;
}
