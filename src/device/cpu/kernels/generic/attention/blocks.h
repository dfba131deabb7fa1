// How attention's work is cut up, and what each query sees.
//
// Here a query is one head of one token. The heads that share a key head are taken together, token
// after token, and their queries are the rows of every matrix:
//
//     scores (queries, sources) = query (queries, D) key' (D, sources)
//     output (queries, D)       = weights (queries, sources) value (sources, D)
//
// A block of queries meets its sources a chunk at a time, and each chunk a tile at a time. All of
// these count from the start of their document, so its place in the row changes none of its bits.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_BLOCKS_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_ATTENTION_BLOCKS_H

#include "device/cpu/kernels/generic/lookahead.h"

enum {
    BLOCK_QUERIES = STC_ATTENTION_BLOCK, // they share the copying and transposing of a chunk
    TILE_QUERIES = 64,                   // their scores stay in the first cache
    CHUNK_SOURCES = STC_ATTENTION_CHUNK,
};

// A document, or a row that has none, as some of the heads of one key head see it. The padding
// after a row's documents is one more, with no source to read.
typedef struct document {
    const stc_cpu_attention *attention;
    int64_t row, start; // its tokens and sources count from this one of the row
    int64_t head, heads, key_head;
    int64_t tokens;
    int64_t sources, held; // those that it may read, and those that it has gradients for
    int64_t past;          // the place of token 0 among the sources
    int64_t before, after; // a query sees from so far before its place, to just short of so far on
} document;

INLINE int64_t row_number(const int32_t *numbers, int64_t row, int64_t fallback) {
    return numbers ? numbers[row] : fallback;
}

// The document of a token has as many tokens as follow it with its start.
static int64_t document_end(const int32_t *positions, int64_t token, int64_t length) {
    int64_t inside = token, outside = length;
    while (outside - inside > 1) {
        int64_t middle = (inside + outside) / 2;
        *(middle - positions[middle] <= token ? &inside : &outside) = middle;
    }
    return outside;
}

static document document_at(const stc_cpu_attention *attention, int64_t row, int64_t token,
                            int64_t head, int64_t heads) {
    const int64_t reach = attention->window ? attention->window : INT32_MAX;
    const int64_t length = row_number(attention->lengths, row, attention->sources);
    document found = {
        .attention = attention,
        .row = row,
        .head = head,
        .heads = heads,
        .key_head = head / (attention->heads / attention->key_heads),
        .tokens = attention->queries,
        .sources = length,
        .held = attention->sources,
        .past = row_number(attention->past, row, attention->sources - attention->queries),
        .before = reach - 1,
        .after = attention->causal ? 1 : reach,
    };
    if (!attention->positions)
        return found;
    const int32_t *positions = attention->positions + row * attention->queries;
    bool is_padding = token >= length;
    found.start = is_padding ? length : token - positions[token];
    found.tokens = found.held =
        (is_padding ? attention->queries : document_end(positions, token, length)) - found.start;
    found.sources = is_padding ? 0 : found.tokens;
    return found;
}

INLINE bool is_empty(stc_range range) {
    return range.begin >= range.end;
}

INLINE stc_range overlap(stc_range a, stc_range b) {
    return (stc_range){stc_max(a.begin, b.begin), stc_min(a.end, b.end)};
}

// Neither of its ends falls from one token to the next.
INLINE stc_range seen_by_token(const document *text, int64_t token) {
    int64_t place = text->past + token;
    return (stc_range){stc_max(place - text->before, 0),
                       stc_min(place + text->after, text->sources)};
}

// Where the first head of a token starts in an array of (B, T, stride).
INLINE int64_t token_offset(const document *text, int64_t token, int64_t stride) {
    const stc_cpu_attention *attention = text->attention;
    return (text->row * attention->queries + text->start + token) * stride +
           text->head * attention->head_size;
}

// Where a source starts in the key, the value and their gradients.
INLINE int64_t source_offset(const document *text, int64_t source) {
    const stc_cpu_attention *attention = text->attention;
    int64_t slot = row_number(attention->slots, text->row, text->row);
    return (slot * attention->sources + text->start + source) * attention->key_stride +
           text->key_head * attention->head_size;
}

INLINE int64_t output_stride(const stc_cpu_attention *attention) {
    return attention->heads * attention->head_size;
}

// ---- Blocks ----

// A piece of a document is some of its queries, against some of its sources. Its blocks are done
// in order, by one thread.
typedef struct query_block {
    document text; // it has no attention if there is no such block
    int64_t unit;
    stc_range queries, sources; // of the piece
    int64_t resume;             // the token of the row where the search for the next piece begins
    int64_t first, count;       // the block's own queries
} query_block;

INLINE query_block query_block_at(query_block piece, int64_t first) {
    piece.first = first;
    piece.count = stc_min(BLOCK_QUERIES, piece.queries.end - first);
    return piece;
}

INLINE bool is_last_block(const query_block *block) {
    return block->first + block->count == block->queries.end;
}

