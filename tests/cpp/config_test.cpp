#include "driver/tuning/config.h"

#include <gtest/gtest.h>

#include <fstream>
#include <limits>
#include <sstream>

namespace tilery::driver {
namespace {

TEST(Config, KeepsAllOfAFileOfVersion1) {
  const char* path = TILERY_TESTS_DIR "/tuning/config_v1.json";
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  const Config config = Config::load(path);
  ASSERT_EQ(config.entries().size(), 3);
  EXPECT_EQ(config.entries()[1].choices, (Preferences{{"a_retired_choice#2", -7}, {"vectors_per_step", 4}}));
  EXPECT_EQ(config.to_json(), text.str());
}

TEST(Config, SizeClassesCoverEveryExtentOnce) {
  constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
  for (int64_t low = 0;;) {
    const SizeClass found = size_class(low);
    ASSERT_EQ(found.low, low);
    ASSERT_EQ(size_class(found.high).low, low);
    if (found.high == kLargest) break;
    low = found.high + 1;
  }
  EXPECT_EQ(size_class(4096).low, 3072);
  EXPECT_EQ(size_class(4096).high, 6143);
}

}  // namespace
}  // namespace tilery::driver
