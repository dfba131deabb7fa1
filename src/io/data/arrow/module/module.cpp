#include "io/data/arrow/module/batches.h"
#include "io/data/arrow/module/pool.h"
#include "io/data/arrow/module/row_writer.h"

#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>
#include <arrow/util/key_value_metadata.h>

#include <algorithm>
#include <cstdio>

namespace stc {
namespace {

// A limit that grows with the file. docs/reference/limits.md states both.
struct allowance {
    int64_t bytes, per_file_byte;

    int64_t of(const stc_arrow_input &input) const {
        return bytes + per_file_byte * std::min(input.size, int64_t{1} << 48);
    }
};

// A long system prompt in every row, stored once, makes honest data expand some hundred times.
constexpr allowance all_rows = {64 << 20, 2000}, at_once = {512 << 20, 256};

// A row and a value take time even if they are empty, and so count for this much.
constexpr int64_t row_bytes = 32, value_bytes = 1;

class reader {
  public:
    explicit reader(const stc_arrow_input &input)
        : pool(at_once.of(input), input.temporary_folder), input_(input), writer_(input) {}

    void open() {
        batches_ = open_batches(input_, &pool);
        check_expansion(batches_->stated_rows * row_bytes + batches_->stated_values * value_bytes);
        if (batches_->metadata)
            features = batches_->metadata->Get("huggingface").ValueOr("");
    }

    stc_arrow_row next() {
        while (!batch_ || row_ == batch_->num_rows())
            if (!next_batch())
                return {"", 0, input_.size};
        writer_.write(*batch_, row_++);
        rows++;
        spelled_ += static_cast<double>(writer_.size + row_bytes + writer_.skipped * value_bytes);
        check_expansion(spelled_);
        double within = static_cast<double>(row_) / static_cast<double>(batch_->num_rows());
        double share = share_before_ + within * (batches_->share_read - share_before_);
        return {writer_.text.data(), writer_.size,
                static_cast<int64_t>(share * static_cast<double>(input_.size))};
    }

    bounded_pool pool; // first, since the rest hold its memory
    std::string features;
    int64_t rows = 0;

  private:
    bool next_batch() {
        batch_.reset();
        share_before_ = batches_->share_read;
        batch_ = batches_->next();
        row_ = 0;
        if (!batch_)
            return false;
        decoded_ += static_cast<double>(arrow::util::TotalBufferSize(*batch_));
        check_expansion(decoded_);
        check_expansion(spelled_ + static_cast<double>(batch_->num_rows()) * row_bytes);
        return true;
    }

    void check_expansion(double bytes) const {
        if (bytes > static_cast<double>(all_rows.of(input_)))
            throw problem{STC_ARROW_BAD_FILE,
                          "expands past the limit of " + in_mib(all_rows.bytes) + " plus " +
                              std::to_string(all_rows.per_file_byte) +
                              " times its size; if it is meant to, write it as JSON Lines"};
    }

    stc_arrow_input input_;
    row_writer writer_;
    std::unique_ptr<batch_reader> batches_;
    std::shared_ptr<arrow::RecordBatch> batch_;
    int64_t row_ = 0; // the next one of the batch
    double share_before_ = 0, decoded_ = 0, spelled_ = 0;
};

// ---- For C ----

// Arrow's words, and the file's within them, may hold any byte.
void describe(const problem &thrown, stc_arrow_problem *out_problem) {
    out_problem->cause = thrown.cause;
    snprintf(out_problem->text, sizeof out_problem->text, "%s", thrown.text.c_str());
    for (char *c = out_problem->text; *c; c++)
        if (static_cast<unsigned char>(*c) < ' ' || *c == 0x7f)
            *c = ' ';
}

problem damage(const reader *self, const std::exception &error) {
    std::string words = std::string(error.what()).substr(0, 300);
    words.erase(std::min(words.find('\n'), words.size()));
    std::replace_if(
        words.begin(), words.end(), [](char c) { return c & 0x80; }, '?');
    std::string place = self && self->rows ? " after row " + std::to_string(self->rows) : "";
    return {STC_ARROW_BAD_FILE, "cannot be read" + place + " (" + words +
                                    "); it may be damaged, so fetch or write it again"};
}

// `self` is looked at only after the action.
template <class action_type>
bool attempt(reader *const &self, stc_arrow_problem *out_problem, action_type action) noexcept try {
    try {
        action();
        return true;
    } catch (const problem &thrown) {
        describe(thrown, out_problem);
    } catch (const std::bad_alloc &) {
        throw;
    } catch (const std::exception &error) {
        describe(self && self->pool.failure ? *self->pool.failure : damage(self, error),
                 out_problem);
    }
    return false;
} catch (const std::bad_alloc &) {
    *out_problem = {STC_ARROW_OUT_OF_MEMORY, ""};
    return false;
}

void *open_reader(const stc_arrow_input *input, stc_arrow_problem *out_problem) {
    reader *self = nullptr;
    if (attempt(self, out_problem, [&] { (self = new reader(*input))->open(); }))
        return self;
    delete self;
    return nullptr;
}

bool next_row(void *handle, stc_arrow_row *out_row, stc_arrow_problem *out_problem) {
    auto *self = static_cast<reader *>(handle);
    return attempt(self, out_problem, [&] { *out_row = self->next(); });
}

const char *features_of(const void *handle) {
    return static_cast<const reader *>(handle)->features.c_str();
}

void close_reader(void *handle) {
    delete static_cast<reader *>(handle);
}

} // namespace
} // namespace stc

const stc_arrow_module stc_arrow_functions = {stc::open_reader, stc::next_row, stc::features_of,
                                              stc::close_reader};
