// Arrow's memory for one file, up to a limit.
//
// Arrow decodes a Parquet page or an IPC batch whole, and writers cut those by a count of rows. So
// long rows make pages of hundreds of megabytes, of which a reader holds three. Such a buffer is a
// mapping of a temporary file, which the kernel can evict.
#ifndef STC_IO_DATA_ARROW_MODULE_POOL_H
#define STC_IO_DATA_ARROW_MODULE_POOL_H

#include "io/data/arrow/module/problem.h"

#include <arrow/memory_pool.h>

#include <map>
#include <optional>

namespace stc {

class bounded_pool final : public arrow::MemoryPool {
  public:
    bounded_pool(int64_t limit, const char *folder) : limit_(limit), folder_(folder) {}

    arrow::Status Allocate(int64_t size, int64_t alignment, uint8_t **out) override;
    arrow::Status Reallocate(int64_t old_size, int64_t new_size, int64_t alignment,
                             uint8_t **buffer) override;
    void Free(uint8_t *buffer, int64_t size, int64_t alignment) override;

    int64_t bytes_allocated() const override {
        return held_;
    }
    int64_t total_bytes_allocated() const override {
        return total_;
    }
    int64_t num_allocations() const override {
        return count_;
    }
    std::string backend_name() const override {
        return "stagecoach";
    }

    // Why an allocation failed. Arrow passes that on only as words, within its own.
    std::optional<problem> failure;

  private:
    arrow::Status fail(problem cause);
    arrow::Status map(int64_t size, uint8_t **out);

    int64_t limit_, held_ = 0, total_ = 0, count_ = 0;
    const char *folder_;
    std::map<uint8_t *, size_t> mappings_;
};

} // namespace stc

#endif
