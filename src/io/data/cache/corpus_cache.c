#include "io/data/cache/corpus_cache.h"

#include "base/integer.h"
#include "io/data/cache/cache.h"
#include "io/data/cache/corpus_index.h"
#include "io/data/digest.h"

typedef struct cached_corpus {
    stc_corpus *corpus;
    stc_open_context *context;
    stc_names paths;
    stc_corpus_tokenizer *tokenize;
    stc_spill *parts[STC_CORPUS_PARTS];
} cached_corpus;

// ---- Keys ----

static bool add_format(stc_cache_key *key, const stc_dataset_options *options) {
    const stc_record_format *format = options->format;
    if (!format->digest)
        return false;
    for (int index = 0; index < STC_MOST_RECORD_TENSORS && format->tensors[index].name; index++) {
        const stc_record_tensor *tensor = &format->tensors[index];
        double form[] = {tensor->dtype, tensor->padding, tensor->is_target, tensor->is_computed};
        stc_cache_key_add(key, form, sizeof form);
        stc_cache_key_add_text(key, tensor->name);
        stc_cache_key_add_text(key, tensor->lengths);
    }
    stc_cache_key_add_number(key, format->documents);
    stc_cache_key_add_number(key, (int64_t)format->digest(options->format_context));
    return stc_cache_key_add_code(key, (uintptr_t)format->encode);
}

// False if the result depends on something that cannot be told.
static bool add_options(stc_cache_key *key, const stc_corpus *corpus) {
    const stc_dataset_options *options = &corpus->options;
    int64_t numbers[] = {options->vocabulary,
                         options->overlong,
                         options->pack,
                         options->other_row_length,
                         corpus->records.rules.has_template,
                         options->tokenizer ? (int64_t)stc_tokenizer_digest(options->tokenizer)
                                            : 0};
    stc_cache_key_add(key, numbers, sizeof numbers);
    return stc_cache_key_add_reader(key, options) && (!options->format || add_format(key, options));
}

// These two are in an entry's key only if they made a difference. A resumed run asks for the row
// length that its first start only found, and some templates change with the day.
enum { BY_ROW_LIMIT = 1, BY_CHAT = 2, BY_BOTH = BY_ROW_LIMIT | BY_CHAT };

static stc_cache_key key_of_variant(stc_cache_key key, const stc_corpus *corpus, int variant) {
    const stc_chat *chat = variant & BY_CHAT ? corpus->records.rules.chat : NULL;
    stc_cache_key_add_number(&key, variant);
    stc_cache_key_add_number(&key, variant & BY_ROW_LIMIT ? stc_row_limit(&corpus->options) : 0);
    stc_cache_key_add_number(&key, chat ? (int64_t)stc_chat_digest(chat) : 0);
    stc_cache_key_add_text(&key, chat ? stc_chat_date(chat) : NULL);
    return key;
}

static int variant_of(const stc_records *records) {
    return (records->overlong.count || records->continued.count ? BY_ROW_LIMIT : 0) |
           (records->has_chats ? BY_CHAT : 0);
}

// ---- A hit ----

static stc_status read_if_suitable(stc_corpus *corpus, const stc_cache_entry *entry, int variant) {
    const stc_records *records = &corpus->records;
    STC_TRY(stc_corpus_index_read(corpus, entry));
    STC_REQUIRE(variant & BY_ROW_LIMIT || stc_max(records->longest_row, records->longest_needed) <=
                                              stc_row_limit(&corpus->options),
                "the entry has longer rows");
    return STC_OK;
}

// Reading an index takes no memory but the heap's, so a copy of the corpus can undo it.
static stc_status restore(stc_corpus *corpus, const stc_cache *cache, stc_cache_entry *entry,
                          int variant) {
    stc_corpus before = *corpus;
    corpus->files = cache->files;
    corpus->file_count = cache->file_count;
    stc_status status = read_if_suitable(corpus, entry, variant);
    if (status) {
        before.heap = corpus->heap;
        *corpus = before;
        return stc_status_ignore(status, STC_INVALID);
    }
    corpus->cache_entry = entry->file;
    entry->file = (stc_source_file){0};
    return STC_OK;
}

