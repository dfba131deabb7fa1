#include "run/metrics.h"

#include "base/file.h"
#include "base/path.h"
#include "model/metric_name.h"
#include "run/json_values.h"
#include "run/metric_values.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// More than a run writes, with all its metrics under the longest names.
enum { LONGEST_LINE = 16384 };

// ---- Reading ----

// A key such as "\"loss\":". What follows an escaped quote is only the end of a metric's name.
static const char *find_key(const char *line, const char *key) {
    const char *found = strstr(line, key);
    while (found && found > line && found[-1] == '\\')
        found = strstr(found + 1, key);
    return found;
}

// NaN if there is none.
static double number_after(const char *line, const char *key) {
    const char *found = find_key(line, key);
    if (!found)
        return NAN;
    char *end = NULL;
    double number = strtod(found + strlen(key), &end);
    return end == found + strlen(key) ? NAN : number;
}

// False at the end of the file, and for a last line that is torn. Of one that is too long it keeps
// the start and the last character.
static bool read_line(FILE *file, char out_line[LONGEST_LINE]) {
    int length = 0, character = 0;
    while ((character = getc(file)) != EOF && character != '\n') {
        length += length < LONGEST_LINE - 1;
        out_line[length - 1] = (char)character;
    }
    out_line[length] = '\0';
    return character == '\n';
}

typedef struct escaped_key {
    char text[sizeof STC_HELD_OUT_PREFIX + 2 * (size_t)STC_MAX_METRIC_NAME + 3];
} escaped_key;

// With its quotes, and the colon that follows it.
static escaped_key key_of(const char *prefix, const char *name) {
    escaped_key key = {"\""};
    char *end = stpcpy(key.text + 1, prefix);
    for (; *name; *end++ = *name++)
        if (*name == '"' || *name == '\\')
            *end++ = '\\';
    stpcpy(end, "\":");
    return key;
}

double stc_metrics_number(const char *line, const char *prefix, const char *name) {
    return number_after(line, key_of(prefix, name).text);
}

double stc_metrics_loss(const char *line) {
    return find_key(line, "\"skipped\":") ? NAN : number_after(line, "\"loss\":");
}

stc_status stc_metrics_read_lines(const char *path, stc_metrics_visitor *visit, void *context) {
    FILE *file = fopen(path, "re");
    if (!file)
        return stc_file_refusal("read", path);
    for (char line[LONGEST_LINE]; read_line(file, line);) {
        double step = number_after(line, "\"step\":");
        if (step >= 1 && step < 1e18)
            visit(context, (int64_t)step, line);
    }
    stc_status status = ferror(file) ? stc_file_refusal("read", path) : STC_OK;
    fclose(file);
    return status;
}

static double number_at(const json_t *line, const char *key, double fallback) {
    const json_t *value = json_object_get(line, key);
    return json_is_number(value) ? json_number_value(value) : fallback;
}

static int64_t count_at(const json_t *line, const char *key) {
    const json_t *value = json_object_get(line, key);
    return json_is_integer(value) ? json_integer_value(value) : -1;
}

static stc_step_metrics step_in(json_t *line) {
    stc_step_metrics step = {.step = count_at(line, "step"),
                             .tokens = count_at(line, "tokens"),
                             .loss = number_at(line, "loss", NAN),
                             .grad_norm = number_at(line, "grad_norm", NAN),
                             .lr = number_at(line, "lr", NAN),
                             .seconds = number_at(line, "seconds", NAN),
                             .val_loss = number_at(line, "val_loss", NAN),
                             .loss_scale = number_at(line, "loss_scale", 1),
                             .overflowed = json_is_true(json_object_get(line, "overflowed")),
                             .skipped = json_is_true(json_object_get(line, "skipped")),
                             .input_tokens = count_at(line, "input_tokens")};
    step.ideal_seconds = step.seconds * number_at(line, "mfu", 0);
    stc_metrics_from_json(line, &step.metrics, &step.val_metrics);
    return step;
}

typedef struct step_reader {
    int64_t first;
    stc_step_visitor *visit;
    void *context;
    stc_status status;
} step_reader;

static void read_step(void *context, int64_t number, const char *text) {
    step_reader *reader = context;
    json_t *line = NULL;
    if (number >= reader->first && !reader->status)
        reader->status = stc_json_parse_if_valid(text, strlen(text), &line);
    if (count_at(line, "step") == number) {
        stc_step_metrics step = step_in(line);
        reader->visit(reader->context, &step);
    }
    json_decref(line);
}

stc_status stc_metrics_read_steps(const char *path, int64_t first, stc_step_visitor *visit,
                                  void *context) {
    step_reader reader = {first, visit, context, STC_OK};
    stc_status status = stc_metrics_read_lines(path, read_step, &reader);
    stc_keep_first(&status, reader.status);
    return status;
}

static void add_to_mfu(stc_metrics_log *log, double seconds, double ideal_seconds) {
    if (ideal_seconds > 0) {
        log->seconds += seconds;
        log->ideal_seconds += ideal_seconds;
    }
}

double stc_metrics_mfu(const stc_metrics_log *log) {
    return log->seconds > 0 ? log->ideal_seconds / log->seconds : 0;
}

