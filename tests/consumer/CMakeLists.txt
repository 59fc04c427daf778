cmake_minimum_required(VERSION 3.13)
project(hello C)

find_package(thinloop 1.0 REQUIRED)

add_executable(hello_shared hello.c)
target_link_libraries(hello_shared PRIVATE thinloop::thinloop)

add_executable(hello_static hello.c)
target_link_libraries(hello_static PRIVATE thinloop::static)

add_executable(simulated_shared simulated.c)
target_link_libraries(simulated_shared PRIVATE thinloop::sim)

add_executable(simulated_static simulated.c)
target_link_libraries(simulated_static PRIVATE thinloop::sim_static)

if(WITH_A_TYPO)
  find_package(thinloop 1.0 REQUIRED COMPONENTS tsl)
endif()

if(WITH_TLS)
  find_package(thinloop 1.1 REQUIRED COMPONENTS tls)

  add_executable(secret_shared secret.c)
  target_link_libraries(secret_shared PRIVATE thinloop::tls)

  add_executable(secret_static secret.c)
  target_link_libraries(secret_static PRIVATE thinloop::tls_static)
endif()
