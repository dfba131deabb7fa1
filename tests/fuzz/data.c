// The first part's characters choose the options, and the name of the file that each later part is.
#include "fuzz/small_tokenizers.h"

#include "base/integer.h"

#include <stdio.h>
#include <stdlib.h>
#include <zstd.h>

enum { TOKENIZER, ROW_LENGTH, OVERLONG_AND_PACK, MOVED, FIRST_NAME };
enum { OVERLONG_RULES = STC_OVERLONG_SPLIT + 1 };
enum { BYTES, QWEN, LLAMA, BERT, NO_TOKENIZER, TOKENIZERS };
enum { MOST_FILES = 3, BATCH_ROWS = 2, MOST_BATCHES = 8, VOCABULARY = 300, WINDOW_BYTES = 1 << 20 };

static const char *const extensions[] = {"txt", "jsonl", "json", "bin", "csv"};

static stc_tokenizer *tokenizers[TOKENIZERS];

static int choice(const input *in, size_t place, int count) {
    return place < in->parts[0].size ? (uint8_t)(in->parts[0].data[place] - '0') % count : 0;
}

// ---- Seeds ----

static bytes in_utf16(const char *ascii, bool big) {
    FILE *file = fopen("seed", "wb");
    REQUIRE(file);
    fputs(big ? "\xfe\xff" : "\xff\xfe", file);
    for (; *ascii; ascii++)
        fprintf(file, "%c%c", big ? 0 : *ascii, big ? *ascii : 0);
    fclose(file);
    return contents("seed");
}

// With no checksum, so that a mutation of it reaches the readers.
static bytes in_zstd(bytes plain) {
    char frame[1024];
    size_t size = ZSTD_compress(frame, sizeof frame, plain.data, plain.size, 1);
    REQUIRE(!ZSTD_isError(size));
    put_file("seed", (bytes){frame, size});
    return contents("seed");
}

static bytes as_token_file(bytes text) {
    stc_dataset *dataset = NULL;
    put_file("seed", text);
    REQUIRE_OK(stc_dataset_open(&(const char *){"seed"}, 1,
                                &(stc_dataset_options){.tokenizer = tokenizers[BYTES]}, &dataset));
    REQUIRE_OK(stc_dataset_write_tokens(dataset, "seed.bin"));
    stc_dataset_close(dataset);
    return contents("seed.bin");
}

static void add_seeds_of_other_trainers(void) {
    bytes packed =
        formatted_json("{'input_ids': [1, 2, 3, 4], 'position_ids': [0, 1, 0, 1], "
                       "'assistant_masks': [0, 1, 1, 1]}\n"
                       "{'input_ids': [1, 2, 3, 4, 5, 6], 'seq_lengths': [4, 2], 'weight': 1}");
    bytes tasks = formatted_json(
        "{'instruction': 'a', 'input': 'e', 'output': 'the', 'history': [['a', 'a']]}\n"
        "{'segments': [{'label': false, 'text': 'a'}, {'label': true, 'text': 'the'}]}\n"
        "{'messages': [{'role': 'assistant', 'content': 'a', 'weight': 0}], 'system': 'e'}\n"
        "{'text': 'the a the a', 'x': ['\\ud83d', 1e999], 'x': 1}");
    bytes table = text_of("Title\r\nprompt;completion;id\r\n\"a;\n\"\"\";the\";1\r\n;;\r\na;a\r\n");
    bytes lists = text_of("sep=,\ntext, input_ids\nthe a the a,\n, \"[1, 2, 3]\"\n");
    bytes flattened = formatted_json(
        "{'input_ids': [[1, 2, 3, 4, 5]], 'position_ids': [[0, 1, 2, 0, 1]], 'seq_idx': [[0]]}\n"
        "{'input_ids': [1, 2], 'seq_lengths': [2]}\n{'text': 'a'}\n{'text': ''}\n{'text': 'a e'}");
    ADD_SEED(text_of("01301"), packed);
    ADD_SEED(text_of("02501"), packed);
    ADD_SEED(text_of("12701"), flattened);
    ADD_SEED(text_of("337010"), flattened, text_of("the a the"));
    ADD_SEED(text_of("13401"), tasks);
    ADD_SEED(text_of("11301"), tasks);
    ADD_SEED(text_of("10000"), tasks);
    ADD_SEED(text_of("10004"), in_utf16(table.data, false));
    ADD_SEED(text_of("32304"), lists);
    ADD_SEED(text_of("000z4"), text_of("prompt,completion\n\"a\n\"\"b\",c\"\nd,\"e,\"\n"));
    ADD_SEED(text_of("00000"), text_of("text\tid\nthe a\t1\n"));
}

