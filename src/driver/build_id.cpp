#include "driver/build_id.h"

#include <link.h>

#include <algorithm>
#include <span>

#include "support/error.h"

namespace tilery::driver {
namespace {

size_t padded(size_t bytes) { return (bytes + 3) & ~size_t{3}; }

std::string_view build_id_in(const char* notes, size_t bytes) {
  for (const char* end = notes + bytes; notes < end;) {
    const auto* note = reinterpret_cast<const Elf64_Nhdr*>(notes);
    const char* contents = notes + sizeof *note + padded(note->n_namesz);
    if (note->n_type == NT_GNU_BUILD_ID) return {contents, note->n_descsz};
    notes = contents + padded(note->n_descsz);
  }
  return {};
}

int visit_object(dl_phdr_info* object, size_t /*size*/, void* result) {
  const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
  const uintptr_t here = reinterpret_cast<uintptr_t>(&visit_object) - object->dlpi_addr;
  const auto holds_this = [&](const Elf64_Phdr& s) { return s.p_type == PT_LOAD && here - s.p_vaddr < s.p_memsz; };
  if (std::ranges::none_of(segments, holds_this)) return 0;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* notes = reinterpret_cast<const char*>(object->dlpi_addr + segment.p_vaddr);
    *static_cast<std::string*>(result) += build_id_in(notes, segment.p_memsz);
  }
  return 1;
}

}  // namespace

const std::string& build_id() {
  static const std::string id = [] {
    std::string found;
    dl_iterate_phdr(visit_object, &found);
    expect(!found.empty(), "the compiler was linked without --build-id");
    return found;
  }();
  return id;
}

}  // namespace tilery::driver
