#include "io/data/mixture/components.h"

#include "base/integer.h"
#include "base/memory.h"
#include "io/data/masking.h"
#include "io/data/mixture/component_files.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// ---- Facts ----

static void add_count(stc_record_count *sum, stc_record_count more) {
    sum->first = sum->count ? sum->first : more.first;
    sum->count += more.count;
}

static void add_facts(stc_dataset_facts *facts, const stc_corpus *corpus) {
    const stc_records *records = &corpus->records;
    add_count(&facts->prepacked, records->prepacked);
    add_count(&facts->overlong, records->overlong);
    add_count(&facts->continued, records->continued);
    add_count(&facts->unscored, records->unscored);
    add_count(&facts->labelled, records->labelled);
    facts->has_chats |= records->has_chats;
    facts->is_also_held_out |= corpus->is_also_held_out;
    facts->unchecked_tokens += corpus->unchecked_tokens;
}

// ---- The shape of rows ----

static stc_status frame_stream(stc_components *components) {
    const stc_dataset_options *options = components->options;
    STC_TRY(stc_masking_check(options));
    stc_token_frame frame = components->frame = stc_tokenizer_frame(options->tokenizer);
    STC_TRY(stc_check_vocabulary(options, frame.before, frame.before_count));
    STC_TRY(stc_check_vocabulary(options, frame.after, frame.after_count));
    components->stride -= frame.before_count + frame.after_count;
    STC_REQUIRE(components->stride > 0,
                "a row of %" PRId64 " tokens has no room beside the %d that frame it; make rows "
                "longer",
                components->facts.row_length, frame.before_count + frame.after_count);
    return STC_OK;
}

// A format's rows are padded to the widths of their own corpus, so all get the widest.
static void choose_widths(stc_components *components) {
    stc_row_widths *widths = &components->facts.widths;
    if (!components->options->format) {
        *widths = (stc_row_widths){{components->facts.row_length}};
        return;
    }
    for (stc_component *each = components->items; each < components->items + components->count;
         each++)
        for (int index = 0; index < each->corpus.layout.lengths_count; index++)
            widths->of[index] =
                stc_max(stc_max(widths->of[index], 1), each->corpus.records.widths.of[index]);
    for (int index = 0; index < components->count; index++)
        components->items[index].corpus.records.widths = *widths;
}

static stc_status shape_rows(stc_components *components) {
    const stc_dataset_options *options = components->options;
    stc_dataset_facts *facts = &components->facts;
    const stc_records *longest = &components->items[0].corpus.records;
    const stc_corpus *streamed = NULL;
    for (int index = 0; index < components->count; index++) {
        const stc_corpus *corpus = &components->items[index].corpus;
        longest = corpus->records.longest_row > longest->longest_row ? &corpus->records : longest;
        streamed = !streamed && corpus->stream.tokens ? corpus : streamed;
    }
    int64_t least =
        streamed || options->pack ? stc_min(STC_STREAM_ROW_LENGTH, options->positions) : 1;
    facts->row_length = components->stride =
        options->row_length ? options->row_length : stc_max(longest->longest_row, least);
    choose_widths(components);
    if (!options->row_length && longest->longest_row == facts->row_length)
        facts->longest_record = stc_heap_string(
            &components->heap, stc_record_place_describe(longest->longest_place).text);
    if (streamed && options->masked)
        STC_TRY(stc_status_wrap(frame_stream(components), "%s", streamed->files[0].path));
    return stc_heap_status(&components->heap);
}

// ---- The split ----

static int compare_first_files(const void *one, const void *other) {
    return strcmp((*(stc_component *const *)one)->corpus.files[0].path,
                  (*(stc_component *const *)other)->corpus.files[0].path);
}

static stc_status draw_split(stc_components *components) {
    const stc_tokenizer *tokenizer = components->options->tokenizer;
    bool has_end = tokenizer && stc_tokenizer_role(tokenizer, STC_TOKEN_END) != STC_NO_TOKEN;
    stc_component *sorted[STC_MOST_COMPONENTS];
    for (int index = 0; index < components->count; index++)
        sorted[index] = &components->items[index];
    qsort((void *)sorted, (size_t)components->count, sizeof(stc_component *), compare_first_files);
    int64_t records = 0, tokens = 0;
    stc_file_kind before = STC_UNKNOWN_FILE;
    for (int index = 0; index < components->count; index++) {
        const stc_corpus *corpus = &sorted[index]->corpus;
        tokens += has_end && stc_files_are_separated(before, corpus->first_streamed);
        before = corpus->last_streamed ? corpus->last_streamed : before;
        sorted[index]->first_record = records;
        sorted[index]->first_token = tokens;
        records += corpus->records.read;
        tokens += corpus->stream.tokens;
    }
    stc_split *split = &components->split;
    STC_TRY(stc_split_draw(components->options, records, tokens, components->stride, split));
    components->facts.held_out_records = split->held_records;
    for (int index = 0; index < split->span_count; index++)
        components->facts.held_out_tokens += split->spans[index].end - split->spans[index].first;
    return STC_OK;
}

// ---- The whole ----

static stc_status read_corpora(stc_components *components, const char *const *paths, int path_count,
                               const stc_dataset_options *options) {
    int count = components->blend.count ? path_count : 1;
    components->items = STC_NEW(&components->heap, stc_component, count);
    STC_TRY(stc_heap_status(&components->heap));
    components->options = &components->items[0].corpus.options;
    for (int64_t index = 0, open_files = 0; index < count; index++) {
        stc_component *component = &components->items[components->count++];
        STC_TRY(stc_corpus_open(&component->corpus, paths + index, path_count / count, options));
        STC_REQUIRE(count == 1 || !component->corpus.is_also_held_out,
                    "%s has a weight, but all of it is held out; leave it out of one of the two",
                    paths[index]);
        component->path = stc_heap_string(&components->heap, paths[index]);
        stc_close_surplus_files(&component->corpus, &open_files);
        add_facts(&components->facts, &component->corpus);
    }
    return stc_heap_status(&components->heap);
}

stc_status stc_components_open(const char *const *paths, int path_count,
                               const stc_dataset_options *options,
                               stc_components **out_components) {
    stc_components *components = *out_components = stc_allocate(1, sizeof *components);
    if (!components)
        return stc_out_of_memory();
    components->users = 1;
    STC_TRY(stc_split_check(options));
    if (options->weights)
        STC_TRY(stc_blend_init(&components->blend, options->weights, path_count));
    if (path_count < 2)
        components->blend.count = 0;
    STC_TRY(read_corpora(components, paths, path_count, options));
    STC_TRY(stc_components_check_files(components));
    STC_TRY(shape_rows(components));
    for (int index = 0; index < components->count; index++)
        STC_TRY(stc_corpus_check_targets(&components->items[index].corpus,
                                         components->facts.row_length));
    return options->val_split > 0 ? draw_split(components) : STC_OK;
}

stc_components *stc_components_retain(stc_components *components) {
    components->users++;
    return components;
}

void stc_components_release(stc_components *components) {
    if (!components || --components->users)
        return;
    for (int index = 0; index < components->count; index++)
        stc_corpus_close(&components->items[index].corpus);
    stc_heap_clear(&components->heap);
    stc_free(components);
}
