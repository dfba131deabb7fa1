#include "io/data/arrow/module/row_writer.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/record_batch.h>
#include <arrow/util/float16.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <optional>

namespace stc {
namespace {

using arrow::Type;

template <class array_type> const array_type &as(const arrow::Array &array) {
    return static_cast<const array_type &>(array);
}

struct cell {
    const arrow::Array *array;
    int64_t index;

    bool is_null() const {
        return array->IsNull(index);
    }
};

// Where the value lies that a dictionary, a run or a union stands for.
cell resolve(const arrow::Array &array, int64_t index) {
    switch (array.type_id()) {
    case Type::DICTIONARY: {
        const auto &indices = as<arrow::DictionaryArray>(array);
        return array.IsNull(index) ? cell{&array, index}
                                   : resolve(*indices.dictionary(), indices.GetValueIndex(index));
    }
    case Type::RUN_END_ENCODED:
        return resolve(*as<arrow::RunEndEncodedArray>(array).values(),
                       as<arrow::RunEndEncodedArray>(*array.Slice(index, 1)).FindPhysicalOffset());
    case Type::SPARSE_UNION: {
        const auto &choices = as<arrow::SparseUnionArray>(array);
        return resolve(*choices.field(choices.child_id(index)), index);
    }
    case Type::DENSE_UNION: {
        const auto &choices = as<arrow::DenseUnionArray>(array);
        return resolve(*choices.field(choices.child_id(index)), choices.value_offset(index));
    }
    default:
        return {&array, index};
    }
}

std::optional<std::string_view> string_in(cell value) {
    switch (value.array->type_id()) {
    case Type::STRING:
        return as<arrow::StringArray>(*value.array).GetView(value.index);
    case Type::LARGE_STRING:
        return as<arrow::LargeStringArray>(*value.array).GetView(value.index);
    case Type::STRING_VIEW:
        return as<arrow::StringViewArray>(*value.array).GetView(value.index);
    default:
        return std::nullopt;
    }
}

// Whether it ends where the cell does, and so cannot add keys to the object around it. The rest of
// its syntax is for the parser.
bool is_one_value(std::string_view json) {
    int64_t depth = 0;
    bool quoted = false, escaped = false;
    for (char c : json) {
        if (!c || (quoted && c == '\n'))
            return false;
        if (quoted) {
            quoted = escaped || c != '"';
            escaped = !escaped && c == '\\';
            continue;
        }
        quoted = c == '"';
        depth += (c == '[' || c == '{') - (c == ']' || c == '}');
        if (depth < 0 || (!depth && c == ','))
            return false;
    }
    return !depth && !quoted && json.find_first_not_of(" \t\r\n") != json.npos;
}

} // namespace

// ---- Text ----

void row_writer::put(std::string_view bytes) {
    size += static_cast<int64_t>(bytes.size());
    if (size > input_.most_row_bytes)
        throw problem{STC_ARROW_BAD_ROW, "as JSON, the record is larger than the limit of " +
                                             in_mib(input_.most_row_bytes) + "; split it"};
    if (!input_.only_measures)
        text.append(bytes);
}

void row_writer::put_string(std::string_view bytes) {
    put("\"");
    size_t start = 0;
    for (size_t at = 0, end = input_.only_measures ? 0 : bytes.size(); at < end; at++) {
        char c = bytes[at];
        if (static_cast<unsigned char>(c) >= ' ' && c != '"' && c != '\\')
            continue;
        char escape[8] = {'\\', c == '\n' ? 'n' : c == '\t' ? 't' : c == '\r' ? 'r' : c};
        if (escape[1] < ' ')
            snprintf(escape, sizeof escape, "\\u%04x", c & 0x1f);
        put(bytes.substr(start, at - start));
        put(escape);
        start = at + 1;
    }
    put(bytes.substr(start));
    put("\"");
}

// The record stays one line, as the parser's messages take a row to be.
void row_writer::put_json(std::string_view json) {
    if (!input_.only_measures && !is_one_value(json))
        throw problem{STC_ARROW_BAD_ROW, "\"" + *column_ +
                                             "\" has the type of JSON, but does not hold one JSON "
                                             "value; correct or remove it"};
    auto start = static_cast<std::ptrdiff_t>(text.size());
    put(json);
    std::replace(text.begin() + start, text.end(), '\n', ' ');
}

// ---- Values ----

// 2.0 stays a real, and what JSON cannot spell is missing.
void row_writer::put_real(double number) {
    if (!std::isfinite(number))
        return put("null");
    char digits[32];
    std::string_view spelled(digits, std::to_chars(digits, std::end(digits), number).ptr);
    put(spelled);
    if (spelled.find_first_of(".e") == spelled.npos)
        put(".0");
}

template <class array_type> void row_writer::put_integer(const arrow::Array &array, int64_t index) {
    char digits[24];
    put({digits, std::to_chars(digits, std::end(digits), as<array_type>(array).Value(index)).ptr});
}

void row_writer::put_foreign(const arrow::DataType &type) {
    put_string(input_.foreign_mark + type.name());
}

template <class array_type> void row_writer::put_list(const arrow::Array &array, int64_t index) {
    const auto &lists = as<array_type>(array);
    const arrow::Array &items = *lists.values();
    int64_t first = lists.value_offset(index), count = lists.value_length(index);
    put("[");
    for (int64_t at = 0; at < count; at++) {
        if (at)
            put(",");
        put_value(items, first + at);
    }
    put("]");
}

// Arrow gives each object of a column the keys of all of them, so a null is a key that it lacked.
void row_writer::put_struct(const arrow::StructArray &array, int64_t index) {
    const char *before = "";
    put("{");
    for (int field = 0; field < array.num_fields(); field++) {
        cell value = resolve(*array.field(field), index);
        if (value.is_null()) {
            skipped++;
            continue;
        }
        put(before);
        put_string(array.type()->field(field)->name());
        put(":");
        put_value(*value.array, value.index);
        before = ",";
    }
    put("}");
}

void row_writer::put_map(const arrow::MapArray &array, int64_t index) {
    bool has_numbers = arrow::is_integer(array.keys()->type_id());
    const auto &entries = as<arrow::StructArray>(*array.values());
    const arrow::Array &keys = *entries.field(0), &items = *entries.field(1);
    int64_t first = array.value_offset(index), count = array.value_length(index);
    if (count && !has_numbers && !string_in(resolve(keys, first)))
        return put_foreign(*array.type());
    put("{");
    for (int64_t at = first; at < first + count; at++) {
        put(at > first ? "," : "");
        put(has_numbers ? "\"" : "");
        put_value(keys, at);
        put(has_numbers ? "\":" : ":");
        put_value(items, at);
    }
    put("}");
}

void row_writer::put_extension(const arrow::ExtensionArray &array, int64_t index) {
    std::optional<std::string_view> string = string_in({array.storage().get(), index});
    if (string && array.extension_type()->extension_name() == "arrow.json")
        put_json(*string);
    else
        put_value(*array.storage(), index);
}

void row_writer::put_value(const arrow::Array &outer, int64_t outer_index) {
    cell value = resolve(outer, outer_index);
    if (value.is_null())
        return put("null");
    if (std::optional<std::string_view> string = string_in(value))
        return put_string(*string);
    const arrow::Array &array = *value.array;
    int64_t index = value.index;
    // clang-format off
    switch (array.type_id()) {
    case Type::BOOL: return put(as<arrow::BooleanArray>(array).Value(index) ? "true" : "false");
    case Type::INT8: return put_integer<arrow::Int8Array>(array, index);
    case Type::INT16: return put_integer<arrow::Int16Array>(array, index);
    case Type::INT32: return put_integer<arrow::Int32Array>(array, index);
    case Type::INT64: return put_integer<arrow::Int64Array>(array, index);
    case Type::UINT8: return put_integer<arrow::UInt8Array>(array, index);
    case Type::UINT16: return put_integer<arrow::UInt16Array>(array, index);
    case Type::UINT32: return put_integer<arrow::UInt32Array>(array, index);
    case Type::UINT64: return put_integer<arrow::UInt64Array>(array, index);
    case Type::HALF_FLOAT:
        return put_real(arrow::util::Float16::FromBits(as<arrow::HalfFloatArray>(array).Value(index)).ToDouble());
    case Type::FLOAT: return put_real(as<arrow::FloatArray>(array).Value(index));
    case Type::DOUBLE: return put_real(as<arrow::DoubleArray>(array).Value(index));
    case Type::DECIMAL32: return put(as<arrow::Decimal32Array>(array).FormatValue(index));
    case Type::DECIMAL64: return put(as<arrow::Decimal64Array>(array).FormatValue(index));
    case Type::DECIMAL128: return put(as<arrow::Decimal128Array>(array).FormatValue(index));
    case Type::DECIMAL256: return put(as<arrow::Decimal256Array>(array).FormatValue(index));
    case Type::LIST: return put_list<arrow::ListArray>(array, index);
    case Type::LARGE_LIST: return put_list<arrow::LargeListArray>(array, index);
    case Type::LIST_VIEW: return put_list<arrow::ListViewArray>(array, index);
    case Type::LARGE_LIST_VIEW: return put_list<arrow::LargeListViewArray>(array, index);
    case Type::FIXED_SIZE_LIST: return put_list<arrow::FixedSizeListArray>(array, index);
    case Type::STRUCT: return put_struct(as<arrow::StructArray>(array), index);
    case Type::MAP: return put_map(as<arrow::MapArray>(array), index);
    case Type::EXTENSION: return put_extension(as<arrow::ExtensionArray>(array), index);
    default: return put_foreign(*array.type());
    }
    // clang-format on
}

// A null column stays, so that a message can say that it is null.
void row_writer::write(const arrow::RecordBatch &batch, int64_t row) {
    text.clear();
    size = skipped = 0;
    put("{");
    const arrow::ArrayVector &columns = batch.columns();
    for (int column = 0; column < batch.num_columns(); column++) {
        column_ = &batch.column_name(column);
        put(column ? "," : "");
        put_string(*column_);
        put(":");
        put_value(*columns[static_cast<size_t>(column)], row);
    }
    put("}");
}

} // namespace stc
