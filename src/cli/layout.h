// The options that lay a job out over ranks: checking them, and handing them to the trainer.
#ifndef STC_CLI_LAYOUT_H
#define STC_CLI_LAYOUT_H

#include "options.h"

// Resolves --pp and --dp as far as the other options and the world, which may be NULL, fix them.
STC_MUST_USE stc_status layout_check(settings *s, int layers, const stc_group *world);

// Fills in the trainer's options of layout and precision. They point into `s`.
void layout_request(const settings *s, stc_trainer_options *options);

// Resolves the rest as the trainer chose.
void layout_adopt(settings *s, stc_layout layout);

#endif
