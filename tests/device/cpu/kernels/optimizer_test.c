#include "device/cpu/kernels/rig.h"

static const int64_t counts[] = {0, 1, 7, 33, 1024, 1025, 100003};

static void check_squares(test_rig *rig) {
    int64_t count = counts[rig->index], blocks = (count + 1023) / 1024;
    const float *x = random_floats(rig, count, -1, 1);
    float *squares = blank_floats(rig, blocks);
    double *expected = zero_doubles(rig, blocks);
    stc_cpu_block_squares(&rig->cpu, count, x, squares);
    for (int64_t i = 0; i < count; i++)
        expected[i / 1024] += (double)x[i] * x[i];
    for (int64_t i = 0; i < blocks; i++)
        expect_near(rig, "squares", i, squares[i], expected[i], 5e-7 * expected[i]);
}

Test(optimizer, each_block_gives_its_sum_of_squares) {
    on_every_cpu(COUNT_OF(counts), check_squares);
}

// An array to update, and what it held before.
typedef struct updated {
    float *now;
    const float *before;
} updated;

static updated make_updated(test_rig *rig, int64_t count, float low) {
    float *now = random_floats(rig, count, low, 1);
    return (updated){now, copied_floats(rig, count, now)};
}

static void check_adamw(test_rig *rig) {
    const stc_cpu_adamw_step step = {0.7F, 0.9F, 0.1F, 0.95F, 0.05F, 0.98F, 0.03F, 1.3F, 0.01F};
    int64_t count = counts[rig->index];
    updated weight = make_updated(rig, count, -1), gradient = make_updated(rig, count, -1);
    updated mean = make_updated(rig, count, -1), square = make_updated(rig, count, 0);
    stc_cpu_adamw(&rig->cpu, &step, count, weight.now, gradient.now, mean.now, square.now);
    for (int64_t i = 0; i < count; i++) {
        double g = (double)gradient.before[i] * step.gradient_scale;
        double first = (double)step.beta1 * mean.before[i] + step.rest1 * g;
        double second = (double)step.beta2 * square.before[i] + step.rest2 * g * g;
        double move = step.step_size * first / (sqrt(second) * step.correction + step.epsilon);
        expect_near(rig, "gradient", i, gradient.now[i], 0, 0);
        expect_near(rig, "mean", i, mean.now[i], first, 1e-7);
        expect_near(rig, "square", i, square.now[i], second, 3e-7 * second);
        expect_near(rig, "weight", i, weight.now[i], (double)weight.before[i] * step.shrink - move,
                    2e-7 + 5e-7 * fabs(move));
    }
}

Test(optimizer, adamw_follows_its_formula_and_zeroes_the_gradient) {
    on_every_cpu(COUNT_OF(counts), check_adamw);
}

static void check_sgd(test_rig *rig) {
    const stc_cpu_sgd_step step = {0.7F, 0.1F, 0.9F, 0.3F};
    int64_t count = counts[rig->index / 2];
    bool has_momentum = rig->index % 2;
    updated weight = make_updated(rig, count, -1), gradient = make_updated(rig, count, -1);
    updated velocity = make_updated(rig, count, -1);
    stc_cpu_sgd(&rig->cpu, &step, count, weight.now, gradient.now,
                has_momentum ? velocity.now : NULL);
    for (int64_t i = 0; i < count; i++) {
        double g = (double)gradient.before[i] * step.gradient_scale +
                   (double)step.weight_decay * weight.before[i];
        if (has_momentum) {
            g += (double)step.momentum * velocity.before[i];
            expect_near(rig, "velocity", i, velocity.now[i], g, 2e-7);
        }
        expect_near(rig, "gradient", i, gradient.now[i], 0, 0);
        expect_near(rig, "weight", i, weight.now[i], weight.before[i] - step.rate * g, 2e-7);
    }
}

Test(optimizer, sgd_follows_its_formula_with_and_without_momentum) {
    on_every_cpu(2 * COUNT_OF(counts), check_sgd);
}
