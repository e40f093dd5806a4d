// Tuned choices, and the calls that they are for. docs/tuning.md defines the stored form, which config_file.cpp reads
// and writes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace tilery::driver {

using Preferences = std::map<std::string, int64_t>;  // By the name of the choice: see ir/choices.h.

// The extents that share a tuning. Up to 16, each has its own; the other classes lie around the powers of two.
struct SizeClass {
  int64_t low;
  int64_t high;
};
SizeClass size_class(int64_t extent);

// Members of a stored object that this release does not know, as the text of a JSON object. They are written back.
using UnknownMembers = std::string;

struct TunedArgument {
  std::string name;  // Only for the reader.
  std::string dtype;
  std::vector<int64_t> shape;
  int64_t inner_axis = -1;  // The axis of the shortest stride, if that is not the last.
  UnknownMembers unknown;
};

struct Entry {
  std::string kernel;
  std::string target;
  std::string device;
  bool reorder = true;
  std::vector<std::string> constants;  // The compile-time values among the arguments.
  std::vector<TunedArgument> arguments;
  Preferences choices;
  UnknownMembers unknown;

  // Whether they differ at most in their devices, sizes and choices.
  bool is_like(const Entry& other) const;
};

class Config {
 public:
  // `origin` names the text in errors, which are ValueErrors.
  static Config from_json(std::string_view text, std::string_view origin);
  std::string to_json() const;

  // A fault of the file system is a filesystem_error.
  static Config load(const std::filesystem::path& path);
  // Merges this into what the file holds. A reader sees the old file or the new one.
  void save(const std::filesystem::path& path) const;

  // In a fixed order.
  const std::vector<Entry>& entries() const { return entries_; }

  // Each replaces the entry that is for the same calls on the same device, if there is one.
  void add(Entry entry);
  void merge(const Config& newer);

 private:
  std::vector<Entry> entries_;
  UnknownMembers unknown_;
};

}  // namespace tilery::driver
