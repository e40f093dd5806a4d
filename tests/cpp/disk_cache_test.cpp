#include "driver/disk_cache.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace tilery::driver {
namespace {

namespace fs = std::filesystem;

class DiskCacheTest : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(folder_); }

  std::vector<fs::path> files() const {
    std::vector<fs::path> found;
    for (const auto& entry : fs::recursive_directory_iterator(folder_)) {
      if (entry.is_regular_file()) found.push_back(entry);
    }
    return found;
  }

  const fs::path folder_ = fs::path(testing::TempDir()) / ("tilery-cache-" + std::to_string(getpid()));
  const DiskCache cache_{folder_, 1 << 20};
  const Binary binary_{std::string("host\0code", 9), "device code"};
};

TEST_F(DiskCacheTest, FindsWhatWasStoredUnderTheSameKey) {
  cache_.store("key", binary_);
  EXPECT_EQ(cache_.find("key"), binary_);
  EXPECT_EQ(cache_.find("other"), std::nullopt);
}

TEST_F(DiskCacheTest, MissesWhenAnyByteIsChangedOrCutOff) {
  cache_.store("key", binary_);
  const fs::path path = files().at(0);
  for (auto at = static_cast<int64_t>(fs::file_size(path)) - 1; at >= 0; --at) {
    cache_.store("key", binary_);
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    const int byte = file.seekg(at).get();
    file.seekp(at).put(static_cast<char>(byte ^ 1)).flush();
    EXPECT_EQ(cache_.find("key"), std::nullopt) << at;
    fs::resize_file(path, at);
    EXPECT_EQ(cache_.find("key"), std::nullopt) << at;
  }
}

TEST_F(DiskCacheTest, MissesAnEntryThatOthersMayHaveWritten) {
  cache_.store("key", binary_);
  fs::permissions(files().at(0), fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(cache_.find("key"), std::nullopt);
}

TEST_F(DiskCacheTest, StaysWithinItsLimitAndRemovesOnlyItsOwnFiles) {
  const Binary large{std::string(1500, 'x')};
  cache_.store("first", large);
  const fs::path notes = files().at(0).parent_path() / "notes.txt";
  std::ofstream(notes) << "mine";
  for (int i = 0; i < 1500; ++i) cache_.store(std::to_string(i), large);
  uintmax_t bytes = 0;
  for (const fs::path& path : files()) bytes += fs::file_size(path);
  EXPECT_LE(bytes, 1U << 20);
  EXPECT_EQ(cache_.find("1499"), large);
  EXPECT_TRUE(fs::exists(notes));
}

TEST_F(DiskCacheTest, HoldsNothingIfItsFolderCannotBeMade) {
  std::ofstream(folder_) << "a file is in the way";
  cache_.store("key", binary_);
  EXPECT_EQ(cache_.find("key"), std::nullopt);
}

}  // namespace
}  // namespace tilery::driver
