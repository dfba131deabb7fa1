#include "cli/report/rows.h"

#include "cli/inputs/shapes.h"
#include "cli/output/results.h"

#include <inttypes.h>
#include <string.h>

typedef struct printer {
    const stc_tokenizer *tokenizer;
    stc_decoder *decoder; // with none, tokens are shown as numbers
    bool marking;
    bool masked;
    bool scores_tokens; // its targets are tokens, and not, say, classes
    stc_record_format format;
} printer;

typedef struct data_row {
    const int32_t *inputs, *targets;
    const int32_t *positions; // NULL unless the row has several documents
    int32_t length;
} data_row;

// NULL if the batch has no such tensor.
static const void *data_of(stc_batch batch, const char *name) {
    for (int index = 0; index < batch.count; index++)
        if (strcmp(batch.tensors[index].name, name) == 0)
            return batch.tensors[index].data;
    return NULL;
}

// Of a batch of one row. With no name, that of a single number.
static int32_t length_in(stc_batch batch, const char *name) {
    const int32_t *length = name ? data_of(batch, name) : NULL;
    return length ? *length : 1;
}

static double number_in(const stc_batch_tensor *tensor, int64_t at) {
    return stc_tensor_get(&(stc_tensor){tensor->type, (void *)tensor->data}, at);
}

static void mark(printer *p, bool scored) {
    if (scored != p->marking)
        fputs(scored ? "«" : "»", stdout);
    p->marking = scored;
}

static stc_status print_token(printer *p, int32_t token, int32_t target, bool last) {
    const char *text = NULL;
    int64_t size = 0;
    if (p->decoder && p->marking != (target != STC_IGNORE)) { // what it holds precedes the mark
        STC_TRY(stc_decoder_flush(p->decoder, &text, &size));
        result_print_text(text, (size_t)size);
    }
    mark(p, target != STC_IGNORE);
    if (p->decoder && stc_tokenizer_spelling(p->tokenizer, token)) {
        STC_TRY(stc_decoder_feed(p->decoder, &token, 1, last, &text, &size));
        result_print_text(text, (size_t)size);
    } else {
        printf("<%d>", token);
    }
    if (target == STC_IGNORE || target == token)
        return STC_OK;
    text = p->tokenizer ? stc_tokenizer_spelling(p->tokenizer, target) : NULL;
    fputs("→", stdout);
    if (text)
        result_print_text(text, strlen(text));
    else
        printf("<%d>", target);
    return STC_OK;
}

// A causal model's targets lie one place on, so its last one follows the inputs.
static stc_status print_document(printer *p, data_row row) {
    bool masked = p->masked;
    int32_t beyond = masked ? STC_IGNORE : row.targets[row.length - 1];
    for (int32_t at = 0; at < row.length; at++) {
        int32_t target = masked ? row.targets[at] : at ? row.targets[at - 1] : STC_IGNORE;
        bool last = at + 1 == row.length && beyond == STC_IGNORE;
        STC_TRY(print_token(p, row.inputs[at], target, last));
    }
    if (beyond != STC_IGNORE)
        STC_TRY(print_token(p, beyond, beyond, true));
    mark(p, false);
    fputs("\n\n", stdout);
    return STC_OK;
}

// The one that starts at `first`.
static data_row document_of(data_row row, int32_t first) {
    int32_t end = first + 1;
    while (end < row.length && (!row.positions || row.positions[end]))
        end++;
    return (data_row){row.inputs + first, row.targets + first, NULL, end - first};
}

static stc_status print_unscored(printer *p, const int32_t *ids, int32_t count) {
    for (int32_t at = 0; at < count; at++)
        STC_TRY(print_token(p, ids[at], STC_IGNORE, at + 1 == count));
    putchar('\n');
    return STC_OK;
}

// Those of each tensor of targets or of real numbers, without its padding.
static void print_numbers(const printer *p, stc_batch batch) {
    for (int index = 0; index < STC_MOST_RECORD_TENSORS; index++) {
        const stc_record_tensor *tensor = &p->format.tensors[index];
        if (!tensor->name || tensor->is_computed ||
            (!tensor->is_target && tensor->dtype != STC_F32))
            continue;
        printf("%s:", tensor->name);
        for (int32_t at = 0; at < length_in(batch, tensor->lengths); at++)
            if (number_in(&batch.tensors[index], at) != tensor->padding)
                printf(" %g", number_in(&batch.tensors[index], at));
        putchar('\n');
    }
    putchar('\n');
}

