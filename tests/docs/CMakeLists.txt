# The first program in the library's manual is built and run as it stands there.
set(manual ${PROJECT_SOURCE_DIR}/docs/library.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${manual})
file(READ ${manual} text)
string(REGEX MATCH "```c\n([^`]*)```" match "${text}")
file(CONFIGURE OUTPUT tutorial.c CONTENT "${CMAKE_MATCH_1}" @ONLY)

add_executable(test_tutorial ${CMAKE_CURRENT_BINARY_DIR}/tutorial.c)
target_link_libraries(test_tutorial PRIVATE stagecoach_static)
add_test(NAME tutorial COMMAND ${launcher} $<TARGET_FILE:test_tutorial>)
set_tests_properties(tutorial PROPERTIES PASS_REGULAR_EXPRESSION "^loss 0\\.00[0-9]+ \n$")
