// A folder that `save_to_disk` of Hugging Face's datasets wrote. Its state.json lists its shards.
#ifndef STC_IO_DATA_FILES_SAVED_DATASET_H
#define STC_IO_DATA_FILES_SAVED_DATASET_H

#include "io/data/files/selection.h"

// Of the files that lie directly in `folder`, leaves out all but those shards, and refuses a
// missing one. The rest are rows once more: what `map` has cached there, or an earlier save's
// shards. In any other folder it does nothing.
STC_MUST_USE stc_status stc_keep_saved_shards(stc_found_files files, const char *folder);

#endif