static stc_status find(void *subject, const stc_cache *cache, bool *out_found) {
    stc_corpus *corpus = ((cached_corpus *)subject)->corpus;
    for (int variant = BY_BOTH; variant >= 0 && !*out_found; variant--) {
        stc_cache_entry entry;
        stc_cache_key key = key_of_variant(cache->key, corpus, variant);
        STC_TRY(stc_cache_entry_open(cache->context, cache->folder, key, &entry));
        stc_status status = entry.file.path ? restore(corpus, cache, &entry, variant) : STC_OK;
        stc_cache_entry_close(&entry);
        STC_TRY(status);
        *out_found = corpus->cache_entry.path;
    }
    return STC_OK;
}

// ---- A miss ----

static stc_status make(void *subject) {
    cached_corpus *c = subject;
    return c->tokenize(c->corpus, c->context, c->paths);
}

static int64_t bytes_so_far(const void *subject) {
    const cached_corpus *c = subject;
    int64_t bytes = 0;
    for (int index = 0; index < STC_CORPUS_PARTS; index++)
        bytes += c->parts[index]->size;
    return bytes;
}

static bool keep_going(void *subject) {
    const stc_open_context *context = subject;
    const stc_dataset_options *options = context->options;
    return options->progress(options->context, context->total_bytes, context->total_bytes);
}

static stc_status describe(void *subject, const stc_cache *cache, stc_cache_key *out_key,
                           stc_cache_contents *out_contents) {
    cached_corpus *c = subject;
    if (!cache->has_token_files)
        STC_TRY(stc_corpus_remember_digest(c->corpus, keep_going, c->context));
    *out_key = key_of_variant(cache->key, c->corpus, variant_of(&c->corpus->records));
    out_contents->bulk = (const stc_spill *const *)c->parts;
    out_contents->bulk_count = STC_CORPUS_PARTS;
    return stc_corpus_index_write(c->corpus, &out_contents->index);
}

// ---- The whole ----

static bool stop_soon(void *context, int64_t done, int64_t total) {
    (void)total;
    return !done && --*(int *)context;
}

// Finding the key reads all of the files, which a mistake at their start should not wait for.
static stc_status try_start(const cached_corpus *c) {
    enum { LARGE_BYTES = 1 << 30, MOST_REPORTS = 16 };
    if (c->context->total_bytes < LARGE_BYTES)
        return STC_OK;
    stc_corpus trial = {.options = c->corpus->options};
    trial.options.progress = stop_soon;
    trial.options.context = &(int){MOST_REPORTS};
    trial.stream.options = &trial.options;
    stc_open_context context = *c->context;
    context.options = &trial.options;
    context.heap = &trial.heap;
    stc_status status = c->tokenize(&trial, &context, c->paths);
    stc_corpus_close(&trial);
    return stc_status_ignore(status, STC_FAILED);
}

stc_status stc_corpus_tokenize_once(stc_corpus *corpus, stc_open_context *context, stc_names paths,
                                    stc_corpus_tokenizer *tokenize) {
    if (corpus->records.rules.visitor || !stc_cache_suits(context))
        return tokenize(corpus, context, paths);
    STC_TRY(stc_record_rules_init(&corpus->records.rules, &corpus->options));
    cached_corpus c = {corpus, context, paths, .tokenize = tokenize};
    stc_corpus_parts(corpus, c.parts);
    stc_cached_work work = {.variant = key_of_variant((stc_cache_key){0}, corpus, BY_BOTH),
                            .subject = &c,
                            .find = find,
                            .make = make,
                            .describe = describe,
                            .bytes_so_far = bytes_so_far};
    if (!add_options(&work.key, corpus))
        return tokenize(corpus, context, paths);
    STC_TRY(try_start(&c));
    return stc_cache_run(context, &corpus->options, paths, &work);
}
