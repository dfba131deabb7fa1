#include "io/data/arrow/module/batches.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/reader.h>
#include <arrow/util/byte_size.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/reader.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <unistd.h>

namespace stc {
namespace {

using namespace std::string_view_literals;
using batch_pointer = std::shared_ptr<arrow::RecordBatch>;
using buffer_pointer = std::shared_ptr<arrow::Buffer>;

void check(const arrow::Status &status) {
    if (!status.ok())
        throw std::runtime_error(status.message());
}

template <class T> T value_of(arrow::Result<T> result) {
    check(result.status());
    return std::move(result).ValueUnsafe();
}

// ---- The file ----

// Arrow's own would start a pool of threads to read a footer, and keep it for good.
class input_file final : public arrow::io::RandomAccessFile {
  public:
    input_file(const stc_arrow_input &input, arrow::MemoryPool *pool)
        : input_(input), pool_(pool) {}

    arrow::Result<int64_t> Read(int64_t size, void *out) override {
        int64_t done = 0;
        for (ssize_t count = 1; done < size && count; done += count) {
            count = pread(input_.descriptor, static_cast<char *>(out) + done,
                          static_cast<size_t>(size - done), position_ + done);
            if (count < 0)
                return arrow::Status::IOError(strerror(errno));
        }
        position_ += done;
        return done;
    }

    arrow::Result<buffer_pointer> Read(int64_t size) override {
        size = std::max<int64_t>(std::min(size, input_.size - position_), 0);
        ARROW_ASSIGN_OR_RAISE(buffer_pointer buffer, arrow::AllocateBuffer(size, pool_));
        ARROW_ASSIGN_OR_RAISE(int64_t count, Read(size, buffer->mutable_data()));
        return arrow::SliceBuffer(std::move(buffer), 0, count);
    }

    using RandomAccessFile::ReadAsync;
    arrow::Future<buffer_pointer> ReadAsync(const arrow::io::IOContext &, int64_t position,
                                            int64_t size) override {
        return arrow::Future<buffer_pointer>::MakeFinished(ReadAt(position, size));
    }

    // Only later versions of Arrow have this one to override.
    arrow::Future<buffer_pointer> ReadAsync(const arrow::io::IOContext &, int64_t position,
                                            int64_t size, bool may_be_short) {
        arrow::Result<buffer_pointer> read = ReadAt(position, size);
        if (!may_be_short && read.ok() && (*read)->size() < size)
            read = arrow::Status::IOError("a part lies past the end of the file");
        return arrow::Future<buffer_pointer>::MakeFinished(std::move(read));
    }

    arrow::Status Seek(int64_t position) override {
        if (position < 0 || position > input_.size)
            return arrow::Status::IOError("an offset lies outside the file");
        position_ = position;
        return arrow::Status::OK();
    }
    arrow::Result<int64_t> Tell() const override {
        return position_;
    }
    arrow::Result<int64_t> GetSize() override {
        return input_.size;
    }
    arrow::Status Close() override {
        return arrow::Status::OK();
    }
    bool closed() const override {
        return false;
    }

  private:
    stc_arrow_input input_;
    arrow::MemoryPool *pool_;
    int64_t position_ = 0;
};

using file_pointer = std::shared_ptr<input_file>;

problem cut_off(const std::string &format) {
    return {STC_ARROW_BAD_FILE, "is cut off: it starts as " + format +
                                    " does, but does not end so; fetch or write it again"};
}

void check_ending(input_file &file, std::string_view ending, const char *format) {
    auto size = static_cast<int64_t>(ending.size());
    int64_t start = value_of(file.GetSize()) - size;
    if (start < size || value_of(file.ReadAt(start, size))->ToString() != ending)
        throw cut_off(format);
    check(file.Seek(0));
}

// ---- Parquet ----

class parquet_reader final : public batch_reader {
  public:
    parquet_reader(const file_pointer &file, arrow::MemoryPool *pool) {
        check_ending(*file, "PAR1", "a Parquet file");
        parquet::ReaderProperties pages(pool);
        pages.enable_buffered_stream(); // or else it reads a row group whole
        pages.set_page_checksum_verification(true);
        parquet::arrow::FileReaderBuilder builder;
        check(builder.Open(file, pages));
        read_footer(*builder.raw_reader()->metadata());

        parquet::ArrowReaderProperties rows(false);
        rows.set_pre_buffer(false);
        rows.set_arrow_extensions_enabled(true);
        rows.set_batch_size(batch_rows_);
        check(builder.memory_pool(pool)->properties(rows)->Build(&file_));
        batches_ = value_of(file_->GetRecordBatchReader());
    }

