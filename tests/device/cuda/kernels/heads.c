// Trials of the head and its loss, in both forms, and of the one that is split by vocabulary.
#include "device/cuda/kernels/families.h"

#include "ops/head_parts.h"
#include "ops/ops.h"

#include <math.h>

typedef struct sizes {
    int64_t rows, width, classes, padding;
    int32_t chunk_rows;
} sizes;

// Multiples of 1/4 from -1 to 1. Their logits are exact in f32, so both sides round them alike.
static stc_tensor quarters(suite *s, stc_type type) {
    stc_tensor tensor = integers(s, type, 9);
    for (int64_t i = 0, count = stc_type_elements(type); i < count; i++)
        stc_tensor_set(&tensor, i, stc_tensor_get(&tensor, i) / 4 - 1);
    return tensor;
}

static stc_tensor some_targets(suite *s, sizes z) {
    stc_tensor targets = integers(s, STC_TYPE(z.rows % 2 ? STC_I32 : STC_I64, z.rows), z.classes);
    for (int64_t row = 0; row < z.rows; row += 2)
        stc_tensor_set(&targets, row, row % 4 ? STC_IGNORE : row % 8 ? 0 : (double)z.classes - 1);
    return targets;
}

// A 16-bit dlogit that lies near a tie may round either way, and then moves the sums that it is in.
static double gradient_noise(stc_dtype dtype) {
    return dtype == STC_BF16 ? 0x1p-8 : dtype == STC_F16 ? 0x1p-11 : 16 * F32_NOISE;
}

static void try_kept(suite *s, sizes z, trial forward, stc_tensor dlosses) {
    stc_tensor x = forward.inputs[STC_HEAD_X], targets = forward.inputs[STC_HEAD_TARGETS];
    forward.attributes = &(stc_head_attributes){z.classes, .flags = STC_HEAD_KEEPS};
    run_trial(s, &forward);
    stc_call kept = reference_call(s, &forward);

    // Most probabilities are tiny, so without dx each is held to its own size.
    trial input = {&stc_op_head_gradient,
                   &(stc_head_attributes){.classes = z.classes},
                   {[STC_HEAD_WEIGHT] = forward.inputs[STC_HEAD_WEIGHT],
                    [STC_HEAD_TARGETS] = targets,
                    [STC_HEAD_DLOSSES] = dlosses,
                    [STC_HEAD_LOGITS] = kept.outputs[1],
                    [STC_HEAD_LOG_SUM_EXP] = kept.outputs[2]},
                   gradient_noise(x.type.dtype) * 2,
                   .unit = z.classes > 100 ? 1e-4 : 1};
    run_trial(s, &input);
    stc_tensor dlogits = reference_call(s, &input).outputs[0];
    input.attributes = &(stc_head_attributes){z.classes, .flags = STC_HEAD_DX};
    input.unit = 2;
    run_trial(s, &input);
    for (uint32_t wanted = STC_HEAD_DWEIGHT; wanted <= STC_HEAD_DBIAS; wanted *= 2)
        TRIAL(s, &stc_op_head_weight_gradient, &(stc_head_attributes){z.classes, .flags = wanted},
              {[STC_HEAD_X] = x, [STC_HEAD_TARGETS] = targets, [STC_HEAD_LOGITS] = dlogits},
              F32_NOISE, .unit = 2 + sqrt((double)z.rows));
}

