// Compiled code on disk, shared by one user's processes. Entries are checksummed and published by renaming, so a
// reader sees a whole entry or none. The cache only saves time: a fault of the folder is a miss, never an error.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tilery::driver {

struct Binary {
  std::string object;  // The host's.
  std::string cubin;
  bool operator==(const Binary&) const = default;
};

class DiskCache {
 public:
  // In TILERY_CACHE_DIR, or else the user's cache folder.
  static DiskCache from_environment();

  // An empty `folder` holds nothing. Past `limit` bytes, the entries that were used longest ago are removed.
  DiskCache(std::string folder, int64_t limit) : folder_(std::move(folder)), limit_(limit) {}

  const std::string& folder() const { return folder_; }

  // `key` is all that the code depends on, at any length.
  std::optional<Binary> find(std::string_view key) const;
  void store(std::string_view key, const Binary& binary) const;

 private:
  std::string folder_;
  int64_t limit_;
};

}  // namespace tilery::driver
