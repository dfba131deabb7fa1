// Kinds of config value that several families read. A bad one becomes the config's error, and gives
// a value with which building can go on.
#ifndef STC_MODELS_FAMILIES_SETTINGS_H
#define STC_MODELS_FAMILIES_SETTINGS_H

#include <stagecoach/backbone.h>
#include <stagecoach/config.h>

// The bounds of sizes, under which no product of two overflows.
enum { STC_MOST_BLOCKS = 1024, STC_MOST_CHANNELS = 1 << 20, STC_MOST_ENTRIES = 1 << 24 };

stc_activation_function *stc_read_activation(stc_config *config, const char *key,
                                             const char *fallback);

// The same for a name that follows from the key's value.
stc_activation_function *stc_activation_named(stc_config *config, const char *key,
                                              const char *name);

double stc_read_positive(stc_config *config, const char *key, double fallback);
double stc_read_dropout(stc_config *config, const char *key, double fallback);

// A count of heads that divides `width`, which is the value of `width_key`.
int64_t stc_read_heads(stc_config *config, const char *key, int64_t fallback, const char *width_key,
                       int64_t width);

// The row of the token embedding that pad_token_id names, or -1 for none.
int64_t stc_read_padding(stc_config *config, int64_t vocabulary, int64_t fallback);

// Sets a key to a number with no fraction, which is how Python tells a size from a real.
void stc_write_size(stc_config *config, const char *key, int64_t size);

// Refuses the keys with which transformers changes what the tokens of any family attend to.
void stc_require_self_attention(stc_config *config, bool causal);

#endif
