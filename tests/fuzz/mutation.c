#include "fuzz/mutation.h"

#include "fuzz/target.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

static const char edge_values[] =
    "0 1 2 3 -1 -100 255 256 1024 1025 4095 4096 65535 65536 1048576 16777215 16777216 2147483647 "
    "2147483648 4294967296 281474976710655 4611686018427387904 9223372036854775807 "
    "-9223372036854775808 99999999999999999999 0.5 -0.0 1e-320 1e13 1e308 1e999 NaN null true "
    "false [] {} [0] [[]] [{}] [\"\"] \"\" \"1\" \"\\u0000\" \"\\u0301\" \"\\ud83d\\ude00\"";

typedef struct mutation {
    char *data;
    size_t size, room;
    uint64_t key;
} mutation;

static size_t draw(mutation *m, size_t count) {
    m->key = stc_random_derive(m->key, 0);
    return m->key % count;
}

static bool is_one_of(char character, const char *set) {
    return character && strchr(set, character);
}

// ---- Choosing ----

static bytes any_word(mutation *m, const char *words) {
    const char *start = words + draw(m, strlen(words));
    while (start > words && start[-1] != ' ')
        start--;
    return (bytes){start, strcspn(start, " ")};
}

// What follows one of `openers`, up to the next comma or line's end that is not within it.
static bytes any_item(mutation *m, const char *openers) {
    size_t start = draw(m, m->size), end = 0;
    while (start && !is_one_of(m->data[start - 1], openers))
        start--;
    while (start < m->size && isspace((unsigned char)m->data[start]))
        start++;
    int depth = 0;
    bool quoted = false;
    for (end = start; end < m->size; end++) {
        quoted ^= m->data[end] == '"' && !(end && m->data[end - 1] == '\\');
        if (quoted)
            continue;
        if (!depth && is_one_of(m->data[end], ",]}\n"))
            break;
        depth += is_one_of(m->data[end], "[{") - is_one_of(m->data[end], "]}");
    }
    return (bytes){m->data + start, end - start};
}

static bytes any_value(mutation *m) {
    return any_item(m, ":[");
}

// A member of an object, an element of an array or a cell of a row, with any comma after it.
static bytes any_element(mutation *m) {
    bytes item = any_item(m, ",[{\n");
    item.size += item.data + item.size < m->data + m->size && item.data[item.size] == ',';
    return item;
}

static bytes any_digits(mutation *m) {
    size_t start = draw(m, m->size), end = 0;
    while (start < m->size && !isdigit((unsigned char)m->data[start]))
        start++;
    for (end = start; end < m->size && isdigit((unsigned char)m->data[end]);)
        end++;
    return (bytes){m->data + start, end - start};
}

// ---- Changing ----

// Puts a formatted text in the place of `old`, if there is room.
STC_PRINTF(3) static void replace(mutation *m, bytes old, const char *format, ...) {
    static char text[MOST_INPUT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (size >= sizeof text || m->size - old.size + size > m->room)
        return;
    size_t start = (size_t)(old.data - m->data);
    memmove(m->data + start + size, old.data + old.size, m->size - start - old.size);
    memcpy(m->data + start, text, size);
    m->size = m->size - old.size + size;
}

static bytes before(bytes item) {
    return (bytes){item.data, 0};
}

#define SHOWN(item) (int)(item).size, (item).data

static void change_value(mutation *m, const char *words) {
    bytes word = any_word(m, words);
    bytes value = draw(m, 2) ? any_word(m, edge_values) : any_value(m);
    switch (draw(m, 5)) {
    case 0:
        replace(m, any_value(m), "\"%.*s\"", SHOWN(word));
        break;
    case 1:
        replace(m, before(any_item(m, ",{")), "\"%.*s\":%.*s,", SHOWN(word), SHOWN(value));
        break;
    case 2:
        replace(m, (bytes){m->data + draw(m, m->size), 0}, "%.*s", SHOWN(word));
        break;
    default:
        replace(m, any_value(m), "%.*s", SHOWN(value));
    }
}

static void change_number(mutation *m) {
    bytes digits = any_digits(m), edge = any_word(m, edge_values);
    unsigned number = 0;
    for (size_t at = 0; at < digits.size; at++)
        number = 10 * number + (unsigned)(digits.data[at] - '0');
    if (draw(m, 3))
        replace(m, digits, "%u", number + (number && draw(m, 2) ? -1U : 1U));
    else
        replace(m, digits, "%.*s", SHOWN(edge));
}

// Removes an element, repeats it somewhere, or does both.
static void change_elements(mutation *m) {
    static char moved[MOST_INPUT_BYTES];
    bytes element = any_element(m);
    snprintf(moved, sizeof moved, "%.*s", SHOWN(element));
    size_t choice = draw(m, 4);
    if (choice < 2)
        replace(m, element, "%s", "");
    if (choice > 0 && m->size)
        replace(m, before(choice == 2 ? element : any_element(m)), "%s", moved);
}

size_t mutate(char *data, size_t size, size_t room, const char *words, uint64_t key) {
    mutation m = {data, size, room, key};
    size_t choice = draw(&m, 16);
    if (!size || choice == 0)
        return draw(&m, size + 1);
    if (choice == 1) {
        size_t at = draw(&m, size);
        data[at] = (char)draw(&m, 256);
    } else if (choice < 5) {
        change_number(&m);
    } else if (choice < 8) {
        change_elements(&m);
    } else {
        change_value(&m, words);
    }
    return m.size;
}
