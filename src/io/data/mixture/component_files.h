// What concerns the files of all components together.
#ifndef STC_IO_DATA_MIXTURE_COMPONENT_FILES_H
#define STC_IO_DATA_MIXTURE_COMPONENT_FILES_H

#include "io/data/mixture/components.h"

// Each corpus keeps as many open as a whole data set may. `open_files` counts those of all so far.
void stc_close_surplus_files(stc_corpus *corpus, int64_t *open_files);

// Refuses a file that a split would have twice, and a column that no file has. Sets the facts'
// `left_out` and `ignored_keys`.
STC_MUST_USE stc_status stc_components_check_files(stc_components *components);

#endif
