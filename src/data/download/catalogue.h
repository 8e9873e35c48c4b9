#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace medley {

/// A public data set that medley knows by name.
struct KnownData {
  struct File {
    std::string name;
    std::string md5;
  };

  std::string name;
  std::vector<std::string> mirrors;  ///< Addresses of folders that hold the files, tried in order.
  std::vector<File> files;
  std::vector<std::string> unpacked;  ///< For an archive: names, any of which shows that it has been unpacked.
};

const std::vector<KnownData>& catalogue();
std::vector<std::string> known_data_names();
/// The entry with this name in any letter case and hyphenation, or nullptr.
const KnownData* find_known_data(const std::string& name);

/// Where downloads go: $MEDLEY_DATA, else $XDG_DATA_HOME/medley, else ~/.local/share/medley.
std::filesystem::path data_home();

/// A folder with a whole copy, packed or unpacked: in data_home(), or in datasets/ under one of $XDG_DATA_DIRS, which
/// is where Debian's packages put theirs.
std::optional<std::filesystem::path> find_installed(const KnownData& data);

}  // namespace medley
