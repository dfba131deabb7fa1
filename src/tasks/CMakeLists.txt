target_sources(stagecoach_objects PRIVATE
    backbone.c choice.c classify.c dpo.c label_survey.c labels.c language_modeling.c seq2seq.c
    tasks.c)
