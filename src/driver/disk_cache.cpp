#include "driver/disk_cache.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <utility>
#include <vector>

#include "driver/file.h"

namespace tilery::driver {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kDefaultLimit = int64_t{512} << 20;
// Each subfolder is held to its share of the limit, so that storing an entry never lists the whole cache.
constexpr int kSubfolders = 256;
constexpr std::string_view kExtension = ".tilery";

struct Header {
  uint64_t checksum;  // Of all that follows it.
  XXH128_hash_t key;
  uint64_t object_bytes;
};

XXH128_hash_t hash_of(std::string_view key) { return XXH3_128bits(key.data(), key.size()); }

uint64_t checksum_of(std::string_view entry) {
  entry.remove_prefix(sizeof(Header::checksum));
  return XXH3_64bits(entry.data(), entry.size());
}

fs::path path_of(const std::string& folder, XXH128_hash_t key) {
  return fmt::format("{}/{:02x}/{:016x}{:016x}{}", folder, key.low64 % kSubfolders, key.high64, key.low64, kExtension);
}

// Also removes what a killed writer left, but no file that the cache did not make.
void trim(const fs::path& subfolder, int64_t limit, const fs::path& newest) {
  struct Entry {
    fs::file_time_type used;
    int64_t bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator file(subfolder, error); !error && file != fs::directory_iterator();
       file.increment(error)) {
    if (file->path().extension() != kExtension) continue;
    std::error_code gone;
    const Entry entry{file->last_write_time(gone), static_cast<int64_t>(file->file_size(gone)), file->path()};
    if (!gone) entries.push_back(entry);
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  for (const Entry& entry : entries) {
    limit -= entry.bytes;
    if (limit < 0 && entry.path != newest) fs::remove(entry.path, error);
  }
}

}  // namespace

DiskCache DiskCache::from_environment() {
  for (const auto& [variable, below] : {std::pair{"TILERY_CACHE_DIR", ""}, std::pair{"XDG_CACHE_HOME", "/tilery"},
                                        std::pair{"HOME", "/.cache/tilery"}}) {
    if (const char* value = std::getenv(variable); value && *value) return {std::string(value) + below, kDefaultLimit};
  }
  return {"", 0};
}

std::optional<Binary> DiskCache::find(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const XXH128_hash_t hash = hash_of(key);
  const File file(open(path_of(folder_, hash).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat facts{};
  if (fstat(file.get(), &facts) != 0 || std::cmp_less(facts.st_size, sizeof(Header))) return std::nullopt;
  // It is about to run in this process, so nobody else may have written it.
  if (facts.st_uid != geteuid() || (facts.st_mode & (S_IWGRP | S_IWOTH)) != 0) return std::nullopt;

  std::string entry(facts.st_size, '\0');
  if (read(file.get(), entry.data(), entry.size()) != facts.st_size) return std::nullopt;
  Header header{};
  std::memcpy(&header, entry.data(), sizeof header);
  const std::string_view payload = std::string_view(entry).substr(sizeof header);
  if (header.checksum != checksum_of(entry) || !XXH128_isEqual(header.key, hash)) return std::nullopt;
  futimens(file.get(), nullptr);
  return Binary{std::string(payload.substr(0, header.object_bytes)), std::string(payload.substr(header.object_bytes))};
}

void DiskCache::store(std::string_view key, const Binary& binary) const {
  if (folder_.empty()) return;
  Header header{0, hash_of(key), binary.object.size()};
  std::string entry = std::string(sizeof header, '\0') + binary.object + binary.cubin;
  std::memcpy(entry.data(), &header, sizeof header);
  header.checksum = checksum_of(entry);
  std::memcpy(entry.data(), &header, sizeof header);

  const fs::path path = path_of(folder_, header.key);
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  std::string draft = path.parent_path() / fmt::format("draft-XXXXXX{}", kExtension);
  const File file(mkostemps(draft.data(), kExtension.size(), O_CLOEXEC));
  if (file.get() < 0) return;
  if (write(file.get(), entry.data(), entry.size()) != std::ssize(entry) || rename(draft.c_str(), path.c_str()) != 0) {
    unlink(draft.c_str());
  }
  trim(path.parent_path(), limit_ / kSubfolders, path);
}

}  // namespace tilery::driver
