#include "cli/report/rows.h"

#include "cli/output/results.h"

#include <inttypes.h>
#include <string.h>

typedef struct printer {
    const stc_tokenizer *tokenizer;
    stc_decoder *decoder; // with none, tokens are shown as numbers
    bool marking;
} printer;

// A language model's.
typedef struct data_row {
    const int32_t *inputs, *targets;
    const int32_t *positions; // NULL unless rows are packed
    int32_t length;
} data_row;

static data_row first_row_of(stc_batch batch) {
    return (data_row){batch.tensors[0].data, batch.tensors[1].data,
                      batch.count > 3 ? batch.tensors[3].data : NULL,
                      *(const int32_t *)batch.tensors[2].data};
}

static void mark(printer *p, bool scored) {
    if (scored != p->marking)
        fputs(scored ? "«" : "»", stdout);
    p->marking = scored;
}

static stc_status print_token(printer *p, int32_t token, int32_t target, bool last) {
    mark(p, target != STC_IGNORE);
    const char *text = NULL;
    int64_t size = 0;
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
static stc_status print_document(printer *p, data_row row, bool masked) {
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

static stc_status print_row(printer *p, data_row row, int64_t number, bool masked) {
    int64_t scored = 0, documents = 0;
    for (int32_t at = 0; at < row.length; at++) {
        scored += row.targets[at] != STC_IGNORE;
        documents += row.positions && !row.positions[at];
    }
    printf("row %" PRId64 ": %s, %s%s%s\n", number, stc_format_amount(row.length, "input").text,
           stc_format_amount(scored, "target").text, documents ? ", " : "",
           documents ? stc_format_amount(documents, "document").text : "");
    for (int32_t first = 0, count = 0; first < row.length; count++) {
        data_row document = document_of(row, first);
        if (count)
            printf("row %" PRId64 ", document %d:\n", number, count + 1);
        STC_TRY(print_document(p, document, masked));
        first += document.length;
    }
    return STC_OK;
}

static stc_status print_rows(printer *p, stc_dataset *dataset, int64_t count, bool masked) {
    for (int64_t index = 0; index < count; index++) {
        stc_batch batch;
        STC_TRY(stc_dataset_batch(dataset, index, 1, &batch));
        STC_TRY(print_row(p, first_row_of(batch), index + 1, masked));
    }
    return STC_OK;
}

stc_status rows_print(const engine *e, stc_dataset *dataset, int64_t count) {
    printer p = {.tokenizer = e->tokenizer};
    if (e->tokenizer)
        STC_TRY(stc_decoder_create(e->tokenizer, false, &p.decoder));
    stc_status status = print_rows(&p, dataset, count, e->language_model.masked);
    stc_decoder_destroy(p.decoder);
    return status;
}

stc_status rows_list(stc_dataset *dataset, int64_t count, json_t *array) {
    for (int64_t index = 0; index < count; index++) {
        stc_batch batch;
        STC_TRY(stc_dataset_batch(dataset, index, 1, &batch));
        data_row row = first_row_of(batch);
        json_t *listed = json_pack("{so so}", "input_ids", result_integers(row.inputs, row.length),
                                   "targets", result_integers(row.targets, row.length));
        if (row.positions)
            json_object_set_new(listed, "positions", result_integers(row.positions, row.length));
        json_array_append_new(array, listed);
    }
    return STC_OK;
}
