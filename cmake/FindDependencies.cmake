find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(isl REQUIRED IMPORTED_TARGET isl)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(sleef REQUIRED IMPORTED_TARGET sleef)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy libhwy-contrib)

# LLVM's own version file accepts only an exact match, so the range is checked here. -DLLVM_DIR picks another.
find_package(LLVM REQUIRED CONFIG HINTS /usr/lib/llvm-22 /usr/lib/llvm-21 /usr/lib/llvm-20 /usr/lib/llvm-19)
if(LLVM_VERSION_MAJOR LESS 19)
  message(FATAL_ERROR "Tilery needs LLVM 19 or later, but found ${LLVM_PACKAGE_VERSION}. Set LLVM_DIR.")
endif()
llvm_map_components_to_libnames(llvm_libraries orcjit passes nativecodegen)
add_library(tilery_llvm INTERFACE)
target_include_directories(tilery_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(tilery_llvm INTERFACE ${llvm_libraries})

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy
             OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)
