# The command's objects, main included, so that tests can link them against another device.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(stagecoach_command OBJECT ${sources})
target_include_directories(stagecoach_command PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(stagecoach_command PRIVATE ${STC_STRICT_WARNINGS})
target_link_libraries(stagecoach_command PUBLIC PkgConfig::JANSSON Threads::Threads m)

add_executable(stagecoach)
add_executable(stagecoach::command ALIAS stagecoach)
target_link_libraries(stagecoach PRIVATE stagecoach_command stagecoach_static)
