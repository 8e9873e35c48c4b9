#include "core/threads/control_group.h"

#include <fstream>
#include <string>

namespace medley {

std::vector<std::filesystem::path> control_groups(std::string_view controller) {
  const std::filesystem::path root = "/sys/fs/cgroup";
  std::vector<std::filesystem::path> folders;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {  // NUMBER:CONTROLLER,CONTROLLER:/PATH
    const size_t first = line.find(':') + 1;
    const size_t second = line.find(":/", first);
    if (second == std::string::npos) continue;
    const std::string controllers = ',' + line.substr(first, second - first) + ',';
    if (first != second && controllers.find(',' + std::string(controller) + ',') == std::string::npos) continue;
    const std::filesystem::path tree = first == second ? root : root / controller;
    for (std::filesystem::path group = line.substr(second + 2);; group = group.parent_path()) {
      folders.push_back(tree / group);
      if (!group.has_relative_path()) break;
    }
  }
  return folders;
}

}  // namespace medley
