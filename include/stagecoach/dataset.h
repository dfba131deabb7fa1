// Text, token files and records as batches for a language model.
//
// Text and token files join into one stream, in the order of their names. With T tokens in a row,
// row i holds tokens i * T to i * T + T: T inputs, and T targets one place on. A shorter tail is a
// row too. For a masked model the rows do not overlap, and each gets the tokenizer's frame, as
// BERT's [CLS] and [SEP]. Each record of a JSON or CSV file is a row, after those of the stream,
// unless `pack` joins them. With a `format`, there are only records, and it makes their rows.
//
// A `val_split` holds out a part of the data, and `weights` mix the paths in other shares than
// their sizes give.
//
// One thread at a time may use a data set.
#ifndef STAGECOACH_DATASET_H
#define STAGECOACH_DATASET_H

#include <stagecoach/batch.h>
#include <stagecoach/chat.h>
#include <stagecoach/records.h>
#include <stagecoach/tokenizer.h>

#include <stdio.h>

STC_BEGIN_DECLARATIONS

// The names of a batch's tensors, in their order. Rows are padded on the right to T tokens.
#define STC_INPUT_IDS "input_ids" // i32[rows, T]; the padding is some token of the vocabulary

// i32[rows, T]: what the model should give at each place, or STC_IGNORE where it is not scored, as
// in the padding. So for a causal model it is the next token, and for a masked one the hidden one.
#define STC_TARGETS "targets"

#define STC_LENGTHS "lengths" // i32[rows]: each row's real tokens, from 1 to T

// i32[rows, T], which only some tasks have: for an encoder, which text of a pair a token is of.
#define STC_TOKEN_TYPES "token_type_ids"

// STC_POSITIONS is a fourth if the facts say `has_positions`. A model must then keep a row's
// documents apart, as ours do.

enum { STC_STREAM_ROW_LENGTH = 1024 }; // unless another is asked for
enum { STC_MASKED_PERCENT = 15 };      // of a row's ordinary tokens, which a masked model scores

#define STC_DEFAULT_CACHE_BYTES (INT64_C(32) << 30)

// ---- Opening ----

typedef struct stc_dataset stc_dataset;

// What becomes of a record that is longer than a row may be.
typedef enum stc_overlong {
    STC_OVERLONG_CUT,
    STC_OVERLONG_DROP,
    STC_OVERLONG_ERROR,

    // One that is scored throughout, as a text is, goes on in further rows. Any other is cut, since
    // a reply would be parted from its prompt.
    STC_OVERLONG_SPLIT,
} stc_overlong;

typedef struct stc_dataset_options {
    int64_t batch_rows; // the most that a batch may have; 1
    int64_t row_length; // that of the longest record, and 1024 for a stream
    int64_t positions;  // bounds a row length that is left at 0; 2^24
    int64_t vocabulary; // a token from this on is refused; no limit
    stc_overlong overlong;

    // It must outlive the data set. With none, only token files and "input_ids" can be read, and
    // anything else is refused with `why_no_tokenizer`, if that is not NULL.
    const stc_tokenizer *tokenizer;
    const char *why_no_tokenizer;
    stc_chat_options chat;

    // Rows for a masked-language model. Unless a record has "labels", 15% of a row's ordinary
    // tokens are scored, a function of the seed, the epoch and the row.
    bool masked;

    bool shuffle; // each epoch has its own order, a function of the seed and its number
    uint64_t seed;

    // These serve the opening. `progress` runs on the caller's thread, and counts the files' bytes.
    // Giving false stops the work with STC_FAILED.
    int threads; // 1
    bool (*progress)(void *context, int64_t done, int64_t total);
    void *context;

    // Is asked of each file and folder that is found within a folder. Giving true leaves it out.
    bool (*excludes)(const void *context, const char *path);
    const void *excludes_context;

    // The files that these would give as held-out data are left out, unless there are no others.
    const char *const *held_out_paths;
    int held_out_path_count;

    // The data is to be scored, and not learnt. A folder with splits then gives its validation
    // split, or else its test split, and `held_out_paths` mean nothing. With `val_split`, the files
    // are those of training, and the data set has the part that is held out of them.
    bool held_out;

    // Fills rows with whole records, each a document, by best-fit decreasing. A row length that is
    // left at 0 is then at least a stream's. The stream's rows stay as they are, and so do those
    // that were packed beforehand.
    bool pack;

    bool may_lack_columns; // `columns` may name one that no record has, as for held-out files

    // NULL for a language model's rows. With a format, `row_length` or else `positions` only limits
    // each sequence, STC_OVERLONG_SPLIT cuts, and `masked` means nothing. `pack`, text files and
    // token files are refused.
    const stc_record_format *format;
    const void *format_context;
    int64_t other_row_length; // limits the sequences of its later lengths, as a source's; the same

    // May be NULL. Names the task that takes a record's keys, if that is another one, for the error
    // that refuses them. It gets `format_context`, and runs on several threads at once.
    const char *(*other_task)(const stc_record *record, const void *context);

    // May be NULL. Renames the records' columns, as "prompt=question,completion=answer". A key
    // takes the first of its columns that is not null, in place of any that the record has of that
    // name. "label=" drops that key. A column that no record has is refused.
    const char *columns;
    const char *columns_name; // what errors call it; ".columns"

    // For stc_dataset_visit. Each line of a text file, unless it is blank, is a record with this
    // key.
    const char *line_key;

    // With a folder, which is made if need be, what a megabyte or more of files tokenize to is kept
    // there, under their contents and these options. Opening the same again reads that in place,
    // and gives the same data set. Of the processes that start together, one does the work. A
    // folder that cannot be used is no error.
    const char *cache_folder;
    int64_t cache_bytes; // the most that it holds; STC_DEFAULT_CACHE_BYTES

    // Holds out a share of the data if it is below 1, and otherwise so many records, or rows of the
    // stream. They are drawn from the seed. The data set has the rest, unless it is `held_out`,
    // and then it is never shuffled. The two sides share no token, and have one shape of row.
    double val_split;

    // NULL, or one for each path, above 0: its share of the rows that are taken. Each path is then
    // a component of a mixture: it is packed and shuffled by itself, and begun again when it is
    // used up. An epoch has as many rows as all components together. The held-out side of a split
    // has each row once.
    const double *weights;
} stc_dataset_options;

