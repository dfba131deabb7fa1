target_sources(stagecoach_objects PRIVATE calls.c evaluate.c execute.c frames.c template.c)
add_subdirectory(builtins)
add_subdirectory(syntax)
add_subdirectory(values)
