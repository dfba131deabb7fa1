target_sources(stagecoach_objects PRIVATE arithmetic.c compare.c context.c format.c iterator.c
    json.c letters.c numbers.c print.c sequence.c strings.c value.c)
