#include "device/cpu/kernels/rig.h"

#include "device/cpu/kernels/reduction.h"

// The lengths lie around a vector, the partial sums and a block of them, and the inner sizes around
// a vector. The last two are worth several threads.
static const stc_lines shapes[] = {
    {0, 5, 1},  {2, 3, 0},  {3, 1, 1},    {2, 1, 9},    {5, 3, 1},     {4, 16, 1},  {3, 37, 1},
    {2, 37, 3}, {2, 7, 16}, {1, 1025, 1}, {1, 2100, 5}, {2, 40001, 1}, {3, 611, 37}};

static int64_t size_of(stc_lines lines) {
    return stc_line_count(lines) * lines.length;
}

// A copy with each line's entries side by side.
static float *side_by_side(test_rig *rig, stc_lines lines, const float *x) {
    float *rows = blank_floats(rig, size_of(lines));
    for (int64_t line = 0; line < stc_line_count(lines); line++)
        for (int64_t i = 0; i < lines.length; i++)
            rows[line * lines.length + i] = x[stc_line_element(lines, line, i)];
    return rows;
}

static stc_lines as_rows(stc_lines lines) {
    return (stc_lines){stc_line_count(lines), lines.length, 1};
}

// ---- Softmax ----

static void expect_softmax_of_row(const test_rig *rig, stc_cpu_softmax s, const float *dx,
                                  int64_t first) {
    double largest = -INFINITY, total = 0, sum = 0, size = 0;
    int64_t end = first + s.lines.length;
    for (int64_t i = first; i < end; i++)
        largest = fmax(largest, s.x[i]);
    for (int64_t i = first; i < end; i++) {
        total += exp(s.x[i] - largest);
        sum += s.dy[i] * (s.logarithm ? 1.0 : s.output[i]);
        size += fabs(s.dy[i] * (s.logarithm ? 1.0 : s.output[i]));
    }
    for (int64_t i = first; i < end; i++) {
        double log_p = s.x[i] - largest - log(total), p = exp(log_p), y = s.output[i];
        if (s.logarithm) {
            expect_near(rig, "log p", i, s.output[i], log_p, 5e-7 * (1 - log_p));
            expect_near(rig, "dx", i, dx[i], s.dy[i] - exp(y) * sum, 5e-7 * (1 + p * size));
        } else {
            expect_near(rig, "p", i, s.output[i], p, p * (8e-7 - 6e-8 * log_p));
            expect_near(rig, "dx", i, dx[i], y * (s.dy[i] - sum), 3e-7 * y * (1 + size));
        }
    }
}

static void check_softmax(test_rig *rig) {
    stc_lines lines = shapes[rig->index / 2];
    bool logarithm = rig->index % 2;
    int64_t size = size_of(lines);
    float *x = random_floats(rig, size, 290, 310), *dy = random_floats(rig, size, -1, 1);
    float *y = blank_floats(rig, size), *dx = blank_floats(rig, size);
    stc_cpu_take_softmax(&rig->cpu, &(stc_cpu_softmax){lines, logarithm, x, NULL, y});
    stc_cpu_take_softmax(&rig->cpu, &(stc_cpu_softmax){lines, logarithm, y, dy, dx});

    stc_cpu_softmax rows = {as_rows(lines), logarithm, side_by_side(rig, lines, x),
                            side_by_side(rig, lines, dy), side_by_side(rig, lines, y)};
    dx = side_by_side(rig, lines, dx);
    for (int64_t first = 0; first < size && rig->threads == 1; first += lines.length)
        expect_softmax_of_row(rig, rows, dx, first);
    y = copied_floats(rig, size, rows.x);
    dy = copied_floats(rig, size, rows.dy);
    stc_cpu_take_softmax(&rig->cpu, &(stc_cpu_softmax){rows.lines, logarithm, y, NULL, y});
    stc_cpu_take_softmax(&rig->cpu, &(stc_cpu_softmax){rows.lines, logarithm, y, dy, dy});
    expect_same_bits(rig, "y", size, y, rows.output);
    expect_same_bits(rig, "dx", size, dy, dx);
}