  private:
    void read_footer(const parquet::FileMetaData &footer) {
        if (!footer.num_columns())
            throw problem{STC_ARROW_BAD_FILE, "has no columns"};
        for (int index = 0; index < footer.num_row_groups(); index++) {
            auto group = footer.RowGroup(index);
            stated_rows += static_cast<double>(group->num_rows());
            for (int column = 0; column < group->num_columns(); column++)
                stated_values += static_cast<double>(group->ColumnChunk(column)->num_values());
        }
        // Parquet's own types say all that a record can. With the writer's, each batch of a
        // categorical column would get a copy of the whole dictionary. No option turns them off.
        metadata = footer.key_value_metadata();
        if (metadata && metadata->Contains("ARROW:schema"))
            check(const_cast<arrow::KeyValueMetadata &>(*metadata).Delete("ARROW:schema"));
    }

    // Batches start small, since nothing tells how long the rows are.
    batch_pointer read() override {
        constexpr int64_t most_rows = 64, wanted_bytes = 1 << 20;
        batch_pointer batch = value_of(batches_->Next());
        if (!batch && rows_ != stated_rows)
            throw std::runtime_error("its footer counts other rows than its pages hold");
        if (!batch)
            return batch;
        rows_ += static_cast<double>(batch->num_rows());
        share_read = std::min(rows_ / std::max(stated_rows, 1.0), 1.0);
        int64_t fitting = batch_rows_ * wanted_bytes / (arrow::util::TotalBufferSize(*batch) + 1);
        batch_rows_ = std::clamp<int64_t>(fitting, 1, std::min(2 * batch_rows_, most_rows));
        file_->set_batch_size(batch_rows_);
        return batch;
    }

    std::unique_ptr<parquet::arrow::FileReader> file_;
    std::unique_ptr<arrow::RecordBatchReader> batches_;
    int64_t batch_rows_ = 1;
    double rows_ = 0;
};

// ---- Arrow's own formats ----

arrow::ipc::IpcReadOptions ipc_options(arrow::MemoryPool *pool) {
    arrow::ipc::IpcReadOptions options;
    options.memory_pool = pool;
    options.use_threads = false;
    options.ensure_alignment = arrow::ipc::Alignment::kDataTypeSpecificAlignment;
    return options;
}

class ipc_file_reader final : public batch_reader {
  public:
    ipc_file_reader(const file_pointer &file, arrow::MemoryPool *pool) {
        check_ending(*file, "ARROW1", "an Arrow file");
        batches_ = value_of(arrow::ipc::RecordBatchFileReader::Open(file, ipc_options(pool)));
        metadata = batches_->schema()->metadata();
    }

  private:
    batch_pointer read() override {
        if (done_ == batches_->num_record_batches())
            return nullptr;
        share_read = (done_ + 1.0) / batches_->num_record_batches();
        return value_of(batches_->ReadRecordBatch(done_++));
    }

    std::shared_ptr<arrow::ipc::RecordBatchFileReader> batches_;
    int done_ = 0;
};

// To Arrow, a stream may stop after any batch. But a writer that is closed adds a marker.
class ipc_stream_reader final : public batch_reader {
  public:
    ipc_stream_reader(const file_pointer &file, arrow::MemoryPool *pool) : file_(file) {
        check_ending(*file, "\xff\xff\xff\xff\0\0\0\0"sv, "an Arrow stream");
        batches_ = value_of(arrow::ipc::RecordBatchStreamReader::Open(file, ipc_options(pool)));
        metadata = batches_->schema()->metadata();
    }

  private:
    batch_pointer read() override {
        int64_t start = value_of(file_->Tell()), size = value_of(file_->GetSize());
        if (start == size) // the last batch only happens to end as the marker does
            throw cut_off("an Arrow stream");
        batch_pointer batch = value_of(batches_->Next());
        int64_t end = value_of(file_->Tell());
        if (!batch && end < size)
            throw problem{STC_ARROW_BAD_FILE, "goes on after the end of its Arrow stream; give "
                                              "each stream as a file of its own"};
        share_read = static_cast<double>(end) / static_cast<double>(size);
        return batch;
    }

    file_pointer file_;
    std::shared_ptr<arrow::RecordBatchReader> batches_;
};

} // namespace

batch_pointer batch_reader::next() {
    batch_pointer batch = read();
    if (batch)
        check(batch->ValidateFull());
    return batch;
}

std::unique_ptr<batch_reader> open_batches(const stc_arrow_input &input, arrow::MemoryPool *pool) {
    auto file = std::make_shared<input_file>(input, pool);
    if (input.format == STC_PARQUET)
        return std::make_unique<parquet_reader>(file, pool);
    if (input.format == STC_IPC_FILE)
        return std::make_unique<ipc_file_reader>(file, pool);
    return std::make_unique<ipc_stream_reader>(file, pool);
}

} // namespace stc
