# The substitutes in bare/, which scripts/gpu-check builds with. One program is built with
# jansson's substitute and with jansson, and both must print the same.
file(GLOB sources CONFIGURE_DEPENDS bare/jansson/*.c)
add_executable(json_tour_bare json_tour.c ${sources})
target_include_directories(json_tour_bare PRIVATE bare)
target_link_libraries(json_tour_bare PRIVATE m)
add_executable(json_tour json_tour.c)
target_link_libraries(json_tour PRIVATE PkgConfig::JANSSON)
add_test(NAME bare_jansson COMMAND bash -c "real=$($0) && bare=$($1) && diff <(echo \"$real\") <(echo \"$bare\")"
    $<TARGET_FILE:json_tour> $<TARGET_FILE:json_tour_bare>)

# These only have to keep up with the headers that they implement.
add_library(bare_substitutes OBJECT bare/criterion/main.c bare/no_curl.c bare/no_pcre2.c
    ${PROJECT_SOURCE_DIR}/src/base/topology_plain.c)
target_include_directories(bare_substitutes PRIVATE
    bare ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)

add_test(NAME bare_headers WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND tests/gpu_check/compile-bare ${CMAKE_C_COMPILER})
