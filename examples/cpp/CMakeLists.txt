cmake_minimum_required(VERSION 3.20)
project(Styles LANGUAGES CXX)

find_package(Tilery REQUIRED)
add_executable(styles styles.cpp)
target_link_libraries(styles PRIVATE Tilery::tilery)
