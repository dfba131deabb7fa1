#include "io/tokenizer/chat/tags.h"

#include "io/tokenizer/vocabulary.h"

#include <string.h>

enum { KEY_DIGITS = sizeof(stc_tag_key) - 1, TAG_SIZE = KEY_DIGITS + 8 };

// Its first digit is its only 9, so no text before a tag can complete a key.
stc_tag_key stc_choose_tag_key(stc_view text) {
    stc_tag_key key = {"9"};
    uint64_t state = stc_digest_bytes(0, text.bytes, text.size);
    do {
        state = stc_digest_bytes(state, "", 1);
        for (int digit = 1; digit < KEY_DIGITS; digit++)
            key.digits[digit] = (char)('0' + (state >> 3 * digit & 7));
    } while (stc_view_find(text, stc_view_of(key.digits)).size);
    return key;
}

stc_status stc_put_tag(stc_buffer *out, const stc_tag_key *key, int number) {
    char tag[TAG_SIZE];
    memcpy(tag, key->digits, KEY_DIGITS);
    for (int at = TAG_SIZE - 1; at >= KEY_DIGITS; at--, number /= 10)
        tag[at] = (char)('0' + number % 10);
    return stc_buffer_append(out, tag, TAG_SIZE);
}

int stc_take_tag(stc_view *text, const stc_tag_key *key, stc_view *out_before) {
    *out_before = stc_view_before(*text, stc_view_of(key->digits));
    if (!out_before->bytes || text->size - out_before->size < TAG_SIZE)
        return -1;
    int number = 0;
    for (int at = KEY_DIGITS; at < TAG_SIZE; at++) {
        char digit = text->bytes[out_before->size + at];
        if (digit < '0' || digit > '9')
            return -1;
        number = 10 * number + digit - '0';
    }
    *text = stc_view_from(*text, out_before->size + TAG_SIZE);
    return number;
}
