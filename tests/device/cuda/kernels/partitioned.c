// Trials of the ops that only a partitioned model has, and of the bits that --exact promises.
#include "device/cuda/kernels/families.h"

#include "device/cuda/kernels/guarded.h"
#include "device/division.h"
#include "ops/local_part.h"
#include "ops/ops.h"
#include "ops/sliced_matmul.h"

#include <math.h>
#include <string.h>

// ---- A rank's part ----

static void move_part(suite *s, stc_dtype dtype, matrix m) {
    stc_rank_context rank = {.coordinates = {[STC_AXIS_CP] = 0, [STC_AXIS_TP] = 2}};
    stc_tensor part = random_bits(s, MATRIX(dtype, m));
    stc_tensor whole = random_bits(s, STC_TYPE(dtype, m.rows, 4 * m.columns));
    for (stc_mesh_axis axis = STC_AXIS_CP; axis <= STC_AXIS_TP; axis++) {
        stc_part_attributes taken = {m.rows, 4, axis, part.type};
        stc_part_attributes placed = {m.rows, 4, axis, whole.type};
        TRIAL(s, &stc_op_take_part, &taken, {whole}, .rank = &rank);
        TRIAL(s, &stc_op_place_part, &placed, {part}, .rank = &rank);
        TRIAL(s, &stc_op_keep_on_first, &axis, {part}, .rank = &rank);
        TRIAL(s, &stc_op_coordinate, &axis, .rank = &rank);
    }
}

enum { RANKS = 3, ROWS = 4, VOCABULARY = RANKS * ROWS - 1, WIDTH = 6 };

static void use_part_of_table(suite *s, stc_dtype dtype, stc_tensor indices, bool faults) {
    int64_t count = stc_type_elements(indices.type);
    stc_tensor table = numbers(s, STC_TYPE(dtype, ROWS, WIDTH));
    stc_tensor dy = numbers(s, STC_TYPE(dtype, count, WIDTH));
    stc_embedding_attributes attributes = {ROWS + 1, VOCABULARY, table.type};
    for (int tp = 0; tp < RANKS; tp++) {
        stc_rank_context rank = {.coordinates[STC_AXIS_TP] = tp};
        TRIAL(s, &stc_op_embedding, &attributes, {table, indices}, .rank = &rank, .faults = faults);
        TRIAL(s, &stc_op_embedding_gradient, &attributes, {dy, indices}, F32_NOISE,
              1 + sqrt((double)count), .rank = &rank, .faults = faults);
    }
}

static stc_status table_gradient(suite *s, stc_embedding_attributes attributes, int tp,
                                 const stc_tensor inputs[2], char **out_gradient) {
    stc_rank_context rank = {.coordinates[STC_AXIS_TP] = tp};
    stc_launch launch = {.op = &stc_op_embedding_gradient,
                         .call = {&attributes,
                                  2,
                                  1,
                                  {inputs[0], inputs[1]},
                                  {{.type = attributes.table}},
                                  .rank = &rank}};
    stc_choice choice;
    STC_REQUIRE(s->device->backend->choose(&launch, &choice), "there is no kernel");
    STC_TRY(run_guarded(s, &choice, (placement){0}, &launch));
    *out_gradient = launch.call.outputs[0].data;
    return STC_OK;
}

// Each row is named so often that its terms are summed in chunks.
static stc_status check_divided_table(suite *s, stc_dtype dtype) {
    const stc_tensor inputs[] = {numbers(s, STC_TYPE(dtype, 700, WIDTH)),
                                 CYCLE(s, STC_TYPE(STC_I32, 700), 1, 6, 9, 6, 1)};
    stc_embedding_attributes all = {-1, 0, STC_TYPE(dtype, (int64_t)RANKS * ROWS, WIDTH)};
    stc_embedding_attributes own = {-1, VOCABULARY, STC_TYPE(dtype, ROWS, WIDTH)};
    char *whole = NULL, *part = NULL;
    int64_t bytes = stc_type_bytes(own.table);
    STC_TRY(table_gradient(s, all, 0, inputs, &whole));
    for (int tp = 0; tp < RANKS; tp++) {
        STC_TRY(table_gradient(s, own, tp, inputs, &part));
        STC_REQUIRE(whole && part && memcmp(part, whole + tp * bytes, (size_t)bytes) == 0,
                    "rank %d's rows of a table's gradient are not those of the whole", tp);
    }
    return STC_OK;
}

