// The modules that transformers are made of: how each is declared, and how a layer applies it.
// In the shapes, B is rows, T is tokens and C is channels.
#ifndef STC_MODELS_FAMILIES_PARTS_H
#define STC_MODELS_FAMILIES_PARTS_H

#include <stagecoach/language_model.h>
#include <stagecoach/ops.h>

// Declares modules under a prefix, with the names and the fresh weights that transformers gives
// them.
typedef struct stc_builder {
    stc_language_model *language_model;
    double deviation; // of fresh matrices
    double epsilon;   // of norms
    double gain;      // of fresh norms; 1
    bool rms_norms;   // in place of layer norms
    bool in_out;      // projections are stored (in, out), and not (out, in)
    char prefix[64];
} stc_builder;

// Gives the language model its sizes, and its cache those that the options left open or too long.
void stc_set_sizes(stc_language_model *language_model, int64_t vocabulary, int64_t positions);

// Sets the prefix of the names that follow.
void stc_enter(stc_builder *builder, const char *prefix_format, ...) STC_PRINTF(2);

// MODULE.weight, which every rank has whole, and MODULE.bias, with an entry for each token.
stc_parameter stc_add_matrix(const stc_builder *builder, const char *module, int64_t rows,
                             int64_t columns);
stc_parameter stc_add_token_bias(const stc_builder *builder, const char *module,
                                 int64_t vocabulary);

// A matrix with a row for each token, which tp divides by those. An adapter may train a few of its
// rows, R (k, C), while it stays frozen. It then has zeros for those rows, and a *selector* S
// beside it, whose row for the i-th such token has a 1 in column i:
//
//     weight = [W | S]     an embedding is W[t] + S[t] R, and the logits are [h | h R^T] weight^T
//
// So the table is neither copied nor given a gradient, and its readers need no op of their own.
stc_token_table stc_add_token_table(const stc_builder *builder, const char *module,
                                    int64_t vocabulary, int64_t width);

// Matmuls want rows of a multiple of 16 bytes.
static inline int64_t stc_selector_columns(int64_t trained_rows) {
    return (trained_rows + 7) / 8 * 8;
}

// As stc_padded_embedding.
stc_value stc_embed_tokens(stc_graph *graph, const stc_token_table *table, stc_value ids,
                           int64_t padding);

stc_norm stc_add_norm(const stc_builder *builder, const char *module, int64_t size);

// How tp divides a projection: by its outputs, as Megatron's column-parallel layer is, or by its
// inputs, as the row-parallel one is. Zero leaves it whole.
typedef struct stc_parallel_style {
    enum { STC_UNDIVIDED, STC_COLUMN_PARALLEL, STC_ROW_PARALLEL } kind;
    int64_t head_size; // as in stc_parameter_placement
    int parts;
} stc_parallel_style;

#define STC_BY_COLUMN(head) ((stc_parallel_style){.kind = STC_COLUMN_PARALLEL, .head_size = (head)})
#define STC_BY_ROW(head) ((stc_parallel_style){.kind = STC_ROW_PARALLEL, .head_size = (head)})

stc_projection stc_add_projection(const stc_builder *builder, const char *module, int64_t in,
                                  int64_t out, bool biased, stc_parallel_style style);

// x + dropout(projection(h)), which ends either half of a block.
stc_value stc_project_residual(stc_graph *graph, const stc_projection *projection, stc_value h,
                               double dropout, stc_value x);

// MODULE.MEMBER, which holds keys or values for so many positions of each of the cache's rows.
// Absent if the language model has no cache.
stc_parameter stc_add_cache(const stc_builder *builder, const char *module, const char *member,
                            int64_t positions, int64_t heads, int64_t head_size);

// Causal attention, with its cache if the language model has one.
typedef struct stc_causal_attention {
    stc_attention_options options;
    stc_parameter keys, values;
} stc_causal_attention;

// Declare it after a parameter of its layer, so that the cache lies on that layer's stage even in a
// trainer whose example does not generate. `width` is that of the keys.
stc_causal_attention stc_add_causal_attention(const stc_builder *builder, const char *module,
                                              stc_attention_options options, int64_t width);

// What a causal attention must know of the batch's rows, outside generation.
stc_attention_rows stc_causal_rows(stc_graph *graph);

stc_value stc_attend_causally(stc_graph *graph, const stc_causal_attention *attention,
                              stc_value query, stc_value key, stc_value value);
stc_value stc_attend_causally_with_bias(stc_graph *graph, const stc_causal_attention *attention,
                                        stc_value query, stc_value key, stc_value value,
                                        stc_attention_bias bias);

// A tensor of the batch that must be (B, T).
stc_value stc_batch_tokens(stc_graph *graph, const char *name);

// The batch's tokens (B, T), for a model that has so many positions.
stc_value stc_token_ids(stc_graph *graph, int64_t positions);

// The positions in their documents of the tokens of x (B, T, ...), as (T) or (B, T).
stc_value stc_positions_of(stc_graph *graph, stc_value x);

// The language head that a family has unless it says otherwise.
stc_language_head stc_add_linear_head(stc_language_model *language_model);

#endif
