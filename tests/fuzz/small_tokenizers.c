#include "fuzz/small_tokenizers.h"

// Few bytes have a token, so that a mutation seldom lands in the vocabulary.
#define BPE_TOKENS                                                                                   \
    "'vocab': {'?': 0, 'a': 1, 'e': 2, 'h': 3, 't': 4, 'Ġ': 5, 'Ċ': 6, 'Ã': 7, '©': 8, '1': 9, " \
    "'aa': 10, 'he': 11, 'the': 12, 'Ġthe': 13, 'Ã©': 14, 'ĊĊ': 15, 'aaaa': 16}, "              \
    "'merges': ['a a', 'h e', ['t', 'he'], 'Ġ the', 'Ã ©', 'Ċ Ċ', 'aa aa']"

#define WORDPIECE                                                                                  \
    "'model': {'type': 'WordPiece', 'max_input_chars_per_word': 9, 'vocab': {'[UNK]': 0, "         \
    "'[CLS]': 1, '[SEP]': 2, '[MASK]': 3, 'a': 4, '##a': 5, 'the': 6, 'e': 7, '.': 8, '猫': 9}}"

bytes gpt2_like(void) {
    return formatted_json("{'added_tokens': [{'content': '<|endoftext|>', 'special': true}], "
                          "'pre_tokenizer': {'type': 'ByteLevel', 'add_prefix_space': true}, "
                          "'post_processor': {'type': 'ByteLevel'}, "
                          "'decoder': {'type': 'ByteLevel'}, 'model': {" BPE_TOKENS "}}");
}

bytes qwen_like(void) {
    return formatted_json(
        "{'added_tokens': ['<|endoftext|>', '<|im_start|>', '<|im_end|>'], "
        "'normalizer': {'type': 'NFC'}, 'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': ["
        "{'type': 'Split', 'behavior': 'Isolated', 'pattern': {'Regex': '%s'}}, "
        "{'type': 'ByteLevel', 'add_prefix_space': false, 'use_regex': false}]}, "
        "'decoder': {'type': 'ByteLevel'}, 'model': {'unk_token': '?', " BPE_TOKENS "}}",
        "(?i:-t|-re)|[^\\\\n\\\\p{L}]?\\\\p{L}+|\\\\p{N}{1,3}|\\\\s*\\\\n+|\\\\s+(?!\\\\S)|\\\\s+");
}

bytes llama_like(void) {
    return formatted_json(
        "{'added_tokens': ['<|begin_of_text|>', '<|eot_id|>'], "
        "'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': [{'type': 'Digits', "
        "'individual_digits': true}, {'type': 'ByteLevel', 'add_prefix_space': false}]}, "
        "'post_processor': {'type': 'Sequence', 'processors': [{'type': 'TemplateProcessing', "
        "'single': [{'SpecialToken': {'id': 'begin'}}, {'Sequence': {'id': 'A'}}], "
        "'special_tokens': {'begin': {'ids': [17]}}}]}, 'decoder': {'type': 'ByteLevel'}, "
        "'model': {'ignore_merges': true, 'fuse_unk': true, 'unk_token': '?', " BPE_TOKENS "}}");
}

bytes bert_like(void) {
    return formatted_json(
        "{'added_tokens': ['[CLS]', '[SEP]', '[MASK]'], 'normalizer': {'type': 'BertNormalizer'}, "
        "'pre_tokenizer': {'type': 'BertPreTokenizer'}, "
        "'post_processor': {'type': 'BertProcessing', 'cls': ['[CLS]', 1], 'sep': ['[SEP]', 2]}, "
        "'decoder': {'type': 'WordPiece', 'cleanup': true}, " WORDPIECE "}");
}

bytes t5_like(void) {
    return formatted_json(
        "{'normalizer': {'type': 'Sequence', 'normalizers': [{'type': 'Strip', "
        "'strip_left': false}, {'type': 'Replace', 'pattern': {'Regex': ' {2,}'}, "
        "'content': '▁'}]}, " UNIGRAM_PARTS "}");
}

#define PIECES                                                                                     \
    "'model': {'type': 'BPE', 'byte_fallback': true, 'fuse_unk': true, 'unk_token': '<unk>', "     \
    "'vocab': {'<unk>': 0, '<0x0A>': 1, '<0xC3>': 2, '<0xA9>': 3, '▁': 4, 'a': 5, 'e': 6, "      \
    "'h': 7, 't': 8, 'aa': 9, 'he': 10, '▁t': 11, '▁the': 12, '▁▁': 13, 'a▁': 14}, "     \
    "'merges': ['a a', 'h e', ['▁', 't'], '▁t he', '▁ ▁', 'a ▁']}"
#define MARK_SPACES "{'type': 'Replace', 'pattern': {'String': ' '}, 'content': '▁'}"
#define DECODERS(more)                                                                             \
    "'decoder': {'type': 'Sequence', 'decoders': [{'type': 'Replace', 'pattern': {'String': "      \
    "'▁'}, 'content': ' '}, {'type': 'ByteFallback'}, {'type': 'Fuse'}" more "]}, "

bytes llama2_like(void) {
    return formatted_json(
        "{'added_tokens': ['<unk>', {'content': '<|im_end|>', 'normalized': true}], "
        "'normalizer': {'type': 'Sequence', 'normalizers': [{'type': 'Prepend', 'prepend': '▁'}, "
        "%s]}, %s%s}",
        MARK_SPACES, DECODERS(", {'type': 'Strip', 'content': ' ', 'start': 1, 'stop': 1}"),
        PIECES);
}

bytes mistral_like(void) {
    return formatted_json("{'added_tokens': ['<|im_end|>'], 'pre_tokenizer': {'type': 'Metaspace', "
                          "'prepend_scheme': 'first', 'split': false}, %s%s}",
                          DECODERS(""), PIECES);
}

bytes gemma_like(void) {
    return formatted_json("{'added_tokens': [{'content': '▁▁', 'special': false}], "
                          "'normalizer': %s, 'pre_tokenizer': {'type': 'Split', 'pattern': "
                          "{'String': 'e'}, 'behavior': 'MergedWithPrevious'}, %s%s}",
                          MARK_SPACES, DECODERS(""), PIECES);
}

bytes oddly_built(void) {
    return formatted_json(
        "{'added_tokens': [{'content': 'The', 'special': false, 'single_word': true}, "
        "{'content': '<|', 'lstrip': true, 'rstrip': true}, {'content': ' ', 'normalized': true}], "
        "'normalizer': {'type': 'Sequence', 'normalizers': [{'type': 'NFD'}, {'type': 'Lowercase'}]"
        "}, 'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': [{'type': 'WhitespaceSplit'}, "
        "{'type': 'Split', 'behavior': 'Removed', 'invert': false, 'pattern': {'String': "
        "'1'}}]}, " WORDPIECE "}");
}