// The first block of the first piece that begins in one of `units`, from `token` on in the first.
// A key head's units go from the end of the row to its start, where queries see the least.
static query_block find_piece(const stc_attention_args *args, stc_range units, int64_t token) {
    const stc_cpu_attention *attention = args->attention;
    const int64_t group = attention->heads / attention->key_heads, cut = args->piece_length;
    for (int64_t unit = units.begin; unit < units.end; unit++, token = 0) {
        int64_t key_head = unit / args->spans, span = unit % args->spans;
        int64_t begin = (args->cuts_sources ? span : args->spans - 1 - span) * args->span_length;
        int64_t end = stc_min(begin + args->span_length, args->length);
        for (token = stc_max(token, begin); token < end;) {
            document text = document_at(attention, key_head / attention->key_heads, token,
                                        key_head % attention->key_heads * group, group);
            int64_t length = attention->positions ? text.tokens : args->length;
            int64_t first = stc_round_up(token - text.start, cut);
            token = text.start + stc_min(first + cut, length);
            if (first >= length || text.start + first >= end)
                continue;
            query_block piece = {text, unit, {0, text.tokens * group}, {0, text.held}, token, 0, 0};
            if (args->cuts_sources)
                piece.sources = overlap(piece.sources, (stc_range){first, first + cut});
            else
                piece.queries =
                    overlap(piece.queries, (stc_range){first * group, (first + cut) * group});
            return query_block_at(piece, piece.queries.begin);
        }
    }
    return (query_block){0};
}

static query_block next_query_block(const stc_attention_args *args, const query_block *block,
                                    int64_t end_unit) {
    return is_last_block(block)
               ? find_piece(args, (stc_range){block->unit, end_unit}, block->resume)
               : query_block_at(*block, block->first + block->count);
}

INLINE stc_range tokens_of(const query_block *block) {
    return (stc_range){block->first / block->text.heads,
                       stc_divide_up(block->first + block->count, block->text.heads)};
}

// The sources of its piece that a block works on: those that it sees, from a whole vector on.
static stc_range seen_by_block(const query_block *block) {
    if (block->count == 0)
        return (stc_range){0, 0};
    stc_range tokens = tokens_of(block);
    stc_range seen = {seen_by_token(&block->text, tokens.begin).begin,
                      seen_by_token(&block->text, tokens.end - 1).end};
    seen = overlap(seen, block->sources);
    return is_empty(seen) ? (stc_range){0, 0} : (stc_range){seen.begin / LANES * LANES, seen.end};
}

// What is left of the chunk that `source` is in, as far as it is `seen`.
INLINE stc_range chunk_from(int64_t source, stc_range seen) {
    return (stc_range){source, stc_min((source / CHUNK_SOURCES + 1) * CHUNK_SOURCES, seen.end)};
}

// ---- What to prefetch ----

// Queues the block's part of `array` (B, T, stride).
static void prefetch_queries(const query_block *block, const float *array, int64_t stride,
                             lookahead *ahead) {
    stc_range tokens = tokens_of(block);
    lookahead_add(ahead, array + token_offset(&block->text, tokens.begin, stride),
                  tokens.end - tokens.begin, block->text.heads * block->text.attention->head_size,
                  stride);
}

// Queues some sources in the key, the value or one of their gradients.
static void prefetch_sources(const document *text, const float *array, stc_range sources,
                             lookahead *ahead) {
    if (text->attention->source_format == STC_CPU_F32)
        lookahead_add(ahead, array + source_offset(text, sources.begin),
                      sources.end - sources.begin, text->attention->head_size,
                      text->attention->key_stride);
}

// Queues the inputs that are read by query. `doutput` is NULL in the forward pass.
static void prefetch_block(const query_block *block, const float *doutput, lookahead *ahead) {
    const stc_cpu_attention *attention = block->text.attention;
    if (block->count == 0)
        return;
    if (doutput) {
        prefetch_queries(block, attention->output, output_stride(attention), ahead);
        prefetch_queries(block, doutput, output_stride(attention), ahead);
    }
    prefetch_queries(block, attention->query, attention->query_stride, ahead);
}

static void prefetch_chunk(const document *text, stc_range chunk, lookahead *ahead) {
    if (is_empty(chunk))
        return;
    prefetch_sources(text, text->attention->value, chunk, ahead);
    prefetch_sources(text, text->attention->key, chunk, ahead);
}

// A task's first block has no arithmetic before it to hide behind. Its inputs are asked for at
// once, so that at least their waits overlap.
static void prefetch_now(const query_block *block, const float *doutput) {
    const stc_range seen = seen_by_block(block);
    lookahead ahead;
    lookahead_clear(&ahead);
    prefetch_chunk(&block->text, chunk_from(seen.begin, seen), &ahead);
    prefetch_block(block, doutput, &ahead);
    while (ahead.count > 0)
        lookahead_step(&ahead);
}

// Queues the key and value of the chunk after this one, which may be the `next` block's first.
static void prefetch_next_chunk(const query_block *block, stc_range chunk, stc_range seen,
                                const query_block *next, lookahead *ahead) {
    if (chunk.end == seen.end) {
        block = next;
        seen = seen_by_block(next);
        chunk.end = seen.begin;
    }
    prefetch_chunk(&block->text, chunk_from(chunk.end, seen), ahead);
}

#endif