static void try_head(suite *s, stc_dtype dtype, sizes z, bool every_form) {
    int64_t columns = z.classes + z.padding;
    stc_tensor x = quarters(s, STC_TYPE(dtype, z.rows, z.width));
    stc_tensor weight = quarters(s, STC_TYPE(dtype, columns, z.width));
    stc_tensor bias = z.rows % 2 ? quarters(s, STC_TYPE(dtype, columns)) : (stc_tensor){0};
    stc_tensor targets = some_targets(s, z), dlosses = numbers(s, STC_TYPE(STC_F32, z.rows));
    stc_head_attributes attributes = {z.classes, z.chunk_rows, 0};
    trial forward = {&stc_op_head, &attributes, {x, weight, bias, targets}, F32_NOISE, .unit = 8};
    run_trial(s, &forward);

    uint32_t all = STC_HEAD_DX | STC_HEAD_DWEIGHT | (bias.data ? STC_HEAD_DBIAS : 0);
    const uint32_t forms[] = {all, STC_HEAD_DX, all & ~(uint32_t)STC_HEAD_DX,
                              all & ~(uint32_t)STC_HEAD_DWEIGHT};
    for (int i = 0; i < (every_form ? STC_COUNT(forms) : 1); i++) {
        attributes.flags = forms[i];
        TRIAL(s, &stc_op_head_gradient, &attributes, {x, weight, bias, targets, dlosses},
              gradient_noise(dtype), .unit = 1 + sqrt((double)z.rows) / 4);
    }
    if (every_form)
        try_kept(s, z, forward, dlosses);
    if (dtype == STC_F32)
        TRIAL(s, &stc_op_head_gradient,
              &(stc_head_attributes){z.classes, z.chunk_rows, STC_HEAD_DX | STC_HEAD_WIDENS},
              {x, quarters(s, STC_TYPE(STC_BF16, columns, z.width)), bias, targets, dlosses},
              gradient_noise(dtype), .unit = 2);
}

// The host has counted the targets, which are spread over the rows.
static void try_counted(suite *s, stc_dtype dtype, sizes z, int64_t scored) {
    int64_t columns = z.classes + z.padding;
    stc_tensor targets = CYCLE(s, STC_TYPE(z.rows % 2 ? STC_I32 : STC_I64, z.rows), STC_IGNORE);
    for (int64_t i = 0; i < scored; i++)
        stc_tensor_set(&targets, z.rows - 1 - i * z.rows / scored, (double)(i % z.classes));
    stc_head_attributes attributes = {z.classes, z.chunk_rows, 0};
    trial t = {&stc_op_head,
               &attributes,
               {quarters(s, STC_TYPE(dtype, z.rows, z.width)),
                quarters(s, STC_TYPE(dtype, columns, z.width)),
                quarters(s, STC_TYPE(dtype, columns)), targets},
               F32_NOISE,
               .unit = 8,
               .ignored_rows = z.rows - scored};
    run_trial(s, &t);

    t.op = &stc_op_head_gradient;
    t.inputs[STC_HEAD_DLOSSES] = numbers(s, STC_TYPE(STC_F32, z.rows));
    t.noise = gradient_noise(dtype);
    t.unit = 1 + sqrt((double)z.rows) / 4;
    attributes.flags = STC_HEAD_DX;
    run_trial(s, &t);
    attributes.flags |= STC_HEAD_DWEIGHT | STC_HEAD_DBIAS;
    run_trial(s, &t);

    stc_tensor_set(&targets, z.rows - 1, (double)z.classes);
    t.faults = true;
    if (scored)
        run_trial(s, &t);
}

// With x = 1 and one channel, the weight is the logits and dweight is their gradient. So each
// element of that is held to its own size, in the part of a row that is cached and beyond it.
static void try_softmax(suite *s, stc_dtype dtype, matrix m) {
    stc_tensor weight = spread(s, STC_TYPE(dtype, m.columns, 1), 0, 2);
    stc_type rows = STC_TYPE(STC_I32, 3);
    TRIAL(s, &stc_op_head_gradient, &(stc_head_attributes){m.rows, .flags = STC_HEAD_DWEIGHT},
          {CYCLE(s, STC_TYPE(dtype, 3, 1), 1),
           weight, [STC_HEAD_TARGETS] = CYCLE(s, rows, STC_IGNORE, (double)m.rows - 1, STC_IGNORE),
           CYCLE(s, STC_TYPE(STC_F32, 3), dtype == STC_F16 ? 1 : 0x1p-8)},
          2 * gradient_noise(dtype), .unit = dtype == STC_F16 ? 1e-4 : 1e-10);
}

