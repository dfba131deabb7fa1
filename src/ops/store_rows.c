// Writing rows into a table, as a key/value cache is filled.
#include "ops/ops.h"

#include "graph/caller.h"
#include "graph/graph.h"

#include <inttypes.h>
#include <string.h>

enum { TABLE, INDICES, ROWS };

static stc_status infer(stc_call *call) {
    stc_type table = call->inputs[TABLE].type;
    stc_type indices = call->inputs[INDICES].type;
    stc_type rows = call->inputs[ROWS].type;
    STC_REQUIRE(indices.dtype == STC_I32, "the indices must be i32");
    STC_REQUIRE(rows.dtype == table.dtype, "the rows must have the dtype of the table");
    STC_REQUIRE(stc_type_columns(rows) == stc_type_columns(table) &&
                    stc_type_rows(rows) == stc_type_elements(indices),
                "there must be a row of %" PRId64 " for each index", stc_type_columns(table));
    return STC_OK;
}

// Only the rows that are named get touched.
static double cost(const stc_call *call) {
    return 8 * (double)stc_type_bytes(call->inputs[ROWS].type);
}

static stc_status store_rows(const stc_call *call) {
    const stc_tensor *table = &call->inputs[TABLE], *indices = &call->inputs[INDICES];
    int64_t bytes = stc_type_columns(table->type) * stc_dtype_bytes(table->type.dtype);
    for (int64_t i = 0, count = stc_type_elements(indices->type); bytes && i < count; i++) {
        if (((const int32_t *)indices->data)[i] == STC_IGNORE)
            continue;
        int64_t row = 0;
        STC_TRY(stc_read_index(indices, i, stc_type_rows(table->type), &row));
        memcpy((char *)table->data + row * bytes, (const char *)call->inputs[ROWS].data + i * bytes,
               (size_t)bytes);
    }
    return STC_OK;
}

const stc_op stc_op_store_rows = {
    .name = "store_rows",
    .infer = infer,
    .cost = cost,
    .kernel = store_rows,
    .updates = 1U << TABLE,
};

void stc_store_rows(stc_graph *graph, stc_value table, stc_value indices, stc_value rows) {
    STC_NAME_OP(graph, "store_rows", table, indices, rows);
    if (stc_graph_has(graph, table) && stc_info(graph, table)->master.id)
        rows = stc_cast(graph, rows, stc_value_type(graph, stc_info(graph, table)->master).dtype);
    STC_APPLY(graph, &stc_op_store_rows, NULL, table, indices, rows);
}
