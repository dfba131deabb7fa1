# The first program of a page is built and run as it stands there.
function(add_manual_test name page expected_output)
    set(manual ${PROJECT_SOURCE_DIR}/docs/${page})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${manual})
    file(READ ${manual} text)
    string(REGEX MATCH "```c\n([^`]*)```" match "${text}")
    file(CONFIGURE OUTPUT ${name}.c CONTENT "${CMAKE_MATCH_1}" @ONLY)

    add_executable(test_${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
    target_link_libraries(test_${name} PRIVATE stagecoach_static)
    add_test(NAME ${name} COMMAND ${launcher} $<TARGET_FILE:test_${name}>)
    set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "${expected_output}")
endfunction()

string(REPEAT "[0-9]+ " 8 eight_tokens)
add_manual_test(generation_example models.md "^${eight_tokens}\n$")
