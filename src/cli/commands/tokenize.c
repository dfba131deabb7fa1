#include "cli/commands/generate/prompt.h"
#include "cli/inputs/data.h"
#include "cli/inputs/mixing.h"
#include "cli/inputs/shapes.h"
#include "cli/output/console.h"
#include "cli/output/output_file.h"
#include "cli/output/paths.h"
#include "cli/output/results.h"
#include "cli/report/rows.h"
#include "cli/signals.h"

enum { PRINTED_TOKENS = 4096 };

static stc_status check_combinations(const settings *s) {
    if (!s->prompt == !s->data.count)
        return stc_fail(STC_INVALID, "tokenize needs either --text or --data");
    if (s->prompt && (s->out || s->show))
        return stc_fail(STC_INVALID, "--%s is for the rows of --data; put the text in a file",
                        s->out ? "out" : "show");
    if (s->prompt && (s->val_split > 0 || s->shows_held_out || s->columns))
        return stc_fail(STC_INVALID, "--%s is for --data, and not for --text",
                        s->columns          ? "columns"
                        : s->shows_held_out ? "held-out"
                                            : "val-split");
    if ((s->chat || s->system) && s->data.count)
        return stc_fail(STC_INVALID, "--%s is for --text; the chats in --data need no option",
                        s->chat ? "chat" : "system");
    if ((s->task || s->labels || s->source_len) && (!GIVEN(s, model) || s->prompt || s->out))
        return stc_fail(STC_INVALID, "--%s is for the rows that --model makes of --data; %s",
                        s->task     ? "task"
                        : s->labels ? "labels"
                                    : "source-len",
                        GIVEN(s, model) ? "--text and --out give plain tokens" : "add --model");
    return s->out ? output_check("--out", s->out, OUTPUT_TOKENS, s) : STC_OK;
}

// With no --model there is none, and so no limit on the tokens or the rows.
static stc_status open_tokenizer(engine *e, settings *s) {
    if (GIVEN(s, model))
        return engine_open(e, s, (stc_language_model_options){.without_weights = true});
    return engine_open_tokenizer(e, s);
}

static stc_status tokenize_text(const engine *e, const settings *s) {
    prompt typed = {0};
    stc_status status = prompt_encode(&typed, e, s, "--text");
    if (!status && s->json) {
        status =
            result_print(json_pack("{so}", "ids", result_integers(typed.ids.ids, typed.ids.count)));
    } else if (!status) {
        for (int64_t at = 0; at < typed.ids.count; at++)
            printf("%s%d", at ? " " : "", typed.ids.ids[at]);
        putchar('\n');
    }
    prompt_clear(&typed);
    return status;
}

// By hand, because there may be more than memory holds.
static stc_status print_ids(const stc_dataset *dataset, int64_t tokens) {
    fputs(", \"ids\": [", stdout);
    for (int64_t first = 0; first < tokens && !ferror(stdout); first += PRINTED_TOKENS) {
        int32_t ids[PRINTED_TOKENS];
        int64_t count = tokens - first < PRINTED_TOKENS ? tokens - first : PRINTED_TOKENS;
        STC_TRY(stc_dataset_read_tokens(dataset, first, count, ids));
        for (int64_t at = 0; at < count; at++)
            printf("%s%d", first + at ? ", " : "", ids[at]);
    }
    putchar(']');
    return STC_OK;
}

static stc_status report_as_json(const engine *e, const settings *s, stc_dataset *dataset,
                                 int64_t shown) {
    stc_dataset_facts facts = stc_dataset_describe(dataset);
    json_t *report =
        json_pack("{sI sI sI s[]}", "tokens", (json_int_t)facts.tokens, "rows",
                  (json_int_t)facts.rows, "seq_len", (json_int_t)facts.row_length, "shown");
    stc_status status = rows_list(e, dataset, shown, json_object_get(report, "shown"));
    if (!status) {
        putchar('{');
        json_dumpf(report, stdout, JSON_EMBED);
        status = s->out || engine_format(e) ? STC_OK : print_ids(dataset, facts.tokens);
        puts("}");
    }
    json_decref(report);
    return status;
}

static stc_status write_tokens(const settings *s, const stc_dataset *dataset) {
    stc_record_count labelled = stc_dataset_describe(dataset).labelled;
    if (labelled.count)
        return stc_fail(STC_INVALID,
                        "--out: a token file scores every token, unlike %s, first at %s; train "
                        "on the records themselves",
                        stc_format_amount(labelled.count, "record").text, labelled.first);
    signals_defer(); // so that no part of a file is left behind
    signals_ignore_failed_writes();
    STC_TRY(stc_folder_create(stc_path_parent(s->out).text));
    return stc_dataset_write_tokens(dataset, s->out);
}

static stc_status report(const engine *e, const settings *s, stc_dataset *dataset) {
    stc_dataset_facts facts = stc_dataset_describe(dataset);
    int64_t shown = s->show < facts.rows ? s->show : facts.rows;
    if (s->out)
        STC_TRY(write_tokens(s, dataset));
    if (s->out && !shown)
        data_warn_of_contents("--data", s, dataset);
    else
        data_warn("--data", s, dataset);
    mixing_announce_split(s, dataset);
    if (s->out && (s->pack || facts.has_positions))
        console_note("--out: a token file has no rows, and does not keep documents apart; to pack "
                     "records, train on them with --pack");
    if (s->json)
        return report_as_json(e, s, dataset, shown);
    STC_TRY(rows_print(e, dataset, shown));
    if (engine_format(e))
        printf("task    %s\n", s->task);
    printf("tokens  %s\n", stc_format_count(facts.tokens).text);
    if (s->out)
        result_printf("file    %s\n", s->out);
    else
        printf("rows    %s of up to %s\n", stc_format_count(facts.rows).text,
               stc_format_amount(shapes_sum(facts.widths), "token").text);
    return STC_OK;
}

static stc_status tokenize_data(const engine *e, const settings *s) {
    stc_dataset_options options = data_options(e, s);
    options.batch_rows = 1;
    if (s->out)
        options.positions = 0; // a token file has no rows, so only --seq-len cuts its records
    stc_dataset *dataset = NULL;
    stc_status status = data_open(e, "--data", s->data, options, &dataset, &(uint64_t){0});
    if (!status)
        status = report(e, s, dataset);
    stc_dataset_close(dataset);
    return status;
}

static stc_status run(settings *s, stc_group *world) {
    STC_TRY(check_combinations(s));
    engine e = {.world = world, .ignores_task = s->prompt || s->out || !GIVEN(s, model)};
    stc_status status = open_tokenizer(&e, s);
    if (!status)
        status = s->prompt ? tokenize_text(&e, s) : tokenize_data(&e, s);
    engine_close(&e);
    return status;
}

const command tokenize_command = {
    .name = "tokenize",
    .mask = FOR_TOKENIZE,
    .summary = "turn text into tokens, or show the rows that data makes",
    .usage = "--text TEXT | --data PATH... [OPTION]...",
    .examples = "  stagecoach tokenize --tokenizer openai-community/gpt2 --text 'Hello, world'\n"
                "  stagecoach tokenize --tokenizer tokenizer.json --data texts/ --out texts.bin\n"
                "  stagecoach tokenize --model runs/chats/model --data chats.jsonl --show 3\n",
    .solitary = true,
    .run = run,
};