Test(reduction, softmax_agrees_with_double_precision_and_has_its_bits_as_rows_in_place) {
    on_every_cpu(2 * COUNT_OF(shapes), check_softmax);
}

// ---- Sums ----

static void check_sums(test_rig *rig) {
    stc_lines lines = shapes[rig->index / 2];
    bool mean = rig->index % 2;
    int64_t count = stc_line_count(lines);
    float *x = random_floats(rig, size_of(lines), 0, 1), *rows = side_by_side(rig, lines, x);
    float *y = blank_floats(rig, count), *dx = blank_floats(rig, size_of(lines));
    stc_cpu_sum_lines(&rig->cpu, &(stc_cpu_line_sums){lines, mean, x, y});
    stc_cpu_sum_lines_gradient(&rig->cpu, &(stc_cpu_line_sums){lines, mean, y, dx});
    float divisor = mean ? (float)lines.length : 1;
    for (int64_t line = 0; line < count; line++) {
        const float *row = rows + line * lines.length;
        double sum = 0;
        float alone = 0;
        for (int64_t i = 0; i < lines.length; i++) {
            sum += row[i];
            expect_near(rig, "dx", i, dx[stc_line_element(lines, line, i)], y[line] / divisor, 0);
        }
        expect_near(rig, "y", line, y[line], sum / divisor, 2.5e-7 * sum / divisor);
        stc_cpu_sum_lines(&rig->cpu, &(stc_cpu_line_sums){{1, lines.length, 1}, mean, row, &alone});
        expect_same_bits(rig, "a line alone", 1, &alone, &y[line]);
    }
}

Test(reduction, a_sum_agrees_with_double_precision_and_has_the_bits_of_its_line_alone) {
    on_every_cpu(2 * COUNT_OF(shapes), check_sums);
}

// ---- The largest entries ----

static bool comes_before(const float *row, int64_t a, int64_t b) {
    if (isnan(row[a]) || isnan(row[b]))
        return isnan(row[a]) && (!isnan(row[b]) || a < b);
    return row[a] > row[b] || (row[a] == row[b] && a < b);
}

// Each result follows the one before it, and no entry but those comes before the last.
static void expect_top_k_of_row(const test_rig *rig, stc_cpu_top_k top, const float *row,
                                int64_t line) {
    stc_lines chosen = stc_lines_resized(top.lines, top.k);
    int64_t last = 0, before = 0;
    for (int64_t place = 0; place < top.k; place++) {
        int64_t at = stc_line_element(chosen, line, place), index = top.indices[at];
        if (index < 0 || index >= top.lines.length || (place && !comes_before(row, last, index)))
            cr_assert_fail("case %d: result %d is out of order", rig->index, (int)at);
        expect_same_bits(rig, "a value", 1, &top.values[at], &row[index]);
        last = index;
    }
    for (int64_t i = 0; i < top.lines.length; i++)
        before += comes_before(row, i, last);
    expect_near(rig, "the entries before the last", line, (float)before, (double)top.k - 1, 0);
}

enum { COUNTS = 4 };

static void check_top_k(test_rig *rig) {
    static const int64_t counts[COUNTS] = {1, 3, 16, 37};
    static const float oddities[] = {-0.0F, 0, -INFINITY, NAN, INFINITY, -NAN};
    stc_cpu_top_k top = {.lines = shapes[rig->index / 2 / COUNTS],
                         .k = counts[rig->index % COUNTS]};
    top.k = top.k < top.lines.length ? top.k : top.lines.length;
    int64_t size = size_of(top.lines), results = stc_line_count(top.lines) * top.k;
    top.x = random_floats(rig, size, -40, 2);
    for (int64_t i = 0; i < size && rig->index / COUNTS % 2; i++) // ties, and what is no number
        top.x[i] = i % 53 % 9 == 5 && i < 200 ? oddities[i % 53 / 9] : fminf(roundf(top.x[i]), 0);
    top.values = blank_floats(rig, results);
    top.indices = (int32_t *)blank_floats(rig, results);
    provide_workspace(rig, stc_cpu_top_k_workspace(top.k));
    stc_cpu_choose_top_k(&rig->cpu, &top);

    const float *rows = side_by_side(rig, top.lines, top.x);
    for (int64_t line = 0; rig->threads == 1 && line < stc_line_count(top.lines); line++)
        expect_top_k_of_row(rig, top, rows + line * top.lines.length, line);
}

