#include "cli/options/micro_batch.h"

#include "cli/output/console.h"

#include <inttypes.h>
#include <math.h>

enum {
    LEAST_CPU_TOKENS = 192,      // with fewer, a core waits for the weights and their gradients
    LEAST_CPU_MICRO_BATCHES = 4, // for a pipeline or replicas to share

    MOST_TOKENS = 8192,   // a GPU gains little from more
    GPUS_UNDER_EXACT = 8, // in place of the real count
    PIPELINE_PER_GPU = 2, // the micro-batches that fill a pipeline; replicas need only one each
    AMPLE_PER_GPU = 4,    // with these, filling and draining leave any schedule a tolerated bubble
};

// A layer's parameters times a micro-batch's tokens. Below it, which on an H100 is about 0.2 ms of
// work, smaller kernels lose more than a fuller pipeline gains.
static const double least_layer_work = 0x1p34;

// The share of the GPUs' time that may go to a last round in which only some have rows.
static const double tolerated_imbalance = 0.1;

static const double tolerated_bubble = 0.2;

static int64_t divide_up(int64_t count, int64_t parts) {
    return (count + parts - 1) / parts;
}

// A schedule's file fixes the count of micro-batches, which therefore must not follow the data.
static bool follows_lengths(const settings *s, micro_batch_workload work) {
    return work.rows && !s->schedule_file;
}

static double usual_tokens(const stc_row_statistics *rows) {
    return rows->usual_length + rows->mean_source_length;
}

static int64_t tokens_of_row(const settings *s, micro_batch_workload work) {
    int64_t most = s->seq_len * (work.sequences - 1) + (s->source_len ? s->source_len : s->seq_len);
    return follows_lengths(s, work) ? (int64_t)fmin(ceil(usual_tokens(work.rows)), (double)most)
                                    : most;
}

// The least power of two that gives enough tokens, and enough rows to even out their lengths. So
// the micro-batches of the usual batches divide among the usual counts of replicas.
static int64_t rows_for_cpu(const settings *s, micro_batch_workload work) {
    int64_t rows = 1;
    while (follows_lengths(s, work) && 2 * rows * LEAST_CPU_MICRO_BATCHES <= s->batch_size &&
           (double)rows * usual_tokens(work.rows) <
               fmax(LEAST_CPU_TOKENS, 3 * work.rows->length_deviation))
        rows *= 2;
    return rows;
}

// The batch is split evenly, into as few micro-batches as stay within the limit.
static int64_t rows_for_one_gpu(const settings *s, int64_t length) {
    int64_t most = length < MOST_TOKENS ? MOST_TOKENS / length : 1;
    return divide_up(s->batch_size, divide_up(s->batch_size, most));
}

// GPUs take micro-batches in turn, and a short one costs the step as much as a whole one.
static bool is_balanced(int64_t batch_rows, int64_t rows, int64_t gpus) {
    int64_t busiest = divide_up(batch_rows, rows * gpus) * rows;
    return (double)divide_up(batch_rows, gpus) >= (1 - tolerated_imbalance) * (double)busiest;
}

// The most rows that give every GPU `each` micro-batches, and all about as many.
static int64_t rows_for_several_gpus(const settings *s, int64_t length, int64_t gpus,
                                     int64_t each) {
    int64_t rows = rows_for_one_gpu(s, length);
    while (rows > 1 &&
           (rows * gpus * each > s->batch_size || !is_balanced(s->batch_size, rows, gpus)))
        rows--;
    return rows;
}

// The GPUs that work on one micro-batch together. Under --exact they must have no say in its size.
static int64_t gpus_per_micro_batch(const settings *s, micro_batch_workload work) {
    return s->exact ? 1 : settings_tp_times_cp(s) < work.gpus ? settings_tp_times_cp(s) : work.gpus;
}

static bool fills_a_gpu(const settings *s, micro_batch_workload work, int64_t rows) {
    double layer = (double)work.model->parameter_elements /
                   stc_model_layer_count(work.model->model) / (double)gpus_per_micro_batch(s, work);
    return layer * (double)(rows * tokens_of_row(s, work)) >= least_layer_work;
}