static void prepare(void) {
    const bytes files[] = {[QWEN] = qwen_like(), [LLAMA] = llama_like(), [BERT] = bert_like()};
    REQUIRE_OK(stc_tokenizer_open("bytes", &tokenizers[BYTES]));
    for (int index = QWEN; index <= BERT; index++) {
        put_file("seed", files[index]);
        REQUIRE_OK(stc_tokenizer_open("seed", &tokenizers[index]));
    }
    bytes plain = text_of("\xef\xbb\xbfthe a é\r\n\r\naaa the 猫.\n"),
          tokens = as_token_file(plain);
    bytes texts = formatted_json("{'text': 'the a the', 'x': NaN}\r\n\n{'text': 'a \\u00e9 a'}");
    bytes ids = formatted_json("[{'input_ids': [1, 2, 3, 0], 'labels': [-100, 2, 4, 0], "
                               "'attention_mask': [1, 1, 1, 0]},\n {'input_ids': [5, 6]}]");
    bytes chats = formatted_json(
        "{'messages': [{'role': 'user', 'content': [{'type': 'text', 'text': 'a'}]}, "
        "{'role': 'assistant', 'content': ' the '}]}\n{'prompt': 'a', 'completion': 'the'}\n"
        "{'system': 'e', 'conversations': [{'from': 'gpt', 'value': 'a'}]}\n"
        "{'prompt': [{'role': 'user', 'content': 'a'}], "
        "'completion': [{'role': 'assistant', 'content': 'a'}]}\n");
    ADD_SEED(text_of("01000"), plain);
    ADD_SEED(text_of("1100030"), plain, tokens, in_utf16("the a\ra", true));
    ADD_SEED(text_of("22001"), in_utf16(texts.data, false));
    ADD_SEED(text_of("320010"), texts, plain);
    ADD_SEED(text_of("30002"), ids);
    ADD_SEED(text_of("411023"), ids, (bytes){tokens.data + 1024, tokens.size - 1024});
    ADD_SEED(text_of("10001"), chats);
    ADD_SEED(text_of("20201"), chats);
    ADD_SEED(text_of("000z2"), ids);
    ADD_SEED(text_of("100010"), in_zstd(texts), in_zstd(in_utf16("the a\r\na", false)));
    add_seeds_of_other_trainers();
}

// ---- Reading ----

static bool open_files(const input *in, const char *const *paths, stc_dataset **out_dataset) {
    static const int64_t row_lengths[] = {0, 2, 5, 64};
    int tokenizer = choice(in, TOKENIZER, TOKENIZERS);
    stc_dataset_options options = {
        .batch_rows = BATCH_ROWS,
        .row_length = row_lengths[choice(in, ROW_LENGTH, STC_COUNT(row_lengths))],
        .vocabulary = VOCABULARY,
        .overlong = (stc_overlong)choice(in, OVERLONG_AND_PACK, OVERLONG_RULES),
        .tokenizer = tokenizers[tokenizer],
        .chat.template_name = tokenizer == LLAMA ? "llama3" : "chatml",
        .masked = tokenizer == BERT,
        .shuffle = true,
        .pack = choice(in, OVERLONG_AND_PACK, 2 * OVERLONG_RULES) >= OVERLONG_RULES,
    };
    return accepted(
        stc_dataset_open(paths, (int)stc_min(in->count - 1, MOST_FILES), &options, out_dataset));
}

// Each document's count up from 0, and no row has more documents than a trainer is told.
static void check_positions(stc_dataset_facts facts, const int32_t *positions, int32_t length) {
    int64_t documents = 0;
    for (int64_t at = 0; at < facts.row_length; at++) {
        REQUIRE(!positions[at] || (at && at < length && positions[at] == positions[at - 1] + 1));
        documents += at < length && !positions[at];
    }
    REQUIRE(documents <= facts.row_statistics.most_documents);
}

