// Formats of record: which tensors a batch has, and how one record of a file becomes one row of
// them. A data set takes one in its options.
//
//     static void encode(stc_record *record, const void *context) {
//         stc_ids text = stc_record_tokens(record, "text", STC_FRAMED);
//         stc_record_append(record, STC_INPUT_IDS, text.ids, text.count);
//         stc_record_set(record, "stars", stc_record_number(record, "stars"));
//     }
//
// A record remembers its first error, as a graph does. From then on its calls do nothing, and give
// empty texts, no ids and zeros, so `encode` need not check them. The data set puts the file and
// the line before that error. Whatever a call gives lasts until `encode` returns.
#ifndef STAGECOACH_RECORDS_H
#define STAGECOACH_RECORDS_H

#include <stagecoach/batch.h>
#include <stagecoach/tokenizer.h>

STC_BEGIN_DECLARATIONS

typedef struct stc_record stc_record;

// ---- Formats ----

enum {
    STC_MOST_RECORD_TENSORS = 12,
    STC_MOST_RECORD_LENGTHS = 4, // tensors of lengths
    STC_MOST_ROW_TENSORS = STC_MOST_RECORD_TENSORS + STC_MOST_RECORD_LENGTHS + 1,
    STC_MOST_KEY_SETS = 4,
    STC_MOST_KEYS_IN_SET = 4,
};

typedef struct stc_record_tensor {
    const char *name;
    stc_dtype dtype; // STC_I32 or STC_F32

    // With NULL it is (rows), one number for each row. Otherwise it is a sequence, (rows, T), and
    // this names the i32[rows] of its lengths, which the data set makes. Sequences that name the
    // same one line up, and their T is the longest in the data. An empty one has the length 1.
    const char *lengths;

    // Fills the end of a sequence, and the rows that only fill up a batch.
    double padding;

    // Each of its numbers that is not the padding is a target. A row with none is unscored.
    bool is_target;

    // An f32 (rows) that no record has. stc_dataset_set_computed gives it after the opening, and
    // the fingerprint leaves it out.
    bool is_computed;
} stc_record_tensor;

// Its strings must outlive any data set that has it.
typedef struct stc_record_format {
    // A record must have all the keys of one of these sets, as {{"text", "label"}}, and so must the
    // header of a table.
    const char *keys[STC_MOST_KEY_SETS][STC_MOST_KEYS_IN_SET];

    // Up to the first that has no name; at least one is a sequence. A batch has these, then their
    // lengths in the order in which they are named, and then any STC_POSITIONS. A data set's row
    // statistics are those of the first lengths, and of any STC_SOURCE_LENGTHS.
    stc_record_tensor tensors[STC_MOST_RECORD_TENSORS];

    // Above 1, the sequences of the first lengths hold up to so many documents, end to end. Each
    // may be as long as the limit, and the data set adds STC_POSITIONS.
    int documents;

    // `context` is the options' `format_context`. It runs on several threads at once.
    void (*encode)(stc_record *record, const void *context);

    // May be NULL. It changes a copy of the format to suit the context, as a tensor's dtype.
    void (*adapt)(struct stc_record_format *format, const void *context);

    // A digest of all that `encode` takes from the context, or from anywhere but the record. With
    // NULL its rows are never cached. If `encode` asks for stc_record_limit, it must also tell
    // stc_record_fit of what would fit.
    uint64_t (*digest)(const void *context);
} stc_record_format;

// The copy that a data set works with. For NULL it has a language model's tensors, and no `encode`.
stc_record_format stc_record_format_adapt(const stc_record_format *format, const void *context);

// The T of a batch's sequences, for each tensor of lengths in turn.
typedef struct stc_row_widths {
    int64_t of[STC_MOST_RECORD_LENGTHS];
} stc_row_widths;

// The shapes of a batch in an adapted format, to plan with no data. It points into `out_tensors`.
stc_batch stc_record_format_example(const stc_record_format *format, int64_t rows,
                                    stc_row_widths widths,
                                    stc_batch_tensor out_tensors[STC_MOST_ROW_TENSORS]);

// ---- Looking. These do not count a key as read. ----

// Null and an empty cell count as missing. Any other cell is text, or a list if it holds a chat's
// turns or has the name of a language model's list, such as "input_ids".
typedef enum stc_key_kind {
    STC_KEY_MISSING,
    STC_KEY_TEXT,
    STC_KEY_NUMBER,
    STC_KEY_BOOLEAN,
    STC_KEY_LIST,
    STC_KEY_OBJECT,
} stc_key_kind;

stc_key_kind stc_record_kind_of(const stc_record *record, const char *key);
bool stc_record_has(const stc_record *record, const char *key);

