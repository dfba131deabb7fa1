#include "io/text/magic.h"

#include "base/integer.h"
#include "base/status.h"

#include <string.h>

typedef struct signature {
    const char *start; // '?' stands for any byte
    const char *format;
    const char *way_out;
} signature;

static const char export_it[] = "export its contents as plain text or JSON Lines";
static const char give_it_as_data[] =
    "give it as data, with no compression around it, and not as .bin";
static const char unpickle_it[] = "save weights as safetensors, and data as text or JSON Lines";

static const signature signatures[] = {
    {"version https://git-lfs.", "a Git LFS pointer", "fetch the real file with `git lfs pull`"},
    {"\x1f\x8b\x08", "a gzip archive", "unpack it with gunzip"},
    {"\x1f\x8b", "a gzip archive", "unpack it with gunzip"},
    {"\x28\xb5\x2f\xfd", "a Zstandard archive", "unpack it with unzstd"},
    {"\xfd\x37zXZ", "an xz archive", "unpack it with unxz"},
    {"BZh?1AY&SY", "a bzip2 archive", "unpack it with bunzip2"},
    {"PK\x03\x04", "a zip archive (as are Office files and PyTorch's pickles)",
     "unpack it, or save it as plain text, CSV or safetensors"},
    {"PAR1", "a Parquet file", give_it_as_data},
    {"ARROW1", "an Arrow file", give_it_as_data},
    {"\xff\xff\xff\xff", "an Arrow stream", give_it_as_data},
    {"\xd0\xcf\x11\xe0", "an old Office file", "save it as CSV or plain text"},
    {"\x89HDF", "an HDF5 file", export_it},
    {"SQLite format 3", "an SQLite database", export_it},
    {"MMIDIDX", "the index of a Megatron data set", "give only its .bin, if that holds uint16s"},
    {"LITPKDS", "a packed data set of LitGPT", export_it},
    {"%PDF-", "a PDF document", export_it},
    {"\x93NUMPY", "a NumPy array", export_it},
    {"\x80\x02\x8a\x0a", "a Python pickle", unpickle_it}, // torch.save before it wrote zips
    {"\x80\x02?q", "a Python pickle", unpickle_it},
    {"\x80\x03?q", "a Python pickle", unpickle_it},
    {"\x80\x04\x95", "a Python pickle", unpickle_it},
    {"\x80\x05\x95", "a Python pickle", unpickle_it},
    {"\x80\x02", "a Python pickle", unpickle_it},
    {"\x80\x03", "a Python pickle", unpickle_it},
    {"\x80\x04", "a Python pickle", unpickle_it},
    {"\x80\x05", "a Python pickle", unpickle_it},
};

static bool matches(const char *pattern, const char *bytes, int64_t size) {
    for (int64_t at = 0; pattern[at]; at++)
        if (at == size || (pattern[at] != '?' && pattern[at] != bytes[at]))
            return false;
    return true;
}

static stc_status check_signatures(const char *path, const char *start, int64_t size,
                                   bool was_compressed, size_t shortest_signature) {
    enum { TAR_MAGIC_OFFSET = 257 };
    const char *when = was_compressed ? ", once decompressed," : "";
    STC_REQUIRE(size > 0, "%s%s is empty", path, when);
    for (const signature *known = signatures; known < signatures + STC_COUNT(signatures); known++)
        STC_REQUIRE(strlen(known->start) < shortest_signature ||
                        !matches(known->start, start, size),
                    "%s%s is %s; %s", path, when, known->format, known->way_out);
    STC_REQUIRE(size < TAR_MAGIC_OFFSET || start[TAR_MAGIC_OFFSET - 1] ||
                    !matches("ustar", start + TAR_MAGIC_OFFSET, size - TAR_MAGIC_OFFSET),
                "%s%s is a tar archive; unpack it, and give its folder", path, when);
    return STC_OK;
}

static stc_status refuse(const stc_reader *reader, size_t shortest_signature) {
    char start[32];
    int64_t size = stc_min(reader->size, sizeof start);
    STC_TRY(stc_reader_read(reader, 0, size, start));
    return check_signatures(reader->path, start, size, false, shortest_signature);
}

stc_status stc_refuse_foreign_start(const char *path, const void *start, int64_t size,
                                    bool was_compressed) {
    return check_signatures(path, start, size, was_compressed, 0);
}

stc_status stc_refuse_foreign_file(const stc_reader *reader) {
    return refuse(reader, 0);
}

stc_status stc_refuse_foreign_numbers(const stc_reader *reader) {
    return refuse(reader, 3);
}
