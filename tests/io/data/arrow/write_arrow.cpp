// Writes JSON Lines again through Arrow's own writers, with the types that Arrow infers.
//
//     write_arrow IN OUT.{parquet,feather,arrow} CODEC ROWS_AT_ONCE REPEATS [METADATA]
#include <arrow/io/file.h>
#include <arrow/ipc/writer.h>
#include <arrow/json/reader.h>
#include <arrow/table.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/writer.h>

#include <cstdio>

static arrow::Result<std::shared_ptr<arrow::Table>> read_table(const char *path, int repeats) {
    auto options = arrow::json::ReadOptions::Defaults();
    options.use_threads = false;
    ARROW_ASSIGN_OR_RAISE(auto in, arrow::io::ReadableFile::Open(path));
    ARROW_ASSIGN_OR_RAISE(auto reader,
                          arrow::json::TableReader::Make(arrow::default_memory_pool(), in, options,
                                                         arrow::json::ParseOptions::Defaults()));
    ARROW_ASSIGN_OR_RAISE(auto table, reader->Read());
    if (!repeats)
        return table->Slice(0, 0);
    return arrow::ConcatenateTables(std::vector(repeats, table));
}

static arrow::Status write_table(char **words) {
    std::string path = words[2];
    int64_t rows = std::stoll(words[4]);
    ARROW_ASSIGN_OR_RAISE(auto codec, arrow::util::Codec::GetCompressionType(words[3]));
    ARROW_ASSIGN_OR_RAISE(auto table, read_table(words[1], std::stoi(words[5])));
    if (words[6])
        table =
            table->ReplaceSchemaMetadata(arrow::key_value_metadata({"huggingface"}, {words[6]}));
    ARROW_ASSIGN_OR_RAISE(auto out, arrow::io::FileOutputStream::Open(path));
    if (path.ends_with(".parquet"))
        return parquet::arrow::WriteTable(
            *table, arrow::default_memory_pool(), out, rows,
            parquet::WriterProperties::Builder().compression(codec)->disable_statistics()->build(),
            parquet::ArrowWriterProperties::Builder().store_schema()->build());

    arrow::ipc::IpcWriteOptions options;
    ARROW_ASSIGN_OR_RAISE(options.codec, arrow::util::Codec::Create(codec));
    ARROW_ASSIGN_OR_RAISE(table, table->CombineChunks());
    ARROW_ASSIGN_OR_RAISE(auto writer,
                          path.ends_with(".feather")
                              ? arrow::ipc::MakeFileWriter(out, table->schema(), options)
                              : arrow::ipc::MakeStreamWriter(out, table->schema(), options));
    ARROW_RETURN_NOT_OK(writer->WriteTable(*table, rows));
    return writer->Close();
}

int main(int count, char **words) {
    arrow::Status status = count < 6 ? arrow::Status::Invalid("too few words") : write_table(words);
    if (!status.ok())
        fprintf(stderr, "%s\n", status.ToString().c_str());
    return !status.ok();
}