void try_heads(suite *s, stc_dtype dtype) {
    const sizes all[] = {{0, 4, 5, 0, 0},   {3, 8, 1, 0, 0},      {9, 5, 3, 0, 8},
                         {33, 8, 13, 3, 8}, {16, 16, 257, 63, 8}, {41, 32, 35, 0, 32}};
    for (int i = 0; i < STC_COUNT(all); i++)
        try_head(s, dtype, all[i], true);
    const int64_t counts[] = {0, 1, 8, 16, 17, 33};
    for (int i = 0; i < STC_COUNT(counts); i++)
        try_counted(s, dtype, (sizes){41 + i % 2, 8, 13, 3, 16}, counts[i]);
    try_counted(s, dtype, (sizes){600, 5, 3, 0, 32}, 70);
    int64_t per_vector = 16 / stc_dtype_bytes(dtype);
    EACH_SIZE(s, dtype, try_softmax, {2049 * per_vector - 3, 2049 * per_vector},
              {6400 * per_vector + 1, 6400 * per_vector + 3},
              {10500 * per_vector, 10500 * per_vector + 1});
    if (s->large) {
        EACH_SIZE(s, dtype, try_softmax, {50257, 50304}, {128256, 128256}, {151936, 151936});
        try_head(s, dtype, (sizes){11, 8, 50257, 47, 8}, false);
        try_head(s, dtype, (sizes){8201, 8, 16, 0, 0}, false);
        try_head(s, dtype, (sizes){64, 32, 300, 20, 0}, true);
        try_counted(s, dtype, (sizes){600, 8, 1024, 0, 0}, 5);
    }

    stc_tensor x = quarters(s, STC_TYPE(dtype, 10, 8)), weight = quarters(s, STC_TYPE(dtype, 8, 8));
    for (int target = -2; target <= 6; target += 8) {
        stc_tensor targets = zeros(s, STC_TYPE(STC_I32, 10));
        stc_tensor_set(&targets, 9, target);
        TRIAL(s, &stc_op_head, &(stc_head_attributes){6, 8, 0},
              .inputs = {x, weight, [STC_HEAD_TARGETS] = targets}, .faults = true);
    }
}

// ---- Split by vocabulary ----

static void try_sliced(suite *s, stc_dtype dtype, sizes z, stc_sliced_head attributes) {
    int64_t columns = z.classes + z.padding;
    stc_dtype stored = attributes.flags & STC_HEAD_WIDENS ? STC_F16 : dtype;
    stc_tensor x = quarters(s, STC_TYPE(dtype, z.rows, z.width));
    stc_tensor weight = quarters(s, STC_TYPE(stored, columns, z.width));
    stc_tensor bias =
        attributes.flags & STC_HEAD_DBIAS ? quarters(s, STC_TYPE(dtype, columns)) : (stc_tensor){0};
    stc_tensor targets = some_targets(s, z), dlosses = numbers(s, STC_TYPE(STC_F32, z.rows));
    attributes.classes = z.classes;
    trial t = {
        &stc_op_head_statistics, &attributes, {x, weight, bias, targets}, F32_NOISE, .unit = 8};
    run_trial(s, &t);
    t = (trial){&stc_op_head_losses,
                NULL,
                {reference_call(s, &t).outputs[0], targets},
                F32_NOISE,
                .unit = 8};
    run_trial(s, &t);
    TRIAL(s, &stc_op_sliced_head_gradient, &attributes,
          {x, weight, bias, targets,
           dlosses, [STC_HEAD_LOG_SUM_EXP] = reference_call(s, &t).outputs[1]},
          gradient_noise(dtype), .unit = 1 + sqrt((double)z.rows) / 4);
}

// The ranks of each mesh must give the bits of one rank.
static stc_status compare_meshes(suite *s, const head_problem *p) {
    head_runner runner = {&s->heap, s->device, .threads = 1};
    head_results whole;
    STC_TRY(run_head_in_parts(&runner, p, 1, 1, &whole));
    int tp = p->whole.slices, cp = p->whole.token_slices;
    STC_TRY(require_same_in_parts(&runner, p, tp, cp, &whole));
    runner.fuses = true;
    STC_TRY(require_same_in_parts(&runner, p, tp, cp, &whole));
    return require_same_in_parts(&runner, p, (tp + 1) / 2, (cp + 1) / 2, &whole);
}

