// --val-split and --data-weights: their checks, and what is said of them before the work.
#ifndef STC_CLI_INPUTS_MIXING_H
#define STC_CLI_INPUTS_MIXING_H

#include "cli/options/options.h"

// Refuses what can be told wrong without the data.
STC_MUST_USE stc_status mixing_check(const settings *s);

// Gives NULL for none, or else one for each path of --data. Free them whether or not it succeeds.
STC_MUST_USE stc_status mixing_parse_weights(const settings *s, double **out_weights);

// It says nothing without --val-split.
void mixing_announce_split(const settings *s, const stc_dataset *data);

// As "75% of the rows, 3.75 passes over its 2,000 rows", in a run that takes `run_rows` in all.
stc_short_text mixing_format_share(stc_component_facts component, double run_rows);

#endif
