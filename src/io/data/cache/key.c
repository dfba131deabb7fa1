#include "io/data/cache/key.h"

#include "base/integer.h"
#include "base/memory.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <link.h>
#include <stdatomic.h>
#include <string.h>
#include <utf8proc.h>

void stc_cache_key_add(stc_cache_key *key, const void *bytes, size_t size) {
    XXH128_hash_t added = XXH3_128bits(bytes, size);
    uint64_t both[] = {key->low, key->high, added.low64, added.high64};
    XXH128_hash_t next = XXH3_128bits(both, sizeof both);
    *key = (stc_cache_key){next.low64, next.high64};
}

void stc_cache_key_add_number(stc_cache_key *key, int64_t number) {
    stc_cache_key_add(key, &number, sizeof number);
}

void stc_cache_key_add_text(stc_cache_key *key, const char *text) {
    stc_cache_key_add(key, text ? text : "", text ? strlen(text) + 1 : 0);
}

// ---- Code ----

typedef struct code_search {
    stc_cache_key *key;
    uintptr_t function;
    bool is_found;
} code_search;

static bool add_build_id(stc_cache_key *key, const char *notes, const ElfW(Phdr) * segment) {
    int64_t alignment = segment->p_align == 8 ? 8 : 4, size = (int64_t)segment->p_memsz;
    ElfW(Nhdr) note;
    for (int64_t at = 0; at + (int64_t)sizeof note <= size;) {
        memcpy(&note, notes + at, sizeof note);
        const char *name = notes + at + sizeof note;
        int64_t body = stc_round_up(name - notes + note.n_namesz, alignment);
        at = stc_round_up(body + note.n_descsz, alignment);
        if (at <= size && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof "GNU" &&
            memcmp(name, "GNU", sizeof "GNU") == 0) {
            stc_cache_key_add(key, notes + body, note.n_descsz);
            return true;
        }
    }
    return false;
}

static int search_object(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size;
    code_search *search = context;
    const ElfW(Phdr) *segments = object->dlpi_phdr, *end = segments + object->dlpi_phnum;
    uintptr_t place = search->function - object->dlpi_addr;
    bool holds_it = false;
    for (const ElfW(Phdr) *each = segments; each < end; each++)
        holds_it |= each->p_type == PT_LOAD && place - each->p_vaddr < each->p_memsz;
    if (!holds_it)
        return 0;
    stc_cache_key_add_number(search->key, (int64_t)place);
    for (const ElfW(Phdr) *each = segments; each < end && !search->is_found; each++) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
        const char *start = (const char *)(object->dlpi_addr + each->p_vaddr);
        search->is_found = each->p_type == PT_NOTE && add_build_id(search->key, start, each);
    }
    return 1;
}

bool stc_cache_key_add_code(stc_cache_key *key, uintptr_t function) {
    code_search search = {key, function, false};
    dl_iterate_phdr(search_object, &search);
    return search.is_found;
}

// A system's update changes these under the same build, and with them the tables of Unicode.
static void add_libraries(stc_cache_key *key) {
    char pcre2[64] = "";
    pcre2_config(PCRE2_CONFIG_VERSION, pcre2);
    stc_cache_key_add_text(key, pcre2);
    stc_cache_key_add_text(key, utf8proc_version());
}

bool stc_cache_key_add_reader(stc_cache_key *key, const stc_dataset_options *options) {
    add_libraries(key);
    for (int set = 0; options->format && set < STC_MOST_KEY_SETS; set++)
        for (int index = 0; index < STC_MOST_KEYS_IN_SET; index++)
            stc_cache_key_add_text(key, options->format->keys[set][index]);
    stc_cache_key_add_text(key, options->columns);
    stc_cache_key_add_text(key, options->line_key);
    stc_cache_key_add_number(key, options->masked);
    stc_cache_key_add_number(key, options->other_task != NULL);
    return stc_cache_key_add_code(key, (uintptr_t)add_libraries);
}

// ---- Files ----

enum { BLOCKS_AT_ONCE = 1024 };

typedef struct file_sum {
    const stc_reader *file;
    int64_t start;
    _Atomic int64_t next_block;
    int64_t end_block;
    _Atomic uint64_t low, high;
    _Atomic(stc_status) status;
} file_sum;

void stc_cache_sum_block(stc_cache_key *sum, int64_t index, const void *bytes, int64_t size) {
    XXH128_hash_t block = XXH3_128bits(bytes, (size_t)size);
    stc_cache_key placed = {block.low64, block.high64};
    stc_cache_key_add_number(&placed, index);
    *sum = (stc_cache_key){sum->low + placed.low, sum->high + placed.high};
}

static void sum_blocks(void *context, int64_t task, int worker) {
    (void)task, (void)worker;
    file_sum *all = context;
    char *bytes = stc_allocate(stc_min(STC_CACHE_BLOCK_BYTES, all->file->size), 1);
    stc_status status = bytes ? STC_OK : stc_out_of_memory(), none = STC_OK;
    stc_cache_key sum = {0};
    for (int64_t block; bytes && !status && (block = all->next_block++) < all->end_block;) {
        int64_t offset = all->start + block * STC_CACHE_BLOCK_BYTES;
        int64_t size = stc_min(STC_CACHE_BLOCK_BYTES, all->file->size - offset);
        status = stc_reader_read(all->file, offset, size, bytes);
        stc_cache_sum_block(&sum, block, bytes, size);
    }
    stc_free(bytes);
    all->low += sum.low;
    all->high += sum.high;
    if (!atomic_compare_exchange_strong(&all->status, &none, status))
        stc_status_free(status);
}

stc_status stc_cache_sum_file(const stc_open_context *context, const stc_reader *file,
                              int64_t start, stc_cache_key *out_sum) {
    file_sum all = {.file = file, .start = start};
    int64_t blocks = stc_divide_up(file->size - start, STC_CACHE_BLOCK_BYTES);
    for (int64_t first = 0; first < blocks; first += BLOCKS_AT_ONCE) {
        STC_TRY(stc_report_reading(context, 0));
        all.next_block = first;
        all.end_block = stc_min(first + BLOCKS_AT_ONCE, blocks);
        int64_t tasks = stc_min(stc_pool_workers(context->pool), all.end_block - first);
        stc_pool_run(context->pool, tasks, sum_blocks, &all);
        STC_TRY(all.status);
    }
    *out_sum = (stc_cache_key){all.low, all.high};
    return STC_OK;
}
