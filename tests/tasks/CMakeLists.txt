stc_add_tests(tasks seq2seq_test.c
    ../io/data/formats/toy_formats.c ../io/data/reading.c ../io/data/toy_tokenizers.c ../io/scratch.c)
