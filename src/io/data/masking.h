// The masks of a masked-language model, drawn as BERT drew them.
#ifndef STC_IO_DATA_MASKING_H
#define STC_IO_DATA_MASKING_H

#include <stagecoach/dataset.h>

// Refuses options under which no masks can be drawn.
STC_MUST_USE stc_status stc_masking_check(const stc_dataset_options *options);

// How many of a row's ordinary tokens are scored.
int64_t stc_masking_count(int64_t ordinary);

// Scores 15% of a row's ordinary tokens, and at least one. Of those, 80% become the mask token and
// 10% a random ordinary one. Special tokens are never scored, nor drawn.
void stc_masking_draw(const stc_dataset_options *options, uint64_t key, int64_t count, int32_t *ids,
                      int32_t *out_targets);

#endif
