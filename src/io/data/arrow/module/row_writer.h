// Spells a row as a JSON object, with the values that Python would see in it.
#ifndef STC_IO_DATA_ARROW_MODULE_ROW_WRITER_H
#define STC_IO_DATA_ARROW_MODULE_ROW_WRITER_H

#include "io/data/arrow/module/problem.h"

#include <arrow/type_fwd.h>

#include <string_view>

namespace stc {

class row_writer {
  public:
    explicit row_writer(const stc_arrow_input &input) : input_(input) {}

    // Replaces the three below. The batch has been validated. It throws a problem.
    void write(const arrow::RecordBatch &batch, int64_t row);

    std::string text;
    int64_t size = 0;    // of the text; without its escapes, if the input only measures
    int64_t skipped = 0; // null fields

  private:
    void put(std::string_view bytes);
    void put_string(std::string_view bytes);
    void put_json(std::string_view json);
    void put_real(double number);
    void put_foreign(const arrow::DataType &type);
    template <class array_type> void put_integer(const arrow::Array &array, int64_t index);
    template <class array_type> void put_list(const arrow::Array &array, int64_t index);
    void put_struct(const arrow::StructArray &array, int64_t index);
    void put_map(const arrow::MapArray &array, int64_t index);
    void put_extension(const arrow::ExtensionArray &array, int64_t index);
    void put_value(const arrow::Array &array, int64_t index);

    stc_arrow_input input_;
    const std::string *column_ = nullptr; // the name of the one at hand
};

} // namespace stc

#endif
