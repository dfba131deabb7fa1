// Cuts a call of attention into units for the workers. How it is cut changes no result.
#include "base/integer.h"
#include "device/cpu/kernels/isa.h"

enum {
    LEAST_QUERIES = 64,   // with fewer in a unit, copying the sources would show
    TOKEN_MULTIPLE = 8,   // pieces that begin at its multiples have the strips of a whole document
    UNITS_PER_WORKER = 8, // they differ in cost
};

int64_t stc_cpu_attention_workspace(const stc_isa *isa, const stc_cpu_attention *attention) {
    return isa->attention_workspace(attention->head_size);
}

// About how many scores a head has: in all rows, and in its largest document.
typedef struct score_count {
    int64_t all, largest;
} score_count;

static score_count count_scores(const stc_cpu_attention *attention) {
    const int64_t reach = attention->window * (attention->causal ? 1 : 2);
    score_count count = {0};
    for (int64_t row = 0; row < attention->rows; row++) {
        const int32_t *positions = attention->positions;
        for (int64_t end = attention->lengths ? attention->lengths[row] : attention->sources;
             end > 0;) {
            int64_t sources = positions ? positions[row * attention->queries + end - 1] + 1 : end;
            int64_t tokens = positions ? sources : attention->queries;
            // Few tokens are bound by reading their sources.
            int64_t scores = stc_max(tokens, 32) * (reach ? stc_min(sources, reach) : sources);
            count = (score_count){count.all + scores, stc_max(count.largest, scores)};
            end -= sources;
        }
    }
    return count;
}

static void share(const stc_cpu *cpu, stc_cpu_kernel *kernel, const stc_attention_args *args,
                  int64_t units, score_count scores) {
    const stc_cpu_attention *attention = args->attention;
    stc_cpu_share_finely(cpu, kernel, args, units,
                         scores.all * attention->heads * attention->head_size);
}

// Each key head of each row gets a unit for every `span_length` of `length` tokens.
static void share_pieces(const stc_cpu *cpu, stc_cpu_kernel *kernel, stc_attention_args args,
                         score_count scores) {
    args.spans = stc_divide_up(args.length, args.span_length);
    share(cpu, kernel, &args, args.attention->rows * args.attention->key_heads * args.spans,
          scores);
}

// Pieces of whole blocks, or smaller ones if the workers would have too few.
static stc_attention_args cut_queries(const stc_cpu *cpu, stc_attention_args args) {
    const stc_cpu_attention *attention = args.attention;
    const int64_t group = attention->heads / attention->key_heads;
    const int64_t workers = stc_pool_workers(cpu->pool);
    const int64_t all = attention->rows * attention->key_heads * attention->queries;
    int64_t tokens = STC_ATTENTION_BLOCK;
    while (workers > 1 && all / tokens < workers * UNITS_PER_WORKER && tokens > TOKEN_MULTIPLE &&
           tokens / 2 * group >= LEAST_QUERIES)
        tokens /= 2;
    args.length = attention->queries;
    args.span_length = args.piece_length = tokens;
    return args;
}

void stc_cpu_attend(const stc_cpu *cpu, const stc_cpu_attention *attention) {
    share_pieces(cpu, cpu->isa->attend,
                 cut_queries(cpu, (stc_attention_args){.attention = attention}),
                 count_scores(attention));
}

void stc_cpu_attention_gradient(const stc_cpu *cpu, const stc_cpu_attention *attention,
                                const float *doutput, float *dquery, float *dkey, float *dvalue) {
    stc_cpu_kernel *kernel = cpu->isa->attention_gradient;
    stc_attention_args args = {attention, doutput, .dquery = dquery, dkey, dvalue};
    score_count scores = count_scores(attention);
    if (scores.largest * stc_pool_workers(cpu->pool) < 2 * scores.all * attention->key_heads ||
        scores.all == 0) {
        args.length = stc_max(attention->queries, attention->sources);
        args.piece_length = stc_max(args.length, 1);
        args.span_length = attention->positions ? STC_ATTENTION_CHUNK : args.piece_length;
        share_pieces(cpu, kernel, args, scores);
        return;
    }
    // Whole documents would leave half the workers idle. Two passes in pieces compute the scores
    // twice, but add the same terms in the same order.
    share_pieces(cpu, kernel,
                 cut_queries(cpu, (stc_attention_args){attention, doutput, .dquery = dquery}),
                 scores);
    args.dquery = NULL;
    args.cuts_sources = true;
    args.length = attention->sources;
    args.span_length = args.piece_length = STC_ATTENTION_CHUNK;
    share_pieces(cpu, kernel, args, scores);
}

void stc_cpu_attention_bias_gradient(const stc_cpu *cpu, const stc_cpu_attention *attention,
                                     const float *doutput, float *dbias) {
    stc_attention_args args = {attention, doutput, .dbias = dbias, .span_length = LEAST_QUERIES};
    args.spans = stc_divide_up(attention->queries, args.span_length);
    int64_t units = attention->score_bias
                        ? attention->bias_rows * attention->bias_heads * args.spans
                        : attention->heads;
    share(cpu, cpu->isa->attention_bias_gradient, &args, units, count_scores(attention));
}
