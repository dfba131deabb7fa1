# A user's project. It is built against an installed copy, never as part of this tree.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES C)

find_package(stagecoach ${WANTED_VERSION} REQUIRED)

add_executable(shared main.c)
target_link_libraries(shared PRIVATE stagecoach::stagecoach)

add_executable(static main.c)
target_link_libraries(static PRIVATE stagecoach::static)
