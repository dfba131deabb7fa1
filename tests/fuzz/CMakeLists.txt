add_library(fuzz_targets OBJECT
    adapter.c cache.c charsmap.c config.c data.c manifest.c mutation.c records.c safetensors.c schedule.c
    small_run.c small_tokenizers.c target.c template.c tokenizer.c trace.c ../io/tokenizer/charsmap.c)
target_include_directories(fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(fuzz_targets PUBLIC stagecoach_static)

set(options ${PROJECT_SOURCE_DIR}/src/cli/options)
target_sources(fuzz_targets PRIVATE
    yaml.c ${options}/choices.c ${options}/config/yaml_read.c ${options}/config/yaml_write.c)
target_link_libraries(fuzz_targets PUBLIC PkgConfig::JANSSON PkgConfig::YAML)

stc_add_tests(fuzz replay_test.c ../io/scratch.c)
target_link_libraries(test_fuzz PRIVATE fuzz_targets)

if(STC_SANITIZE MATCHES fuzzer)
    add_executable(fuzz libfuzzer.c)
    target_link_libraries(fuzz PRIVATE fuzz_targets)
    target_link_options(fuzz PRIVATE -fsanitize=fuzzer)

    # Instrumented, each of these takes Clang many minutes, and they parse nothing.
    file(GLOB kernels ${PROJECT_SOURCE_DIR}/src/device/cpu/kernels/sets/*.c)
    set_property(SOURCE ${kernels} TARGET_DIRECTORY stagecoach_objects
        APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=all -Wno-pass-failed)
    set_property(SOURCE mutation.c APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
endif()
