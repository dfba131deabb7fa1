stc_add_tests(jinja
    builtins_test.c expressions_test.c limits_test.c rendered.c statements_test.c template_test.c)
# template_test.c stands between the library and the system's allocator.
target_link_options(test_jinja PRIVATE LINKER:--wrap=calloc)

add_executable(render_templates render_templates.c)
target_include_directories(render_templates PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(render_templates PRIVATE stagecoach_static)
