// A file's rows, a batch at a time. What goes wrong is thrown.
#ifndef STC_IO_DATA_ARROW_MODULE_BATCHES_H
#define STC_IO_DATA_ARROW_MODULE_BATCHES_H

#include "io/data/arrow/module/problem.h"

#include <arrow/type_fwd.h>

namespace stc {

class batch_reader {
  public:
    virtual ~batch_reader() = default;

    // Null after the last. Arrow has checked all of its offsets and indices.
    std::shared_ptr<arrow::RecordBatch> next();

    std::shared_ptr<const arrow::KeyValueMetadata> metadata; // may be null
    double share_read = 0;                                   // of the file, from 0 to 1
    double stated_rows = 0, stated_values = 0;               // by a footer, if it tells

  private:
    virtual std::shared_ptr<arrow::RecordBatch> read() = 0;
};

std::unique_ptr<batch_reader> open_batches(const stc_arrow_input &input, arrow::MemoryPool *pool);

} // namespace stc

#endif
