// A comparison's folder: the list of its runs, and the notes on those that failed. docs/comparing.md has the format.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "core/files.h"

namespace medley::report {

inline constexpr const char* kListingFile = "comparison.json";
/// The method that the others are held against.
inline constexpr const char* kBaseline = "local";

/// Keys that are varied, each with one of its values as it was typed.
using Varied = std::vector<std::pair<std::string, std::string>>;

struct ListedRun {
  std::string folder;  ///< Its name within the comparison's folder.
  std::string method;
  Varied shared;  ///< The varied keys that every method has.
  Varied own;     ///< Those in this method's own table.
  int64_t seed = 0;
  std::string checked;  ///< A hash of what was asked for and the config that it resolved to.
};

/// The runs of the last comparison that was started in a folder. Where there is no list, as the first release wrote
/// none, they are the run folders called METHOD-seedN.
std::vector<ListedRun> read_listing(const fs::path& folder);
void write_listing(const fs::path& folder, const std::vector<ListedRun>& runs);

/// The file that says why a run failed, until it is tried again.
fs::path failure_note(const fs::path& folder, const ListedRun& run);

/// "NAME-KEY=VALUE", or where a file system might not take that, something like it with a hash.
std::string file_name_for(std::string name, const std::vector<Varied>& varied);

/// "split.alpha = 0.1, rounds = 5".
std::string in_words(const Varied& varied);

}  // namespace medley::report
