// An entry of the cache of tokens, behind its header. That is made to fit, unless a second part
// replaces it.
#include "fuzz/target.h"

#include "base/integer.h"
#include "io/data/cache/corpus_index.h"

#include <stdio.h>

enum { FILES = 3, MOST_TOKENS = 256 };

static const char *const paths[FILES] = {"a.text", "b.bin", "c.jsonl"};
static const stc_cache_folder folder = {".", INT64_MAX};
static const stc_cache_key key = {1, 2};
static stc_tokenizer *tokenizer;

static stc_path path_of_entry(void) {
    stc_path path;
    REQUIRE_OK(stc_cache_path(folder, key, STC_CACHE_ENTRY, &path));
    return path;
}

static void prepare(void) {
    REQUIRE_OK(stc_tokenizer_open("bytes", &tokenizer));
    put_file(paths[0], text_of("some text"));
    put_file(paths[1], (bytes){"\1\0\2\0", 4});
    put_file(paths[2], formatted_json("{'text': 'a long one', 'id': 1}\n{'text': 'ab'}"));
    stc_dataset_options options = {.row_length = 4, .tokenizer = tokenizer};
    stc_corpus corpus = {0};
    stc_open_context context = {.options = &options};
    stc_spill *parts[STC_CORPUS_PARTS];
    stc_cache_contents all = {.bulk = (const stc_spill *const *)parts, STC_CORPUS_PARTS};
    stc_cache_claim claim;
    REQUIRE_OK(stc_corpus_open(&corpus, paths, FILES, &options));
    stc_corpus_parts(&corpus, parts);
    REQUIRE_OK(stc_corpus_index_write(&corpus, &all.index));
    REQUIRE_OK(stc_cache_claim_take(&context, folder, key, &claim));
    REQUIRE_OK(stc_cache_entry_write(&context, &claim, key, &all));
    stc_cache_claim_publish(&claim, path_of_entry().text);
    stc_buffer_clear(&all.index);
    stc_corpus_close(&corpus);
    bytes entry = contents(path_of_entry().text);
    ADD_SEED({entry.data + sizeof(stc_cache_header), entry.size - sizeof(stc_cache_header)});
}

static void put_entry(const input *in) {
    bytes body = in->parts[0];
    stc_cache_header header = {.key = key};
    memcpy(header.magic, "stagecoach cache", sizeof header.magic);
    stc_cache_sum_block(&header.sum, 0, body.data, (int64_t)body.size);
    bytes start = in->count > 1 ? in->parts[1] : (bytes){(const char *)&header, sizeof header};
    FILE *file = fopen(path_of_entry().text, "wb");
    REQUIRE(file);
    fwrite(start.data, 1, start.size, file);
    fwrite(body.data, 1, body.size, file);
    REQUIRE(!fclose(file));
}

// Whatever the index describes is there to be read.
static void read_everything(const stc_corpus *corpus) {
    const stc_records *records = &corpus->records;
    int32_t ids[MOST_TOKENS];
    stc_cursor cursor = {0};
    int64_t count = stc_min(corpus->stream.tokens, MOST_TOKENS);
    REQUIRE_OK(
        stc_id_stream_read(&corpus->stream, &cursor, corpus->stream.tokens - count, count, ids));
    stc_cursor_close(&cursor);
    if (records->tokens)
        REQUIRE_OK(stc_records_read(&records->ids, records->tokens - 1, 1, ids));
    if (records->count)
        REQUIRE_OK(stc_records_find(records, records->count - 1, 1, &(stc_record_entry){0}));
    REQUIRE(!records->overlong.count || strlen(records->overlong.first) >= strlen(paths[1]));
    for (int index = 0; index < records->ignored_keys.count; index++)
        REQUIRE(strlen(records->ignored_keys.items[index]) < MOST_INPUT_BYTES);
}

static bool run(const input *in) {
    stc_source_file files[FILES];
    stc_corpus corpus = {.options.vocabulary = INT64_MAX, .files = files, .file_count = FILES};
    stc_open_context context = {.options = &corpus.options, .heap = &corpus.heap};
    stc_cache_entry entry;
    corpus.stream.options = &corpus.options;
    for (int index = 0; index < FILES; index++)
        REQUIRE_OK(stc_source_file_open(paths[index], &files[index]));
    put_entry(in);
    REQUIRE_OK(stc_open_context_begin(&context, (stc_names){0}));
    REQUIRE_OK(stc_cache_entry_open(&context, folder, key, &entry));
    stc_pool_destroy(context.pool);
    corpus.cache_entry = entry.file;
    bool is_taken = entry.file.path && accepted(stc_corpus_index_read(&corpus, &entry));
    if (is_taken)
        read_everything(&corpus);
    stc_buffer_clear(&entry.index);
    stc_corpus_close(&corpus);
    return is_taken;
}

const target cache_target = {"cache", "\1 \2 \4 \377\377\377\377 \177 line", prepare, run};
