if(NOT STC_ARROW_FOUND)
    return()
endif()

add_executable(write_arrow write_arrow.cpp)
target_compile_options(write_arrow PRIVATE -O0 -fno-sanitize=all)
target_link_options(write_arrow PRIVATE -fno-sanitize=all)
target_link_libraries(write_arrow PRIVATE stagecoach_arrow_libraries)

stc_add_tests(arrow table_test.c ../cache/cached.c ../reading.c ../toy_tokenizers.c ../../scratch.c)
target_compile_definitions(test_arrow PRIVATE WRITE_ARROW="$<TARGET_FILE:write_arrow>")
add_dependencies(test_arrow write_arrow)
