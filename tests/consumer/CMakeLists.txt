cmake_minimum_required(VERSION 3.13)
project(hello C)

find_package(thinloop 1.0 REQUIRED)

add_executable(hello_shared hello.c)
target_link_libraries(hello_shared PRIVATE thinloop::thinloop)

add_executable(hello_static hello.c)
target_link_libraries(hello_static PRIVATE thinloop::static)
