find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy
             OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS python/bindings/*.cpp)
nanobind_add_module(_core STABLE_ABI NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN tilery ${binding_sources})
target_link_libraries(_core PRIVATE tilery_core)
target_include_directories(_core SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
# Exporting LLVM's symbols would mix them with those of Numba's, Triton's and JAX's copies.
target_link_options(_core PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/python/bindings/exports.map)

# Kernel.export finds the runtime and the C types beside the module.
if(SKBUILD)
  install(TARGETS _core tilery_runtime LIBRARY DESTINATION tilery ARCHIVE DESTINATION tilery)
  install(FILES include/tilery/types.h DESTINATION tilery)
  include(cmake/Licences.cmake)
else()
  set(package ${PROJECT_SOURCE_DIR}/python/tilery)
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  set_target_properties(tilery_runtime PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${package})
  configure_file(include/tilery/types.h ${package}/types.h COPYONLY)
endif()
