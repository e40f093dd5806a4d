// The stored form of a Config. People commit these files, so every release must read all the versions before its own.
// tests/tuning/config_v1.json holds it to that.
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <limits>
#include <nlohmann/json.hpp>
#include <optional>

#include "driver/file.h"
#include "driver/tuning/config.h"
#include "support/error.h"

namespace tilery::driver {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr std::string_view kFormat = "tilery-config";
constexpr int64_t kVersion = 1;
constexpr size_t kMostBytes = size_t{16} << 20;
constexpr int kDeepest = 32;

[[noreturn]] void refuse(std::string_view origin, std::string_view cause) {
  throw UserError(ErrorKind::ValueError, fmt::format("{} {}", origin, cause));
}

void check_length(std::string_view text, std::string_view origin) {
  if (text.size() <= kMostBytes) return;
  refuse(origin, fmt::format("is past the limit of {} MiB for a configuration. Split it.", kMostBytes >> 20));
}

// A stored value, with its place for messages.
class Reader {
 public:
  Reader(Json json, std::string_view origin, std::string place)
      : json_(std::move(json)), origin_(origin), place_(std::move(place)) {}

  // Takes a member out, so that only the unknown ones remain.
  std::optional<Reader> optional(const std::string& name) {
    require(json_.is_object(), "an object");
    const auto found = json_.find(name);
    if (found == json_.end()) return std::nullopt;
    Reader member(std::move(*found), origin_, place_.empty() ? name : place_ + "." + name);
    json_.erase(found);
    return member;
  }

  Reader member(const std::string& name) {
    std::optional<Reader> found = optional(name);
    require(found.has_value(), fmt::format("an object that has \"{}\"", name));
    return std::move(*found);
  }

  std::vector<std::string> names() const {
    require(json_.is_object(), "an object");
    std::vector<std::string> names;
    for (const auto& item : json_.items()) names.push_back(item.key());
    return names;
  }

  UnknownMembers rest() const { return json_.empty() ? "" : json_.dump(); }

  std::vector<Reader> items() {
    require(json_.is_array(), "a list");
    std::vector<Reader> items;
    for (Json& item : json_) items.emplace_back(std::move(item), origin_, fmt::format("{}[{}]", place_, items.size()));
    return items;
  }

  std::string text() const {
    require(json_.is_string(), "a string");
    return json_.get<std::string>();
  }

  bool boolean() const {
    require(json_.is_boolean(), "true or false");
    return json_.get<bool>();
  }

  int64_t integer(int64_t least = std::numeric_limits<int64_t>::min()) const {
    require(json_.is_number_integer() && (!json_.is_number_unsigned() || json_.get<int64_t>() >= 0),
            "an integer of 64 bits");
    require(json_.get<int64_t>() >= least, fmt::format("{} or more", least));
    return json_.get<int64_t>();
  }

 private:
  void require(bool holds, std::string_view what) const {
    if (holds) return;
    refuse(origin_, fmt::format("is damaged: {} must be {}. Correct it, or delete the file and tune again.",
                                place_.empty() ? "the whole" : place_, what));
  }