// Gives the size of what is kept. After a power cut anything may follow the last line that was
// synced, so nothing past that one is looked at.
static off_t read_up_to(stc_metrics_log *log, int64_t last_kept) {
    char line[LONGEST_LINE];
    off_t kept_bytes = 0;
    while (log->last_step < last_kept && read_line(log->file, line)) {
        double step = strchr(line, '}') ? number_after(line, "\"step\":") : NAN;
        if (step > (double)last_kept)
            break;
        if (step >= 1) {
            double seconds = number_after(line, "\"seconds\":");
            add_to_mfu(log, seconds, seconds * number_after(line, "\"mfu\":"));
            log->last_step = (int64_t)step;
            kept_bytes = ftello(log->file);
        }
    }
    return kept_bytes;
}

// No kill leaves a saved step without the lines before it. So another program has rewritten the
// file, and what is about to be dropped may be those lines in a form that is not read here.
static stc_status warn_of_missing_lines(const stc_metrics_log *log, int64_t last_missing,
                                        off_t kept_bytes) {
    const char *path = log->path.text;
    stc_path wanted, copy = {""};
    struct stat facts;
    if (fstat(fileno(log->file), &facts) || facts.st_size > kept_bytes) {
        STC_TRY(stc_path_format(&wanted, "%s.damaged", path));
        STC_TRY(stc_path_vacant(wanted.text, &copy));
        STC_TRY(stc_file_copy(path, copy.text));
    }
    bool is_kept = copy.text[0];
    stc_run_warn(log->options, "%s lacks the lines of steps %" PRId64 " to %" PRId64 "%s%s%s",
                 log->name.text, log->last_step + 1, last_missing,
                 is_kept ? ", or has them in another form; it is kept as it was in " : "",
                 is_kept ? log->name.text : "", is_kept ? copy.text + strlen(path) : "");
    return STC_OK;
}

stc_status stc_metrics_open(stc_metrics_log *log, int64_t step, bool keeps_its_line) {
    log->file = fopen(log->path.text, "a+e");
    if (!log->file)
        return stc_file_refusal("write", log->path.text);
    off_t kept_bytes = read_up_to(log, keeps_its_line ? step : step - 1);
    if (ferror(log->file))
        return stc_file_refusal("read", log->path.text);
    if (log->last_step < step - 1)
        STC_TRY(warn_of_missing_lines(log, step - 1, kept_bytes));
    if (ftruncate(fileno(log->file), kept_bytes) || fseeko(log->file, kept_bytes, SEEK_SET))
        return stc_file_refusal("write", log->path.text);
    return STC_OK;
}

// ---- Writing ----

static void print_named(FILE *file, const char *prefix, const char *name, double number) {
    fprintf(file, ", %s %s", key_of(prefix, name).text,
            isfinite(number) ? stc_format_exact(number).text : "null");
}

static void print_number(FILE *file, const char *name, double number) {
    print_named(file, "", name, number);
}

static void print_metrics(FILE *file, const char *prefix, const stc_metrics *metrics) {
    for (int i = 0; i < metrics->count; i++)
        print_named(file, prefix, metrics->items[i].name, metrics->items[i].value);
}

// stc_check_metric_name must know the run's own keys. The line is printed by hand, because jansson
// would allocate at every step.
stc_status stc_metrics_append(stc_metrics_log *log, const stc_step_metrics *metrics) {
    FILE *file = log->file;
    fprintf(file, "{\"step\": %" PRId64, metrics->step);
    print_number(file, "loss", metrics->loss);
    print_number(file, "grad_norm", metrics->grad_norm);
    print_number(file, "lr", metrics->lr);
    fprintf(file, ", \"tokens\": %" PRId64, metrics->tokens);
    if (metrics->input_tokens >= 0)
        fprintf(file, ", \"input_tokens\": %" PRId64, metrics->input_tokens);
    print_number(file, "seconds", metrics->seconds);
    print_number(file, "tokens_per_s", (double)metrics->tokens / metrics->seconds);
    if (metrics->ideal_seconds > 0)
        print_number(file, "mfu", metrics->ideal_seconds / metrics->seconds);
    if (!isnan(metrics->val_loss))
        print_number(file, "val_loss", metrics->val_loss);
    if (metrics->loss_scale != 1)
        print_number(file, "loss_scale", metrics->loss_scale);
    if (metrics->overflowed)
        fputs(", \"overflowed\": true", file);
    if (metrics->skipped)
        fputs(", \"skipped\": true", file);
    print_metrics(file, "", &metrics->metrics);
    print_metrics(file, STC_HELD_OUT_PREFIX, &metrics->val_metrics);
    fputs("}\n", file);
    log->last_step = metrics->step;
    add_to_mfu(log, metrics->seconds, metrics->ideal_seconds);
    return fflush(file) ? stc_file_refusal("write", log->path.text) : STC_OK;
}

stc_status stc_metrics_sync(const stc_metrics_log *log) {
    return fdatasync(fileno(log->file)) ? stc_file_refusal("write", log->path.text) : STC_OK;
}

void stc_metrics_close(stc_metrics_log *log) {
    if (log->file)
        fclose(log->file);
    log->file = NULL;
}
