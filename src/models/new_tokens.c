#include "models/new_tokens.h"

#include "models/adapter/adapter.h"
#include "models/families/architecture.h"
#include "models/families/settings.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SUMMED_AT_ONCE = 256 }; // rows

// A parameter that has a row for each token.
typedef struct token_table {
    struct token_table *next;
    stc_parameter_info in_source;
    int64_t width;
    stc_name name;
    float rows[]; // one for each new token, and then the mean of the source's
} token_table;

typedef struct stc_new_rows {
    stc_weight_source source;
    int64_t source_vocabulary;
    token_table *tables;
    int count;
    stc_new_token tokens[]; // whose pieces are gone once the tables are made
} stc_new_rows;

void stc_new_rows_destroy(stc_new_rows *rows) {
    if (!rows)
        return;
    for (token_table *next = NULL; rows->tables; rows->tables = next) {
        next = rows->tables->next;
        free(rows->tables);
    }
    free(rows);
}

// ---- Reading ----

static stc_status read_source(const stc_new_rows *rows, const token_table *table, int64_t first,
                              int64_t count, void *out_data) {
    return rows->source.read(rows->source.context, &table->in_source, first, count, out_data);
}

// Copies what a token's row has in common with the range of `count` elements from `first` on.
static void overlay_row(const float *row, int64_t width, int64_t token, int64_t first,
                        int64_t count, float *out_values) {
    int64_t start = token * width - first, end = start + width < count ? start + width : count;
    for (int64_t at = start > 0 ? start : 0; at < end; at++)
        out_values[at] = row[at - start];
}

static stc_status read_weights(void *context, const stc_parameter_info *info, int64_t first,
                               int64_t count, void *out_data) {
    const stc_new_rows *rows = context;
    const token_table *table = rows->tables;
    while (table && strcmp(table->name.text, info->name) != 0)
        table = table->next;
    if (!table)
        return rows->source.read(rows->source.context, info, first, count, out_data);

    float *values = out_data;
    int64_t width = table->width, stored = rows->source_vocabulary * width - first;
    if (stored > 0)
        STC_TRY(read_source(rows, table, first, stored < count ? stored : count, values));
    for (int64_t token = rows->source_vocabulary; token * width < first + count; token++)
        overlay_row(table->rows + rows->count * width, width, token, first, count, values);
    for (int index = 0; index < rows->count; index++)
        overlay_row(table->rows + index * width, width, rows->tokens[index].id, first, count,
                    values);
    return STC_OK;
}

static bool has_weights(void *context, const stc_parameter_info *info) {
    const stc_weight_source *source = &((const stc_new_rows *)context)->source;
    return !source->has || source->has(source->context, info);
}

// ---- The rows ----

static stc_status sum_rows(const stc_new_rows *rows, const token_table *table, float *scratch,
                           double *sums) {
    int64_t width = table->width;
    for (int64_t row = 0; row < rows->source_vocabulary; row += SUMMED_AT_ONCE) {
        int64_t left = rows->source_vocabulary - row;
        int64_t some = left < SUMMED_AT_ONCE ? left : SUMMED_AT_ONCE;
        STC_TRY(read_source(rows, table, row * width, some * width, scratch));
        for (int64_t at = 0; at < some; at++)
            for (int64_t column = 0; column < width; column++)
                sums[column] += scratch[at * width + column];
    }
    return STC_OK;
}

// Its logit is the mean of the others', so a new token takes next to no probability from them.
// Every rank sums all rows in one order, and so gets the same bits in any layout.
static stc_status find_mean(const stc_new_rows *rows, const token_table *table, float *out_mean) {
    float *scratch = calloc((size_t)table->width * SUMMED_AT_ONCE, sizeof *scratch);
    double *sums = calloc((size_t)table->width, sizeof *sums);
    stc_status status =
        scratch && sums ? sum_rows(rows, table, scratch, sums) : stc_out_of_memory();
    for (int64_t column = 0; sums && column < table->width; column++)
        out_mean[column] = (float)(sums[column] / (double)rows->source_vocabulary);
    free(sums);
    free(scratch);
    return status;
}

// As under any weighted mean, the logit stays among those of the rows that go into it. Noise in its
// place could give a new token most of the probability, where a few channels are very large.
static stc_status blend_pieces(const stc_new_rows *rows, const token_table *table,
                               stc_new_token token, float *row) {
    static const float own_share = 0.25f;
    float *piece = calloc((size_t)table->width, sizeof *piece);
    stc_status status = piece ? STC_OK : stc_out_of_memory();
    for (int64_t column = 0; column < table->width; column++)
        row[column] *= own_share;
    float share = (1 - own_share) / (float)token.piece_count;
    for (int64_t index = 0; piece && index < token.piece_count && !status; index++) {
        status = read_source(rows, table, token.pieces[index] * table->width, table->width, piece);
        for (int64_t column = 0; column < table->width; column++)
            row[column] += share * piece[column];
    }
    free(piece);
    return status;
}