// Each path is a file, or a folder of them less its notes, its scripts and its other splits.
// Byte-order marks, CRLF and UTF-16 give what the clean file gives. Token files, and clean text
// under the byte tokenizer, are read where they lie, and reading fails once they have been written
// to. All else is checked and tokenized now, and past a few megabytes the tokens go to a nameless
// file in $TMPDIR or /var/tmp. So the data may be larger than memory.
STC_MUST_USE stc_status stc_dataset_open(const char *const *paths, int path_count,
                                         const stc_dataset_options *options,
                                         stc_dataset **out_dataset);
void stc_dataset_close(stc_dataset *dataset);

// What the data set's `val_split` has held out, without reading the files again. Either may be
// closed first, and each may have its own thread.
STC_MUST_USE stc_status stc_dataset_open_held_out(const stc_dataset *dataset,
                                                  stc_dataset **out_held_out);

// ---- Records, without a data set ----

// Shows the records to `visit`, in order and on the caller's thread, for as long as it gives true.
// It may read their keys and refuse them, but has no row to make. Token files are passed
// over, and so is text without a `line_key`. The options choose the files and may ask for a
// format's keys, and need no tokenizer.
STC_MUST_USE stc_status stc_dataset_visit(const char *const *paths, int path_count,
                                          const stc_dataset_options *options,
                                          bool (*visit)(stc_record *record, void *context),
                                          void *context);

// Writes to `out` what it finds in the files, as by stc_dataset_visit with these options. Nothing
// but the files' records may decide that.
typedef stc_status stc_summarizer(const stc_dataset_options *options, void *context, FILE *out);

// Gives what `summarize` writes, or what it wrote for the same contents if the options' cache has
// that. The bytes have a zero after them, and the caller frees them.
STC_MUST_USE stc_status stc_dataset_summarize(const char *const *paths, int path_count,
                                              const stc_dataset_options *options,
                                              stc_summarizer *summarize, void *context,
                                              char **out_bytes, size_t *out_size);

// ---- Facts ----

typedef struct stc_record_count {
    int64_t count;
    const char *first; // its place, as "chats.jsonl, line 3"; it lives as long as the data set
} stc_record_count;

typedef struct stc_component_facts {
    const char *path;
    int64_t rows;
    double share; // of the rows that are taken
} stc_component_facts;