// Whether stc_record_number would take it: a number, true or false, or a cell that spells a number.
bool stc_record_has_number(const stc_record *record, const char *key);

// The name that the record's file gives to one of a key's classes, as a ClassLabel of Hugging
// Face's datasets does in Parquet and Arrow. It is NULL past the last, and where the file names
// none.
const char *stc_record_class_name(const stc_record *record, const char *key, int64_t index);

// Whether it has one of a format's sets of keys, or for NULL those of a language model's record.
bool stc_record_suits(const stc_record *record, const stc_record_format *format);

// ---- Reading. Each refuses a key that is missing, of another kind, or an empty list. ----
//
// The keys that nothing reads are among the data set's `ignored_keys`. But an unread "weight",
// "sample_weight" or "loss_weight" must be 0 or 1, and 0 turns the row's targets into padding.

// UTF-8 with a zero after it. `out_size` may be NULL.
const char *stc_record_text(stc_record *record, const char *key, int64_t *out_size);

double stc_record_number(stc_record *record, const char *key);
const double *stc_record_numbers(stc_record *record, const char *key, int64_t *out_count);

// The caller may overwrite them. `ids` is never NULL.
typedef struct stc_ids {
    int32_t *ids;
    int64_t count;
} stc_ids;

// A list of tokens of the vocabulary. The second also takes STC_IGNORE.
stc_ids stc_record_ids(stc_record *record, const char *key);
stc_ids stc_record_labels(stc_record *record, const char *key);

// The tokens of a key's text, and of any text. One that spells out the frame gets no second one.
stc_ids stc_record_tokens(stc_record *record, const char *key, stc_framing framing);
stc_ids stc_record_tokenize(stc_record *record, const char *text, int64_t size,
                            stc_framing framing);

// The data set's. With none it refuses the record, and gives NULL.
const stc_tokenizer *stc_record_tokenizer(stc_record *record);

// Labels line up with ids, as in transformers, and are STC_IGNORE where nothing is scored. So a
// causal model's inputs are all ids but the last, and its targets all labels but the first.
typedef struct stc_labelled_ids {
    int32_t *ids, *labels; // never NULL
    int64_t count;
} stc_labelled_ids;

// A prompt and its reply, both texts or both lists of turns, laid out and scored as a language
// model's "prompt" and "completion" are. With a NULL `prompt_key`, the reply is taken as its "text"
// or its "messages" are. Unread keys that would change them, such as "tools", are refused.
stc_labelled_ids stc_record_reply(stc_record *record, const char *prompt_key,
                                  const char *reply_key);

// A list of turns that awaits its reply, and so ends by opening the assistant's turn. A last turn
// of the assistant's is left out.
stc_ids stc_record_chat_prompt(stc_record *record, const char *key);

// Two replies to one prompt, each after that prompt, as TRL's DPOTrainer tokenizes them. All three
// are texts, or all are lists of turns. Where the prompt is missing, or is a text beside lists, it
// is what the replies begin with. All is scored from where either parts from the prompt's tokens.
void stc_record_two_replies(stc_record *record, const char *prompt_key, const char *first_key,
                            const char *second_key, stc_labelled_ids out_replies[2]);

// ---- Making the row. Numbers take the tensor's dtype, and an i32 refuses a fraction. ----

// Each tensor that is neither a sequence nor computed must be set.
void stc_record_set(stc_record *record, const char *tensor, double number);

// Each adds to the end of a sequence. The second adds one number `count` times.
void stc_record_append(stc_record *record, const char *tensor, const int32_t *ids, int64_t count);
void stc_record_repeat(stc_record *record, const char *tensor, double number, int64_t count);

// What follows is the row's next document. None may be empty, and the last needs no such call.
void stc_record_end_document(stc_record *record);

// The most numbers that a sequence, or each of its documents, may have. One that gets more makes
// the record overlong, and loses its end.
int64_t stc_record_limit(stc_record *record, const char *tensor);

// For a format that cuts in its own way, and then does so: tells that the record is overlong if a
// sequence would need more than its limit. The data set then counts, drops or refuses the record.
// It gives how many may stay.
int64_t stc_record_fit(stc_record *record, const char *tensor, int64_t needed);

// ---- Failing ----

// The message names the key, the value and the way out.
void stc_record_refuse(stc_record *record, const char *format, ...) STC_PRINTF(2);

// For such a message: what the program calls the `columns` of a data set's options.
const char *stc_record_columns_name(const stc_record *record);

// Takes the status of some other call. It gives whether the record still has no error.
bool stc_record_check(stc_record *record, stc_status status);

STC_END_DECLARATIONS

#endif