static stc_status add_table(stc_new_rows *rows, const stc_parameter_info *info) {
    int64_t width = stc_type_elements(info->type) / rows->source_vocabulary;
    size_t row_bytes = (size_t)width * sizeof(float);
    token_table *table = malloc(sizeof *table + ((size_t)rows->count + 1) * row_bytes);
    if (!table)
        return stc_out_of_memory();
    *table = (token_table){rows->tables, *info, .width = width};
    snprintf(table->name.text, sizeof table->name.text, "%s", info->name);
    table->in_source.name = table->name.text;
    rows->tables = table;
    float *mean = table->rows + rows->count * width;
    STC_TRY(find_mean(rows, table, mean));
    for (int index = 0; index < rows->count; index++) {
        int32_t like = rows->tokens[index].like;
        float *row = table->rows + index * width;
        if (like == STC_NO_TOKEN)
            memcpy(row, mean, row_bytes);
        else
            STC_TRY(read_source(rows, table, like * width, width, row));
        if (rows->tokens[index].piece_count > 0)
            STC_TRY(blend_pieces(rows, table, rows->tokens[index], row));
    }
    return STC_OK;
}

// ---- The model ----

static stc_status check_tokens(const stc_language_model *language_model,
                               const stc_new_token *tokens, int count) {
    if (language_model->new_rows)
        return stc_fail(STC_INVALID, "tokens were added to this model already; add all at once");
    for (int index = 0; index < count; index++) {
        stc_new_token token = tokens[index];
        if (token.id < 0 || token.id >= STC_MOST_ENTRIES || token.like < STC_NO_TOKEN ||
            token.like >= language_model->vocabulary)
            return stc_fail(STC_INVALID,
                            "cannot add the token %d like the token %d; an id must be below %d, "
                            "and that of the other below the model's %" PRId64,
                            token.id, token.like, STC_MOST_ENTRIES, language_model->vocabulary);
        for (int64_t at = 0; at < token.piece_count; at++)
            if (token.pieces[at] < 0 || token.pieces[at] >= language_model->vocabulary)
                return stc_fail(STC_INVALID,
                                "cannot add the token %d, whose piece %d is not among the model's "
                                "%" PRId64 " tokens",
                                token.id, token.pieces[at], language_model->vocabulary);
    }
    return STC_OK;
}

static stc_status build_again(stc_language_model *language_model, const stc_model *source_model,
                              const stc_new_rows *rows) {
    int64_t vocabulary = language_model->vocabulary;
    for (int index = 0; index < rows->count; index++)
        if (rows->tokens[index].id >= vocabulary)
            vocabulary = (int64_t)rows->tokens[index].id + 1;
    stc_write_size(language_model->config, "vocab_size", vocabulary);
    STC_TRY(stc_build_model(language_model));
    for (stc_parameter each = {1}; stc_model_parameter(source_model, each); each.id++) {
        const stc_parameter_info *info = stc_model_parameter(source_model, each);
        if (!info->options.frozen)
            continue;
        stc_parameter own = stc_model_find_parameter(language_model->model, info->name);
        stc_model_freeze(language_model->model, own);
        stc_model_set_storage(language_model->model, own, info->options.storage);
    }
    return stc_count_parameters(language_model);
}

static stc_status add_tables(stc_language_model *language_model, stc_new_rows *rows) {
    const char *const *suffixes = language_model->architecture->token_suffixes;
    for (stc_parameter each = {1}; stc_model_parameter(language_model->model, each); each.id++) {
        const stc_parameter_info *info = stc_model_parameter(language_model->model, each);
        if (stc_ends_with_any(info->name, suffixes))
            STC_TRY(add_table(rows, info));
    }
    language_model->weights =
        (stc_weight_source){read_weights, .context = rows, .has = has_weights};
    return STC_OK;
}

stc_status stc_language_model_add_tokens(stc_language_model *language_model,
                                         const stc_new_token *tokens, int count) {
    if (count <= 0)
        return STC_OK;
    STC_TRY(check_tokens(language_model, tokens, count));
    if (language_model->adapter)
        STC_TRY(stc_adapter_remove(language_model));
    stc_new_rows *rows = malloc(sizeof *rows + (size_t)count * sizeof *tokens);
    if (!rows)
        return stc_out_of_memory();
    *rows = (stc_new_rows){language_model->weights, language_model->vocabulary, .count = count};
    memcpy(rows->tokens, tokens, (size_t)count * sizeof *tokens);
    language_model->new_rows = rows;
    if (rows->source.read)
        STC_TRY(add_tables(language_model, rows));
    stc_model *source_model = language_model->model;
    stc_status status = build_again(language_model, source_model, rows);
    stc_model_destroy(source_model);
    if (status || !language_model->adapter)
        return status;
    return stc_adapter_train_tokens(language_model, rows->source_vocabulary, tokens, count);
}
