// The macros that stand for C's compound literals work in C++ too.
#include <stagecoach/ext/op.h>
#include <stagecoach/stagecoach.h>

#include <cstddef>

static stc_status record(stc_graph *graph, const stc_op *op, std::size_t rows) {
    stc_value x = stc_input(graph, STC_INPUT_VARIABLE, STC_TYPE(STC_F32, rows, 3));
    stc_value y = STC_APPLY(graph, op, nullptr, x, stc_fill(graph, STC_SCALAR(STC_F32), 2));
    STC_TRY(stc_graph_status(graph));
    bool right = stc_type_elements(stc_value_type(graph, y)) == 6 && STC_ABSENT.id == 0;
    return right ? STC_OK : stc_fail(STC_FAILED, "the type is wrong");
}

int main() {
    stc_op op{};
    op.name = "nothing";
    op.kernel = [](const stc_call *) -> stc_status { return STC_OK; };
    stc_graph *graph = nullptr;
    stc_status status = stc_graph_create(nullptr, &graph);
    if (!status)
        status = record(graph, &op, 2);
    stc_graph_destroy(graph);
    return status != STC_OK;
}
