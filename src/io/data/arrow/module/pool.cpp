#include "io/data/arrow/module/pool.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

namespace stc {

constexpr int64_t least_mapped_bytes = 32 << 20;

arrow::Status bounded_pool::fail(problem cause) {
    failure = std::move(cause);
    return arrow::Status::OutOfMemory(failure->text);
}

arrow::Status bounded_pool::map(int64_t size, uint8_t **out) {
    // What Arrow still needs of the others comes back as it is touched.
    for (auto [start, length] : mappings_)
        madvise(start, length, MADV_DONTNEED);

    std::string path = std::string(folder_) + "/stagecoach-XXXXXX";
    int file = mkostemp(path.data(), O_CLOEXEC);
    int error = file < 0 || unlink(path.c_str()) ? errno : posix_fallocate(file, 0, size);
    auto length = static_cast<size_t>(size);
    void *start =
        error ? nullptr : mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (file >= 0)
        close(file);
    if (start == MAP_FAILED)
        return fail({STC_ARROW_OUT_OF_MEMORY, ""});
    if (error)
        return fail({STC_ARROW_IO_FAILED, "needs a temporary file of " + in_mib(size) + " in " +
                                              folder_ + ": " + strerror(error) +
                                              "; set TMPDIR to a folder with room"});
    *out = static_cast<uint8_t *>(start);
    mappings_[*out] = length;
    return arrow::Status::OK();
}

arrow::Status bounded_pool::Allocate(int64_t size, int64_t alignment, uint8_t **out) {
    if (size < 0 || size > limit_ - held_)
        return fail({STC_ARROW_BAD_FILE,
                     "has a page or a batch that expands past " + in_mib(limit_) +
                         ", the limit for a file of its size; write it in smaller ones, or "
                         "without compression"});
    if (size >= least_mapped_bytes)
        ARROW_RETURN_NOT_OK(map(size, out));
    else if (!arrow::system_memory_pool()->Allocate(size, alignment, out).ok())
        return fail({STC_ARROW_OUT_OF_MEMORY, ""});
    held_ += size;
    total_ += size;
    count_++;
    return arrow::Status::OK();
}

arrow::Status bounded_pool::Reallocate(int64_t old_size, int64_t new_size, int64_t alignment,
                                       uint8_t **buffer) {
    uint8_t *moved = nullptr;
    ARROW_RETURN_NOT_OK(Allocate(new_size, alignment, &moved));
    memcpy(moved, *buffer, static_cast<size_t>(std::min(old_size, new_size)));
    Free(*buffer, old_size, alignment);
    *buffer = moved;
    return arrow::Status::OK();
}

void bounded_pool::Free(uint8_t *buffer, int64_t size, int64_t alignment) {
    held_ -= size;
    if (mappings_.erase(buffer))
        munmap(buffer, static_cast<size_t>(size));
    else
        arrow::system_memory_pool()->Free(buffer, size, alignment);
}

} // namespace stc
