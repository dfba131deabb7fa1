// Tokenizers small enough to work out by hand. Each function makes a folder.
#ifndef STC_TESTS_IO_DATA_TOY_TOKENIZERS_H
#define STC_TESTS_IO_DATA_TOY_TOKENIZERS_H

// Byte-level BPE: each byte is its own id, "th" merges, and there is no chat template.
enum { TOY_TH = 256, TOY_END, TOY_TURN_START, TOY_TURN_END, TOY_BPE_TOKENS };
void put_toy_bpe(const char *folder);

// WordPiece as BERT's, whose words are the letters from "a" on.
enum { TOY_PAD, TOY_UNKNOWN, TOY_CLS, TOY_SEP, TOY_MASK, TOY_A, TOY_WORDPIECE_TOKENS = TOY_A + 26 };
void put_toy_wordpiece(const char *folder);

#endif