void try_local_parts(suite *s, stc_dtype dtype) {
    EACH_SIZE(s, dtype, move_part, {0, 3}, {2, 0}, {1, 1}, {3, 7}, {2, 64});
    if (stc_dtype_widened(dtype) == STC_F32) {
        use_part_of_table(s, dtype, integers(s, STC_TYPE(STC_I32, 90), VOCABULARY), false);
        use_part_of_table(s, dtype, CYCLE(s, STC_TYPE(STC_I64, 2), 1, VOCABULARY), true);
    }
    try_other_dtypes(s, dtype, try_local_parts);
}

// ---- The sliced matmul ----

// `block` has the sizes of one slice.
static void multiply(suite *s, stc_dtype dtype, stc_sliced_matmul slices, stc_matmul_sizes block) {
    int64_t m = block.rows * slices.row_slices, n = block.columns * slices.column_slices;
    int64_t k = block.inner * slices.inner_parts * slices.inner_slices;
    double noise = (dtype == STC_F32 ? 2 : 16) * F32_NOISE; // as for any matmul
    for (int form = 0; form < 4; form++) {
        slices.transposes_a = form & 1;
        slices.transposes_b = form & 2;
        slices.widens = !slices.widens;
        stc_tensor a = numbers(s, form & 1 ? STC_TYPE(dtype, k, m) : STC_TYPE(dtype, m, k));
        stc_tensor b = numbers(s, form & 2 ? STC_TYPE(dtype, n, k) : STC_TYPE(dtype, k, n));
        TRIAL(s, &stc_op_sliced_matmul, &slices, {a, b}, noise, 1 + sqrt((double)k));
    }
}

// Blocks that are empty, padded, aligned, and dense where they lie.
void try_sliced_matmuls(suite *s, stc_dtype dtype) {
    const stc_sliced_matmul forms[] = {{1, 1, 1, 3, .widens = false},
                                       {2, 3, 1, 1, .widens = true},
                                       {1, 1, 8, 1, .widens = false},
                                       {2, 1, 2, 3, .widens = true},
                                       {1, 2, 4, 1, .widens = true}};
    const stc_matmul_sizes blocks[] = {{0, 3, 4}, {3, 2, 0}, {1, 5, 3}, {8, 16, 8}};
    for (int i = 0; i < STC_COUNT(forms); i++) {
        for (int j = 0; j < STC_COUNT(blocks); j++)
            multiply(s, dtype, forms[i], blocks[j]);
        if (s->large)
            multiply(s, dtype, forms[i], (stc_matmul_sizes){64, 131, 96});
    }
}

// ---- Parts against the whole ----

static void count_outcome(suite *s, stc_dtype dtype, stc_status status) {
    s->trials++;
    s->failures += status != STC_OK;
    if (status)
        fprintf(s->log, "trial %d, in %s: %s\n", s->trials,
                stc_type_describe(STC_SCALAR(dtype)).text, stc_status_message(status));
    stc_status_free(status);
}

void try_divisions(suite *s, stc_dtype dtype) {
    if (!s->device)
        return;
    stc_runner_options options = {.device = STC_CUDA, .gpu = s->device->gpu};
    count_outcome(s, dtype, check_divided_table(s, dtype));
    count_outcome(s, dtype, check_divided_matmuls(dtype, s->large, options));
    count_outcome(s, dtype, check_divided_layers(dtype, s->large, options));
}
