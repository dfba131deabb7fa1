# The language, warnings and sanitizers of every target.

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
add_compile_definitions(_GNU_SOURCE)

if(PROJECT_IS_TOP_LEVEL)
    set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
else()
    # A parent that names no kind of build would otherwise get kernels that are unfit for use.
    add_compile_options($<$<CONFIG:>:-O3>)
endif()

# The compiler may not fuse a multiply and an add on its own: where it chose to would decide bits.
set(options -ffp-contract=off -fno-math-errno -Wall -Wextra $<$<BOOL:${STC_WERROR}>:-Werror>)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${options}>")

# For the library and the command. Criterion's macros would not pass them.
set(STC_STRICT_WARNINGS -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla)

# The cache of tokens tells one build from another by this.
add_link_options(LINKER:--build-id)

if(STC_SANITIZE)
    add_compile_options(-fsanitize=${STC_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${STC_SANITIZE})
endif()