// Under a split, each stc_record_count is of both its sides.
typedef struct stc_dataset_facts {
    int64_t rows; // of one epoch; at least 1
    int64_t row_length;
    int64_t tokens;
    int64_t records;           // the rows that are not the stream's
    stc_record_count overlong; // cut or dropped
    stc_record_count unscored; // documents with no target
    stc_record_count labelled; // scored otherwise than plain text is

    // Opening spends about a second on checking token files against the vocabulary, and did not
    // reach these. Every token is checked again when a batch reads it.
    int64_t unchecked_tokens;

    stc_record_count continued; // overlong records that go on in further rows

    // Each list is sorted, ends with NULL, and lives as long as the data set.
    const char *const *left_out;     // the files and folders that were found and not read
    const char *const *ignored_keys; // of records and of their turns; at most 32

    // 0 if the fingerprint reads every token. Otherwise a digest of the files' times of
    // modification, to the second, which tells of the edits that the fingerprint skips.
    uint64_t time_digest;

    bool is_also_held_out; // `held_out_paths` gave every one of its files
    bool has_chats;        // the chat template laid out some of its records

    // For a trainer's `usual_row_length`: only a few rows are longer, so that few batches have one.
    // It is 0 unless that is at most half of `row_length`.
    int64_t usual_row_length;
    int64_t usual_source_length; // the same of any sources

    // The place of the record that set `row_length`. NULL if the options or the stream did.
    const char *longest_record;

    // At least half of the rows are no longer. It is less than twice their median.
    int64_t median_row_length;

    stc_row_statistics row_statistics; // for a trainer

    bool has_positions;         // rows were packed, by `pack` or beforehand
    int64_t documents;          // in the rows that are not the stream's
    stc_record_count prepacked; // records that hold several documents

    // Of a batch. A language model's first is `row_length`. With a format, that is only the
    // options' own, or else the least that would give the same rows.
    stc_row_widths widths;

    // What `val_split` has held out: records, and tokens of the stream.
    int64_t held_out_records, held_out_tokens;

    // None unless weights mix several. Rows are numbered one component after another.
    const stc_component_facts *components;
    int component_count;

    // Every row is at some place below this. Without weights it is `rows`.
    int64_t places_for_all_rows;
} stc_dataset_facts;

stc_dataset_facts stc_dataset_describe(const stc_dataset *dataset);

// The first of its files that has been written to, replaced or removed since the opening, or NULL.
// Batches never hold what was written since, but opening the same paths again would give other
// rows.
const char *stc_dataset_changed_file(const stc_dataset *dataset);

// ---- Batches ----

// The shapes of a batch, to plan with. It reads nothing, and is valid until the next batch.
stc_batch stc_dataset_example(stc_dataset *dataset, int64_t rows);

// `rows` rows from place `first` on, where one epoch runs on into the next. The batch is valid
// until the next call, and nothing is allocated. Meanwhile a thread reads the rows that follow.
STC_MUST_USE stc_status stc_dataset_batch(stc_dataset *dataset, int64_t first, int64_t rows,
                                          stc_batch *out_batch);

// The same, but never shuffled, so that a place is a row's number. A format's computed tensors have
// their padding where they have not been set, which stc_dataset_batch refuses.
STC_MUST_USE stc_status stc_dataset_stored_batch(stc_dataset *dataset, int64_t first, int64_t rows,
                                                 stc_batch *out_batch);

// The number of the row that stc_dataset_batch has at a place, which is 0 or more.
int64_t stc_dataset_row_number(const stc_dataset *dataset, int64_t place);

// Whether that row is at an earlier place too.
bool stc_dataset_is_repeat(const stc_dataset *dataset, int64_t place);

// Gives a computed tensor its numbers for `count` rows from the number `first` on. That is the
// count of rows that it has so far, or 0 to start again. NaN leaves a row with none. The last batch
// stays valid, and as it was.
STC_MUST_USE stc_status stc_dataset_set_computed(stc_dataset *dataset, const char *tensor,
                                                 int64_t first, int64_t count,
                                                 const float *numbers);

// ---- All the tokens ----

// A part of all the tokens, unshuffled and unmasked: the stream's, and then each record's. With a
// format it is refused.
STC_MUST_USE stc_status stc_dataset_read_tokens(const stc_dataset *dataset, int64_t first,
                                                int64_t count, int32_t *out_ids);

// A digest of the tokens, of the records' bounds, labels and packing, and of any split and weights,
// whatever files they came from. It reads all of up to 2^30 tokens, and of more that many, in
// evenly spaced blocks. It stays the same from version to version. Another thread may use the data
// set meanwhile.
STC_MUST_USE stc_status stc_dataset_fingerprint(const stc_dataset *dataset, uint64_t *out_digest);

// The same, but it reads every token, however many. `keep_going` may be NULL. It is asked about
// once for each megabyte, and giving false stops the work with STC_FAILED.
STC_MUST_USE stc_status stc_dataset_fingerprint_all(const stc_dataset *dataset,
                                                    bool (*keep_going)(void *context),
                                                    void *context, uint64_t *out_digest);

// Writes all the tokens as an llm.c token file, of uint16 if they fit and else of uint32.
STC_MUST_USE stc_status stc_dataset_write_tokens(const stc_dataset *dataset, const char *path);

STC_END_DECLARATIONS

#endif
