// The templates of our own, for a model that has none.
#ifndef STC_IO_TOKENIZER_CHAT_FAMILIES_H
#define STC_IO_TOKENIZER_CHAT_FAMILIES_H

#include "io/tokenizer/chat/layout.h"

typedef struct stc_chat_family {
    const char *name;
    const char *header, *end_of_turn; // of a reply, which any template of the family has too
    const char *markers[4];           // and then NULL
    const char *template;
} stc_chat_family;

// Each gives NULL if there is none.
const stc_chat_family *stc_chat_family_named(const char *name);
const stc_chat_family *stc_chat_family_of(const stc_chat_layout *layout);

#endif