static void try_meshes(suite *s, stc_dtype dtype, sizes z, int slices, int token_slices) {
    if (!s->device)
        return;
    int64_t columns = z.classes + z.padding;
    head_problem p = {
        {z.classes, slices, token_slices, STC_HEAD_DX | STC_HEAD_DWEIGHT | STC_HEAD_DBIAS},
        numbers(s, STC_TYPE(dtype, 1, z.rows, z.width)),
        spread(s, STC_TYPE(dtype, columns, z.width), 0, 2 / sqrt((double)z.width)),
        numbers(s, STC_TYPE(dtype, columns)),
        some_targets(s, z),
        numbers(s, STC_TYPE(STC_F32, 1, z.rows)),
    };
    p.targets.type = STC_TYPE(p.targets.type.dtype, 1, z.rows);
    stc_status status = compare_meshes(s, &p);
    s->trials++;
    s->failures += status != STC_OK;
    if (status)
        fprintf(s->log, "trial %d, a head in %d x %d slices: %s\n", s->trials, slices, token_slices,
                stc_status_message(status));
    stc_status_free(status);
}

// Odd sizes put the slices off cuBLASLt's alignment.
void try_sliced_heads(suite *s, stc_dtype dtype) {
    enum { BOTH = STC_HEAD_DX | STC_HEAD_DWEIGHT, ALL = BOTH | STC_HEAD_DBIAS };
    try_sliced(s, dtype, (sizes){33, 8, 257, 63, 0}, (stc_sliced_head){0, 1, 1, ALL});
    try_sliced(s, dtype, (sizes){8, 8, 41, 23, 0}, (stc_sliced_head){0, 8, 2, BOTH});
    try_sliced(s, dtype, (sizes){24, 5, 5, 1, 0}, (stc_sliced_head){0, 2, 8, ALL});
    try_sliced(s, dtype, (sizes){7, 3, 8, 4, 0}, (stc_sliced_head){0, 4, 1, ALL});
    try_sliced(s, dtype, (sizes){64, 32, 70, 0, 0}, (stc_sliced_head){0, 2, 2, BOTH});
    try_sliced(s, dtype, (sizes){6, 4, 5, 1, 0}, (stc_sliced_head){0, 2, 2, STC_HEAD_DBIAS});
    try_sliced(s, dtype, (sizes){0, 4, 5, 1, 0}, (stc_sliced_head){0, 2, 2, ALL});
    if (dtype == STC_F32)
        try_sliced(s, dtype, (sizes){6, 8, 15, 1, 0},
                   (stc_sliced_head){0, 2, 1, STC_HEAD_DX | STC_HEAD_WIDENS});
    try_meshes(s, dtype, (sizes){20, 7, 25, 11, 0}, 4, 4);
    try_meshes(s, dtype, (sizes){16, 16, 240, 16, 0}, 2, 2);
    if (s->large) {
        try_sliced(s, dtype, (sizes){6, 8, 50257, 47, 0}, (stc_sliced_head){0, 2, 2, ALL});
        try_sliced(s, dtype, (sizes){2 * 8201L, 8, 16, 0, 0}, (stc_sliced_head){0, 1, 2, ALL});
        try_meshes(s, dtype, (sizes){2 * 8201L, 8, 16, 0, 0}, 2, 2);
        try_meshes(s, dtype, (sizes){512, 128, 2000, 48, 0}, 8, 8);
    }

    stc_tensor x = quarters(s, STC_TYPE(dtype, 10, 8)), weight = quarters(s, STC_TYPE(dtype, 8, 8));
    for (int target = -2; target <= 14; target += 16) {
        stc_tensor targets = zeros(s, STC_TYPE(STC_I32, 10));
        stc_tensor_set(&targets, 9, target);
        TRIAL(s, &stc_op_head_statistics, &(stc_sliced_head){14, 2, 2, 0},
              .inputs = {x, weight, [STC_HEAD_TARGETS] = targets}, .faults = true);
    }
}
