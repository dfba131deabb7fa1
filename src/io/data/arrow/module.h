// The module that reads Parquet and Arrow files, through Apache Arrow's C++ libraries. It spells
// each row as a JSON object, so that from there on a row is a record like any other. It needs
// nothing from the library, and works on the caller's thread.
#ifndef STC_IO_DATA_ARROW_MODULE_H
#define STC_IO_DATA_ARROW_MODULE_H

#include <stdbool.h>
#include <stdint.h>

typedef enum stc_arrow_format {
    STC_NOT_ARROW,
    STC_PARQUET,
    STC_IPC_FILE, // also known as Feather
    STC_IPC_STREAM,
} stc_arrow_format;

// All of it must outlive the reader.
typedef struct stc_arrow_input {
    int descriptor; // its offset is neither used nor changed
    int64_t size;
    stc_arrow_format format;
    int64_t most_row_bytes;
    const char *temporary_folder; // for pages and batches that are too large to keep in memory

    // A value that JSON has no kind for becomes a string: this, and then the name of its type.
    const char *foreign_mark;

    bool only_measures; // rows have a size and no text
} stc_arrow_input;

typedef struct stc_arrow_row {
    const char *json; // until the next call
    int64_t size;     // 0 after the last row
    int64_t offset;   // about how much of the file the rows so far stand for
} stc_arrow_row;

typedef enum stc_arrow_cause {
    STC_ARROW_BAD_FILE, // the text follows the file's name, as "is cut off"
    STC_ARROW_BAD_ROW,  // the text is about the next row
    STC_ARROW_IO_FAILED,
    STC_ARROW_OUT_OF_MEMORY,
} stc_arrow_cause;

typedef struct stc_arrow_problem {
    stc_arrow_cause cause;
    char text[512];
} stc_arrow_problem;

// The first two give NULL or false with a problem. After that a reader can only be closed.
typedef struct stc_arrow_module {
    void *(*open)(const stc_arrow_input *input, stc_arrow_problem *out_problem);
    bool (*next)(void *reader, stc_arrow_row *out_row, stc_arrow_problem *out_problem);

    // The JSON that `datasets` keeps in a schema's metadata, or "". It lasts as the reader does.
    const char *(*features)(const void *reader);

    void (*close)(void *reader);
} stc_arrow_module;

// The module's one symbol.
#ifdef __cplusplus
extern "C" {
#endif
extern __attribute__((visibility("default"))) const stc_arrow_module stc_arrow_functions;
#ifdef __cplusplus
}
#endif

#endif
