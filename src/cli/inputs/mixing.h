// --val-split and --data-weights: their checks, and what is said of them before the work.
#ifndef STC_CLI_INPUTS_MIXING_H
#define STC_CLI_INPUTS_MIXING_H

#include "cli/options/options.h"

// Refuses what can be told wrong without the data.
STC_MUST_USE stc_status mixing_check(const settings *s);

// Gives NULL for none, or else one for each path of --data. Free them whether or not it succeeds.
STC_MUST_USE stc_status mixing_parse_weights(const settings *s, double **out_weights);

// Each says nothing without its option. The second needs the run's length.
void mixing_announce_split(const settings *s, const stc_dataset *data);
void mixing_announce_shares(const settings *s, const stc_dataset *data);

#endif
