# libtilery, for find_package(Tilery).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

file(GLOB builder_sources CONFIGURE_DEPENDS src/builder/*.cpp)
add_library(tilery SHARED ${builder_sources})
target_link_libraries(tilery PRIVATE tilery_core)
target_compile_features(tilery PUBLIC cxx_std_20)
target_link_options(tilery PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(tilery PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

set(package_files ${CMAKE_INSTALL_LIBDIR}/cmake/Tilery)
write_basic_package_version_file(TileryConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS tilery EXPORT TileryConfig INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT TileryConfig NAMESPACE Tilery:: DESTINATION ${package_files})
install(FILES ${PROJECT_BINARY_DIR}/TileryConfigVersion.cmake DESTINATION ${package_files})
install(DIRECTORY include/tilery TYPE INCLUDE PATTERN abi.h EXCLUDE)