Test(reduction, the_largest_come_in_order_with_nan_first_and_ties_by_index) {
    on_every_cpu(2 * COUNTS * COUNT_OF(shapes), check_top_k);
}

// ---- Cross-entropy ----

static void expect_loss_of_row(const test_rig *rig, stc_cpu_row_losses l, const float *losses,
                               int64_t row) {
    const float *logits = l.logits + row * l.classes, *dlogits = l.output + row * l.classes;
    double largest = -INFINITY, total = 0, mass = 0, loss = 0;
    for (int64_t c = 0; c < l.classes; c++)
        largest = fmax(largest, logits[c]);
    for (int64_t c = 0; c < l.classes; c++)
        total += exp(logits[c] - largest);
    bool ignored = l.indices && l.indices[row] < 0;
    for (int pass = 0; pass < 2; pass++) {
        for (int64_t c = 0; c < l.classes; c++) {
            double target =
                l.indices ? (float)(l.indices[row] == c) : l.probabilities[row * l.classes + c];
            double weight = (1 - l.smoothing) * target + l.smoothing / (double)l.classes;
            double log_p = logits[c] - largest - log(total);
            if (pass == 0) {
                mass += ignored ? 0 : weight;
                loss -= ignored ? 0 : weight * log_p;
                continue;
            }
            double expected = ignored ? 0 : l.dlosses[row] * (mass * exp(log_p) - weight);
            expect_near(rig, "dlogits", c, dlogits[c], expected,
                        (8e-7 - 1.2e-7 * log_p) * (mass * exp(log_p) + weight));
        }
    }
    expect_near(rig, "loss", row, losses[row], loss, 6e-7 * (mass + loss));
}

static void check_cross_entropy(test_rig *rig) {
    stc_lines rows = as_rows(shapes[rig->index / 4]);
    int64_t size = size_of(rows);
    float *losses = blank_floats(rig, rows.outer), *logits = random_floats(rig, size, 290, 310);
    int32_t *indices = (int32_t *)blank_floats(rig, rows.outer);
    for (int64_t i = 0; i < rows.outer; i++)
        indices[i] = i % 3 == 1 ? -100 : (int32_t)(rows.length - 1 - i * 5 % rows.length);
    stc_cpu_row_losses l = {rows.outer,
                            rows.length,
                            rig->index % 2 * 0.1,
                            logits,
                            .statistics = blank_floats(rig, 3 * rows.outer),
                            .output = losses};
    if (rig->index / 2 % 2)
        l.probabilities = random_floats(rig, size, 0, 1 / (float)rows.length);
    else
        l.indices = indices;
    stc_cpu_cross_entropy_each(&rig->cpu, &l);
    l.dlosses = random_floats(rig, rows.outer, -1, 1);
    l.logits = l.output = copied_floats(rig, size, logits);
    stc_cpu_cross_entropy_each(&rig->cpu, &l);
    l.logits = logits;
    for (int64_t row = 0; row < rows.outer && rig->threads == 1; row++)
        expect_loss_of_row(rig, l, losses, row);
}

Test(reduction, each_rows_cross_entropy_and_its_gradient_in_place_agree_with_double_precision) {
    on_every_cpu(4 * COUNT_OF(shapes), check_cross_entropy);
}
