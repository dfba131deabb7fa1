// A small model of each family, whose shapes suit any --tp and --cp with a product of up to 8.
#ifndef STC_TESTS_CLI_MESH_FAMILIES_H
#define STC_TESTS_CLI_MESH_FAMILIES_H

#include "cli/command.h"

enum { FAMILY_COUNT = 5 };

// "gpt2", "llama", "qwen2", "qwen3" or "bert".
const char *family_name(int family);

// Writes config.json for a model of two blocks and 24 positions, and records.jsonl with rows of
// uneven lengths. No degree divides the vocabulary.
void put_family(int family);

// A batch makes micro-batches of 2, 2 and 1 rows.
#define RAGGED "--model config.json --data records.jsonl --batch-size 5 --micro-batch-size 2 "

// Every gradient is clipped, and every random draw counts.
#define EXACT "--exact --dropout 0.1 --clip 0.05 --weight-decay 0.1 --lr-schedule constant "

#endif