int64_t micro_batch_default_rows(const settings *s, micro_batch_workload work) {
    if (s->device.kind != STC_CUDA)
        return rows_for_cpu(s, work);
    int64_t gpus = s->exact ? GPUS_UNDER_EXACT : work.gpus / gpus_per_micro_batch(s, work);
    int64_t length = tokens_of_row(s, work);
    if (gpus == 1)
        return rows_for_one_gpu(s, length);
    int64_t rows = rows_for_several_gpus(s, length, gpus, PIPELINE_PER_GPU);
    return fills_a_gpu(s, work, rows) ? rows : rows_for_several_gpus(s, length, gpus, 1);
}

// Ranks that share one GPU leave it no time to idle, and on the CPU only a default needs a warning.
static bool may_leave_ranks_idle(const settings *s, int64_t gpus) {
    return s->device.kind == STC_CUDA ? gpus > 1
                                      : !GIVEN(s, micro_batch_size) && s->micro_batch_size > 1;
}

// A batch that makes so many micro-batches of the default size, which may grow with it.
static int64_t batch_for_default(settings s, micro_batch_workload work, int64_t count) {
    int64_t rows = s.micro_batch_size;
    s.batch_size = count * rows;
    while (!RESUMED(&s, micro_batch_size) && micro_batch_default_rows(&s, work) > rows)
        s.batch_size = count * ++rows;
    return s.batch_size;
}

// A larger batch alone might only get larger micro-batches, so the advice fixes their size, unless
// that would end their balancing.
static stc_short_text advise_batch(const settings *s, micro_batch_workload work, stc_layout layout,
                                   int64_t count) {
    stc_short_text advice;
    if (layout.balanced_micro_batches)
        snprintf(advice.text, sizeof advice.text, "--batch-size %" PRId64,
                 batch_for_default(*s, work, count));
    else
        snprintf(advice.text, sizeof advice.text,
                 "--batch-size %" PRId64 " --micro-batch-size %" PRId64,
                 count * s->micro_batch_size, s->micro_batch_size);
    return advice;
}

void micro_batch_warn_if_too_few(const settings *s, micro_batch_workload work, stc_layout layout) {
    // Those that take micro-batches in turn. The tp and cp ranks of each wait with it.
    int64_t ranks = (int64_t)layout.ranks * layout.replicas;
    int64_t count = divide_up(s->batch_size, s->micro_batch_size);
    int64_t enough = ranks * (layout.ranks > 1 ? AMPLE_PER_GPU : 1);
    bool too_few = count < ranks || (count < enough && layout.bubble >= tolerated_bubble);
    bool is_idle = too_few || !is_balanced(s->batch_size, s->micro_batch_size, layout.replicas);
    if (!is_idle || !may_leave_ranks_idle(s, work.gpus))
        return;
    if (!too_few)
        enough = divide_up(count, layout.replicas) * layout.replicas;

    const char *noun = s->device.kind == STC_CUDA ? "GPU" : "rank";
    int64_t smaller = s->batch_size > enough ? s->batch_size / enough : 1;
    while (smaller > 1 && !is_balanced(s->batch_size, smaller, layout.replicas))
        smaller--;
    bool would_gain = count < ranks || s->device.kind != STC_CUDA || fills_a_gpu(s, work, smaller);
    stc_short_text way_out;
    if (smaller < s->micro_batch_size && would_gain)
        snprintf(way_out.text, sizeof way_out.text, "only --micro-batch-size %" PRId64 "%s",
                 smaller, layout.balanced_micro_batches ? ", which takes the rows in order" : "");
    else
        snprintf(way_out.text, sizeof way_out.text, "use fewer %ss", noun);
    console_warn("the batch %s %s, which stand idle for part of each step: it makes %" PRId64
                 " micro-batch%s of %s; give %s, or %s%s",
                 too_few ? "is too small for" : "does not divide evenly among",
                 stc_format_amount(ranks * settings_tp_times_cp(s), noun).text, count,
                 count == 1 ? "" : "es", stc_format_amount(s->micro_batch_size, "row").text,
                 advise_batch(s, work, layout, enough).text, way_out.text,
                 RESUMED(s, batch_size) ? ". On resuming, a new size needs --allow-change" : "");
}
