#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace medley {

/// The folders of this process's control group and of those above it, whose limits all apply. Version 1 keeps a tree
/// for each `controller`, such as "cpu".
std::vector<std::filesystem::path> control_groups(std::string_view controller);

}  // namespace medley
