// A file of records under each task that has a format. The first part's characters choose the task,
// the limit, what becomes of an overlong record, and the kind of file.
#include "fuzz/target.h"

#include <math.h>
#include <stdlib.h>

enum { TASK, ROW_LENGTH, OVERLONG, KIND };
enum { MOST_TASKS = 8, MOST_ROWS = 8 };

static stc_language_model *models; // MOST_TASKS
static int model_count;
static stc_tokenizer *tokenizer;

static int choice(const input *in, size_t place, int count) {
    return place < in->parts[0].size ? (uint8_t)(in->parts[0].data[place] - '0') % count : 0;
}

// ---- Seeds ----

static const char *const seeds[][3] = {
    {"seq2seq", "0",
     "{'prompt': 'a b', 'completion': 'c', 'weight': 1}\n{'input_ids': [0, 1, 2], "
     "'attention_mask': [0, 1, 1], 'labels': [3, -100, 4, -100]}"},
    {"seq2seq", "1",
     "prompt;completion;input_ids;labels;attention_mask\na;b;;;\n;;[1, 2];[3];[1, 0]\n"},
    {"dpo", "0",
     "{'prompt': 'a', 'chosen': 'b', 'rejected': ''}\n{'chosen': 'a \\u00e9', 'rejected': 'a "
     "\\u00e8'}"},
    {"dpo", "0",
     "{'prompt': [{'role': 'user', 'content': 'a'}], 'system': 's', 'chosen': [{'role': "
     "'assistant', 'content': 'b'}], 'rejected': [{'role': 'assistant', 'content': 'c'}]}\n"
     "{'prompt': 'a', 'chosen': [{'role': 'user', 'content': 'a'}, {'role': 'assistant', "
     "'content': 'b'}], 'rejected': [{'role': 'user', 'content': 'a'}, {'role': 'assistant', "
     "'content': 'c'}]}\n{'chosen': 'ab', 'rejected': 'ac'}"},
    {"dpo", "1", "prompt,chosen,rejected\na,b,c\n,ab,ac\n"},
    {"classify", "0",
     "{'text': 'a b', 'text_pair': 'c', 'label': 1}\n{'text': 'a', 'label': 'LABEL_0', 'weight': "
     "0}"},
    {"classify", "1", "Text,label\na, 1.0\nb,+0e0\n"},
};

static void add_seeds_for(int model) {
    for (int index = 0; index < STC_COUNT(seeds); index++)
        for (int limit = 0; limit < 2 && strcmp(seeds[index][0], models[model].task->name) == 0;
             limit++)
            ADD_SEED(formatted_json("%d%d0%s", model, 2 * limit, seeds[index][1]),
                     formatted_json("%s", seeds[index][2]));
}

static void prepare(void) {
    REQUIRE_OK(stc_tokenizer_open("bytes", &tokenizer));
    models = calloc(MOST_TASKS, sizeof *models);
    REQUIRE(models);
    put_file("t5.json", formatted_json("{'model_type': 't5', 'vocab_size': 256, 'num_layers': 1}"));
    for (const stc_task *const *each = stc_tasks(); *each; each++) {
        if (!(*each)->format)
            continue;
        REQUIRE(model_count < MOST_TASKS);
        const char *source = (*each)->backbones == STC_ENCODER_DECODER ? "t5.json" : "tiny";
        REQUIRE_OK(stc_language_model_open(source, &(stc_language_model_options){.task = *each},
                                           &models[model_count]));
        add_seeds_for(model_count++);
    }
}

// ---- Reading ----

static int32_t length_in(stc_batch batch, const char *name) {
    for (int index = 0; name && index < batch.count; index++)
        if (strcmp(batch.tensors[index].name, name) == 0)
            return *(const int32_t *)batch.tensors[index].data;
    return 1;
}

// What a model is given is finite, and can index its tables.
static void check_row(const stc_record_format *format, stc_batch batch) {
    for (int index = 0; index < STC_MOST_RECORD_TENSORS && format->tensors[index].name; index++) {
        const stc_record_tensor *declared = &format->tensors[index];
        const stc_tensor tensor = {batch.tensors[index].type, (void *)batch.tensors[index].data};
        int64_t width = stc_type_elements(tensor.type),
                length = length_in(batch, declared->lengths);
        REQUIRE(length >= 1 && length <= width);
        for (int64_t at = 0; at < width; at++) {
            double number = stc_tensor_get(&tensor, at);
            REQUIRE(isfinite(number) && (at < length || number == declared->padding));
            REQUIRE(declared->dtype == STC_F32 || number == declared->padding ||
                    (number >= 0 && number < STC_BYTE_TOKENS));
        }
    }
}

static bool run(const input *in) {
    static const int64_t row_lengths[] = {0, 1, 48};
    const char *path = choice(in, KIND, 2) ? "a.csv" : "a.jsonl";
    const stc_language_model *model = &models[choice(in, TASK, model_count)];
    stc_dataset_options options = {
        .row_length = row_lengths[choice(in, ROW_LENGTH, STC_COUNT(row_lengths))],
        .vocabulary = model->vocabulary,
        .overlong = (stc_overlong)choice(in, OVERLONG, STC_OVERLONG_SPLIT + 1),
        .tokenizer = tokenizer,
        .chat.template_name = "chatml",
        .format = model->task->format,
        .format_context = model,
        .other_task = stc_other_task,
    };
    put_file(path, in->parts[1]);
    accepted(stc_choose_task(NULL, &path, 1, NULL, &(const stc_task *){NULL}));
    stc_dataset *dataset = NULL;
    if (!accepted(stc_dataset_open(&path, 1, &options, &dataset)))
        return false;
    stc_record_format format = stc_record_format_adapt(options.format, model);
    for (int64_t row = 0; row < stc_dataset_describe(dataset).rows && row < MOST_ROWS; row++) {
        stc_batch batch;
        REQUIRE_OK(stc_dataset_stored_batch(dataset, row, 1, &batch));
        check_row(&format, batch);
    }
    stc_dataset_close(dataset);
    return true;
}

const target records_target = {
    "records",
    "text text_pair label prompt completion chosen rejected input_ids labels attention_mask "
    "decoder_input_ids role content system user assistant weight true null -100 1e999 -1.5e3 "
    "sep= , ; \t \" [ ] [{ \\ud83d \\u0000 \r \n",
    prepare,
    run,
};