// What a model is given can index its tables.
static void read_rows(stc_dataset *dataset) {
    stc_dataset_facts facts = stc_dataset_describe(dataset);
    REQUIRE(facts.rows - facts.records + facts.documents > facts.unscored.count &&
            !facts.unchecked_tokens);
    for (int64_t first = 0; first < stc_min(facts.rows, MOST_BATCHES); first++) {
        stc_batch batch;
        REQUIRE_OK(stc_dataset_batch(dataset, first * BATCH_ROWS, BATCH_ROWS, &batch));
        const int32_t *ids = batch.tensors[0].data, *targets = batch.tensors[1].data;
        const int32_t *lengths = batch.tensors[2].data;
        REQUIRE(batch.count == 3 + facts.has_positions);
        for (int row = 0; facts.has_positions && row < BATCH_ROWS; row++)
            check_positions(facts, (const int32_t *)batch.tensors[3].data + row * facts.row_length,
                            lengths[row]);
        for (int64_t at = 0; at < BATCH_ROWS * facts.row_length; at++) {
            int32_t length = lengths[at / facts.row_length];
            REQUIRE(length >= 1 && length <= facts.row_length && (uint32_t)ids[at] < VOCABULARY);
            REQUIRE(targets[at] == STC_IGNORE ||
                    ((uint32_t)targets[at] < VOCABULARY && at % facts.row_length < length));
        }
    }
}

// The caller frees them.
static bytes all_tokens(const stc_dataset *dataset) {
    int64_t count = stc_dataset_describe(dataset).tokens;
    int32_t *ids = calloc((size_t)count, sizeof *ids);
    REQUIRE_OK(stc_dataset_read_tokens(dataset, 0, count, ids));
    return (bytes){(const char *)ids, (size_t)count * sizeof *ids};
}

// Where spaces may stand in a file of records: before JSON, or as a line after a table's header.
static const char *find_gap(const char *path, bytes records) {
    static const char header[] = "prompt,completion\n";
    if (!records.size || memchr(records.data, '\r', records.size))
        return NULL;
    if (strstr(path, ".json"))
        return records.data[0] == '{' || records.data[0] == '[' ? records.data : NULL;
    bool is_table = strstr(path, ".csv") && records.size > strlen(header) &&
                    memcmp(records.data, header, strlen(header)) == 0;
    return is_table ? records.data + strlen(header) : NULL;
}

// Spaces before the first file's records bring the end of the reader's first window into them, and
// must change nothing. That takes long, so few inputs ask for it.
static void read_moved(const input *in, const char *const *paths, bytes expected) {
    static char moved[WINDOW_BYTES + MOST_INPUT_BYTES];
    bytes records = in->parts[1];
    const char *gap = find_gap(paths[0], records);
    if (choice(in, MOVED, 256) != 'z' - '0' || !gap)
        return;
    size_t before = (size_t)(gap - records.data);
    size_t spaces = WINDOW_BYTES - stc_random_derive(0, records.size) % records.size;
    memcpy(moved, records.data, before);
    memset(moved + before, ' ', spaces);
    moved[before + spaces - 1] = '\n';
    memcpy(moved + before + spaces, gap, records.size - before);
    put_file(paths[0], (bytes){moved, spaces + records.size});
    stc_dataset *dataset = NULL;
    REQUIRE(open_files(in, paths, &dataset));
    bytes tokens = all_tokens(dataset);
    REQUIRE(same_bytes(tokens, expected));
    free((void *)tokens.data);
    stc_dataset_close(dataset);
}

static bool run(const input *in) {
    char names[MOST_FILES][16];
    const char *paths[MOST_FILES];
    for (int file = 0; file < MOST_FILES; file++) {
        int kind = choice(in, FIRST_NAME + (size_t)file, STC_COUNT(extensions));
        snprintf(names[file], sizeof names[file], "%d.%s", file, extensions[kind]);
        paths[file] = names[file];
        put_optional_file(paths[file], in->parts[1 + file]);
    }
    stc_dataset *dataset = NULL;
    if (!open_files(in, paths, &dataset))
        return false;
    read_rows(dataset);
    bytes tokens = all_tokens(dataset);
    read_moved(in, paths, tokens);
    free((void *)tokens.data);
    stc_dataset_close(dataset);
    return true;
}

const target data_target = {
    "data",
    "text prompt completion messages conversations input_ids labels attention_mask token_type_ids "
    "role content from value system user assistant human gpt tools tool_calls reasoning_content "
    "instruction input output history segments label weight train assistant_masks position_ids "
    "seq_lengths chosen sep= , ; \t \" \\ud83d 1e999 "
    "<|im_end|> <|endoftext|> [SEP] [MASK] -Infinity \r \n \xef\xbb\xbf \xff\xfe \xd8\x3d \xc3 "
    "PAR1 "
    "\xa1\xd9\x34\x01",
    prepare,
    run,
};
