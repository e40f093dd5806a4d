# A wheel carries the licences of the libraries that are linked into it or that auditwheel copies in.
set(licences ${SKBUILD_METADATA_DIR}/licenses/bundled)
foreach(package llvm-${LLVM_VERSION_MAJOR}-dev libisl-dev libgmp-dev libfmt-dev libxxhash-dev libsleef-dev libhwy-dev
                libzstd-dev nlohmann-json3-dev)
  string(REGEX REPLACE "^lib|-dev$" "" name ${package})
  file(REAL_PATH /usr/share/doc/${package}/copyright text)
  install(FILES ${text} DESTINATION ${licences} RENAME ${name}.txt OPTIONAL)
endforeach()
# Those files refer to these for the full terms.
foreach(name Apache-2.0 GPL-2 GPL-3 LGPL-3)
  install(FILES /usr/share/common-licenses/${name} DESTINATION ${licences} OPTIONAL)
endforeach()
file(GLOB_RECURSE text ${nanobind_ROOT}/../../nanobind-*.dist-info/LICENSE)
install(FILES ${text} DESTINATION ${licences} RENAME nanobind.txt)
install(FILES ${nanobind_ROOT}/../ext/robin_map/include/tsl/robin_map.h DESTINATION ${licences} RENAME robin-map.txt)