  Json json_;
  std::string_view origin_;
  std::string place_;
};

TunedArgument read_argument(Reader& stored) {
  TunedArgument argument{stored.member("name").text(), stored.member("dtype").text()};
  if (std::optional<Reader> shape = stored.optional("shape")) {
    for (const Reader& extent : shape->items()) argument.shape.push_back(extent.integer(0));
  }
  if (const std::optional<Reader> axis = stored.optional("inner_axis")) argument.inner_axis = axis->integer(0);
  argument.unknown = stored.rest();
  return argument;
}

Entry read_entry(Reader& stored) {
  Entry entry{stored.member("kernel").text(), stored.member("target").text(), stored.member("device").text(),
              stored.member("reorder").boolean()};
  for (const Reader& constant : stored.member("constants").items()) entry.constants.push_back(constant.text());
  for (Reader& argument : stored.member("arguments").items()) entry.arguments.push_back(read_argument(argument));
  Reader choices = stored.member("choices");
  for (const std::string& name : choices.names()) entry.choices[name] = choices.member(name).integer();
  entry.unknown = stored.rest();
  return entry;
}

Json parse(std::string_view text, std::string_view origin) {
  check_length(text, origin);
  const auto limit_depth = [&](int depth, Json::parse_event_t, Json&) {
    if (depth > kDeepest) refuse(origin, fmt::format("nests more than {} deep, so it is no configuration.", kDeepest));
    return true;
  };
  try {
    return Json::parse(text, limit_depth);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    refuse(origin, fmt::format("is not JSON in UTF-8: {}.", what.substr(what.find(' ') + 1, 300)));
  }
}

// The layout is fixed, with a line for each argument and each choice, so that a change makes a short diff.
using Lines = std::vector<std::string>;

std::string spelt(std::string_view text) { return Json(text).dump(); }
std::string member(std::string_view name, std::string_view value) { return fmt::format("{}: {}", spelt(name), value); }

Lines with_unknown(Lines members, const UnknownMembers& unknown) {
  if (unknown.empty()) return members;
  const Json kept = Json::parse(unknown);
  for (const auto& item : kept.items()) members.push_back(member(item.key(), item.value().dump()));
  return members;
}

std::string block(std::string_view brackets, const Lines& lines, size_t depth) {
  if (lines.empty()) return std::string(brackets);
  const std::string margin = "\n" + std::string(2 * depth, ' ');
  return fmt::format("{}{}  {}{}{}", brackets[0], margin, fmt::join(lines, "," + margin + "  "), margin, brackets[1]);
}

std::string written(const TunedArgument& argument) {
  Lines members{member("name", spelt(argument.name)), member("dtype", spelt(argument.dtype))};
  if (!argument.shape.empty()) members.push_back(member("shape", fmt::format("[{}]", fmt::join(argument.shape, ", "))));
  if (argument.inner_axis >= 0) members.push_back(member("inner_axis", std::to_string(argument.inner_axis)));
  return fmt::format("{{{}}}", fmt::join(with_unknown(members, argument.unknown), ", "));
}

std::string written(const Entry& entry) {
  Lines constants;
  Lines arguments;
  Lines choices;
  for (const std::string& constant : entry.constants) constants.push_back(spelt(constant));
  for (const TunedArgument& argument : entry.arguments) arguments.push_back(written(argument));
  for (const auto& [name, value] : entry.choices) choices.push_back(member(name, std::to_string(value)));
  const Lines members{
      member("kernel", spelt(entry.kernel)),
      member("target", spelt(entry.target)),
      member("device", spelt(entry.device)),
      member("reorder", entry.reorder ? "true" : "false"),
      member("constants", fmt::format("[{}]", fmt::join(constants, ", "))),
      member("arguments", block("[]", arguments, 3)),
      member("choices", block("{}", choices, 3)),
  };
  return block("{}", with_unknown(members, entry.unknown), 2);
}

void check(bool succeeded, const fs::path& path) {
  if (!succeeded) throw fs::filesystem_error("", path, std::error_code(errno, std::generic_category()));
}

void replace(const fs::path& path, std::string_view text, const struct stat* old) {
  const fs::path draft = path.parent_path() / fmt::format(".tilery-draft-{}", gettid());
  unlink(draft.c_str());
  const File file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  check(file.get() >= 0, path);
  try {
    if (old) fchmod(file.get(), old->st_mode);
    while (!text.empty()) {
      const ssize_t count = write(file.get(), text.data(), text.size());
      check(count > 0, path);
      text.remove_prefix(count);
    }
    check(fsync(file.get()) == 0 && rename(draft.c_str(), path.c_str()) == 0, path);
  } catch (const fs::filesystem_error&) {
    unlink(draft.c_str());
    throw;
  }
}

}  // namespace

Config Config::from_json(std::string_view text, std::string_view origin) {
  Json json = parse(text, origin);
  if (!json.contains("format") || json["format"] != Json(kFormat)) {
    refuse(origin, fmt::format(R"(is not a configuration of Tilery's: it lacks "format": "{}".)", kFormat));
  }
  Reader stored(std::move(json), origin, "");
  stored.member("format");
  if (const int64_t version = stored.member("version").integer(1); version > kVersion) {
    refuse(origin, fmt::format("is in version {} of the format, and this release of Tilery knows versions up to {}. "
                               "Upgrade Tilery.",
                               version, kVersion));
  }
  Config config;
  for (Reader& entry : stored.member("entries").items()) config.add(read_entry(entry));
  config.unknown_ = stored.rest();
  return config;
}

std::string Config::to_json() const {
  Lines entries;
  for (const Entry& entry : entries_) entries.push_back(written(entry));
  Lines members =
      with_unknown({member("format", spelt(kFormat)), member("version", std::to_string(kVersion))}, unknown_);
  members.push_back(member("entries", block("[]", entries, 1)));
  return block("{}", members, 0) + "\n";
}

Config Config::load(const fs::path& path) {
  const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  check(file.get() >= 0, path);
  std::string text;
  std::string chunk(size_t{1} << 16, '\0');
  while (text.size() <= kMostBytes) {
    const ssize_t count = read(file.get(), chunk.data(), chunk.size());
    check(count >= 0, path);
    if (count == 0) break;
    text.append(chunk, 0, count);
  }
  return from_json(text, fmt::format("'{}'", path.string()));
}

void Config::save(const fs::path& path) const {
  const std::string origin = fmt::format("'{}'", path.string());
  const fs::path real = fs::weakly_canonical(fs::absolute(path));  // A link stays one.
  // Processes that save at once take turns. The file itself cannot carry the lock, since it is replaced.
  const File folder(open(real.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  check(folder.get() >= 0, path);
  flock(folder.get(), LOCK_EX);

  struct stat old{};
  const bool exists = stat(real.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) refuse(origin, "is not a plain file. Give the name of one.");
  if (exists) check(access(real.c_str(), W_OK) == 0, path);
  Config merged = exists && old.st_size > 0 ? load(path) : Config();
  merged.merge(*this);
  const std::string text = merged.to_json();
  check_length(text, origin);
  replace(real, text, exists ? &old : nullptr);
}

}  // namespace tilery::driver
