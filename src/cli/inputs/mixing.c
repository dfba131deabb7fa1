#include "cli/inputs/mixing.h"

#include "cli/output/console.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

stc_status mixing_parse_weights(const settings *s, double **out_weights) {
    *out_weights = NULL;
    if (!s->data_weights || strcmp(s->data_weights, "none") == 0)
        return STC_OK;
    double *weights = *out_weights = calloc(strlen(s->data_weights), sizeof *weights);
    if (!weights)
        return stc_out_of_memory();
    int count = 0;
    for (const char *rest = s->data_weights;; rest++) {
        char *end = NULL;
        double weight = strtod(rest, &end);
        rest = end + strspn(end, " ");
        if (!isfinite(weight) || weight <= 0 || (*rest && *rest != ','))
            return stc_fail(STC_INVALID,
                            "--data-weights needs numbers above 0 with commas between, as 3,1, not "
                            "'%s'",
                            s->data_weights);
        weights[count++] = weight;
        if (!*rest)
            break;
    }
    if (count == s->data.count || !s->data.count)
        return STC_OK;
    return stc_fail(STC_INVALID,
                    "--data-weights has %s, but --data has %s; give one for each, where a folder "
                    "counts as one%s",
                    stc_format_amount(count, "weight").text,
                    stc_format_amount(s->data.count, "path").text,
                    RESUMED(s, data_weights) ? ", or --data-weights none" : "");
}

stc_status mixing_check(const settings *s) {
    if (s->val_split > 0 && s->val_data.count)
        return stc_fail(STC_INVALID,
                        "--val-split and --val-data both give the held-out data; give one");
    if (s->val_split > 1 && s->val_split != floor(s->val_split))
        return stc_fail(STC_INVALID,
                        "--val-split needs a share below 1, as 0.05, or a whole count, as 500, not "
                        "%g",
                        s->val_split);
    double *weights = NULL;
    stc_status status = mixing_parse_weights(s, &weights);
    free(weights);
    return status;
}

void mixing_announce_split(const settings *s, const stc_dataset *data) {
    stc_dataset_facts facts = stc_dataset_describe(data);
    int64_t records = facts.held_out_records, tokens = facts.held_out_tokens;
    if (records || tokens)
        console_note("split   %s%s%s%s held out by --seed %" PRId64 "%s",
                     records ? stc_format_amount(records, "record").text : "",
                     records && tokens ? " and " : "",
                     tokens ? stc_format_amount(tokens, "token").text : "",
                     tokens ? " of text" : "", s->seed,
                     s->only_scores || s->shows_held_out ? ", and taken here" : "");
}

stc_short_text mixing_format_share(stc_component_facts component, double run_rows) {
    stc_short_text words;
    snprintf(words.text, sizeof words.text, "%.4g%% of the rows, %.3g passes over its %.40s",
             100 * component.share, component.share * run_rows / (double)component.rows,
             stc_format_amount(component.rows, "row").text);
    return words;
}