static void print_heading(data_row row, int64_t number) {
    int64_t scored = 0, documents = 0;
    for (int32_t at = 0; at < row.length; at++) {
        scored += row.targets[at] != STC_IGNORE;
        documents += row.positions && !row.positions[at];
    }
    printf("row %" PRId64 ": %s, %s%s%s\n", number, stc_format_amount(row.length, "input").text,
           stc_format_amount(scored, "target").text, documents ? ", " : "",
           documents ? stc_format_amount(documents, "document").text : "");
}

static stc_status print_row(printer *p, stc_batch batch, int64_t number) {
    data_row row = {data_of(batch, STC_INPUT_IDS), data_of(batch, STC_TARGETS),
                    data_of(batch, STC_POSITIONS), length_in(batch, STC_LENGTHS)};
    const int32_t *source = data_of(batch, STC_SOURCE_IDS);
    if (!row.inputs || !row.targets)
        return stc_fail(STC_INVALID, "--show cannot print this task's rows as text; add --json");
    print_heading(row, number);
    if (source)
        STC_TRY(print_unscored(p, source, length_in(batch, STC_SOURCE_LENGTHS)));
    if (!p->scores_tokens) {
        STC_TRY(print_unscored(p, row.inputs, row.length));
        print_numbers(p, batch);
        return STC_OK;
    }
    for (int32_t first = 0, count = 0; first < row.length; count++) {
        data_row document = document_of(row, first);
        if (count)
            printf("row %" PRId64 ", document %d:\n", number, count + 1);
        STC_TRY(print_document(p, document));
        first += document.length;
    }
    return STC_OK;
}

static stc_status print_rows(printer *p, stc_dataset *dataset, int64_t count) {
    for (int64_t index = 0; index < count; index++) {
        stc_batch batch;
        STC_TRY(stc_dataset_stored_batch(dataset, index, 1, &batch));
        STC_TRY(print_row(p, batch, index + 1));
    }
    return STC_OK;
}

stc_status rows_print(const engine *e, stc_dataset *dataset, int64_t count) {
    printer p = {.tokenizer = e->tokenizer,
                 .masked = e->language_model.masked,
                 .scores_tokens = !engine_format(e) || e->language_model.has_language_head,
                 .format = shapes_format(e)};
    if (e->tokenizer)
        STC_TRY(stc_decoder_create(e->tokenizer, false, &p.decoder));
    stc_status status = print_rows(&p, dataset, count);
    stc_decoder_destroy(p.decoder);
    return status;
}

static json_t *list_numbers(const stc_batch_tensor *tensor, int32_t count) {
    if (tensor->type.dtype == STC_I32)
        return result_integers(tensor->data, count);
    json_t *numbers = json_array();
    for (int32_t at = 0; at < count; at++)
        json_array_append_new(numbers, result_number(number_in(tensor, at)));
    return numbers;
}

stc_status rows_list(const engine *e, stc_dataset *dataset, int64_t count, json_t *array) {
    stc_record_format format = shapes_format(e);
    for (int64_t row = 0; row < count; row++) {
        stc_batch batch;
        STC_TRY(stc_dataset_stored_batch(dataset, row, 1, &batch));
        json_t *listed = json_object();
        for (int index = 0; index < STC_MOST_RECORD_TENSORS; index++) {
            const stc_record_tensor *tensor = &format.tensors[index];
            if (tensor->name && !tensor->is_computed)
                json_object_set_new(
                    listed, tensor->name,
                    list_numbers(&batch.tensors[index], length_in(batch, tensor->lengths)));
        }
        const int32_t *positions = data_of(batch, STC_POSITIONS);
        if (positions)
            json_object_set_new(
                listed, STC_POSITIONS,
                result_integers(positions, length_in(batch, shapes_row_lengths(e))));
        json_array_append_new(array, listed);
    }
    return STC_OK;
}
