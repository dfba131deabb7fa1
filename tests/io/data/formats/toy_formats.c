#include "io/data/formats/toy_formats.h"

#include <stdio.h>

static void encode_review(stc_record *record, const void *context) {
    (void)context;
    stc_ids text = stc_record_tokens(record, "Review", STC_FRAMED);
    stc_record_append(record, "ids", text.ids, text.count);
    stc_record_set(record, "stars", stc_record_number(record, "stars"));
}

static void adapt_review(stc_record_format *format, const void *context) {
    format->tensors[1].dtype = context ? STC_I32 : STC_F32;
}

const stc_record_format review_format = {
    .keys = {{"Review", "stars"}},
    .tensors = {{"ids", STC_I32, .lengths = "lengths"},
                {"stars", .padding = STC_IGNORE, .is_target = true}},
    .encode = encode_review,
    .adapt = adapt_review,
};

// An overlong target loses its start.
static void encode_translation(stc_record *record, const void *context) {
    (void)context;
    bool has_ids = stc_record_has(record, "source_ids");
    stc_ids source = has_ids ? stc_record_ids(record, "source_ids")
                             : stc_record_tokens(record, "source", STC_BARE);
    stc_ids target = has_ids ? stc_record_labels(record, "target")
                             : stc_record_tokens(record, "target", STC_BARE);
    int64_t kept = stc_record_fit(record, "targets", target.count);
    stc_record_append(record, "ids", source.ids, source.count);
    stc_record_repeat(record, "halves", 0.5, source.count);
    stc_record_append(record, "targets", target.ids + target.count - kept, kept);
}

const stc_record_format translation_format = {
    .keys = {{"source", "target"}, {"source_ids", "target"}},
    .tensors = {{"ids", STC_I32, "lengths", .padding = 7},
                {"targets", STC_I32, "target lengths", .padding = STC_IGNORE, .is_target = true},
                {"halves", STC_F32, "lengths", .padding = -1}},
    .encode = encode_translation,
};

static void append_reply(stc_record *record, const char *key) {
    const char *prompt = stc_record_has(record, "question") ? "question" : NULL;
    stc_labelled_ids reply = stc_record_reply(record, prompt, key);
    int64_t inputs = reply.count ? reply.count - 1 : 0;
    stc_record_append(record, "ids", reply.ids, inputs);
    stc_record_append(record, "targets", reply.labels + 1, inputs);
    stc_record_end_document(record);
}

static void encode_preference(stc_record *record, const void *context) {
    (void)context;
    append_reply(record, "good");
    append_reply(record, "bad");
}

const stc_record_format preference_format = {
    .keys = {{"good", "bad"}},
    .tensors = {{"ids", STC_I32, .lengths = "lengths"},
                {"targets", STC_I32, "lengths", .padding = STC_IGNORE, .is_target = true},
                {"prior", STC_F32, .is_computed = true}},
    .documents = 2,
    .encode = encode_preference,
};

stc_dataset_options formatted(const stc_record_format *format) {
    stc_dataset_options options = chatting();
    options.format = format;
    options.batch_rows = 8;
    return options;
}

static void spell_tensor(FILE *stream, const stc_batch_tensor *tensor) {
    const stc_tensor numbers = {tensor->type, (void *)tensor->data};
    int64_t count = stc_type_elements(tensor->type), width = count / tensor->type.shape[0];
    fputs(tensor->name, stream);
    for (int64_t at = 0; at < count; at++) {
        fputs(at && at % width == 0 ? ", " : " ", stream);
        if (stc_tensor_get(&numbers, at) == STC_IGNORE)
            fputc('_', stream);
        else
            fprintf(stream, "%g", stc_tensor_get(&numbers, at));
    }
}

const char *spelled(stc_batch batch) {
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    for (int index = 0; index < batch.count; index++) {
        fputs(index ? "; " : "", stream);
        spell_tensor(stream, &batch.tensors[index]);
    }
    fclose(stream);
    return scratch_keep(text);
}

const char *spelled_rows(const char *path, const char *records, stc_dataset_options options) {
    put_json(path, records);
    stc_dataset *dataset = must_open(path, options);
    stc_batch batch;
    must_succeed(stc_dataset_stored_batch(dataset, 0, stc_dataset_describe(dataset).rows, &batch));
    return spelled(batch);
}
