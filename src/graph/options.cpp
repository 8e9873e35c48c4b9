#include "graph/options.h"

#include <cmath>
#include <numeric>

#include "core/text.h"
#include "medley/errors.h"

namespace medley {
namespace {

const Declaration& naming_option(const Config& config) {
  if (config.given(options::kModelList)) return options::kModelList;
  return options::kGroup;
}

// The end of an error about a model that does not suit the data.
std::string what_suits(Modality modality, const NetworkSpec& task) {
  const Names architectures = architectures_for(modality, task);
  if (architectures.empty()) return "The MLPs, such as the group mlp4, take numbers in any shape";
  const Names groups = groups_for(modality, task);
  return fmt::format("These suit the data: {}{}", fmt::join(architectures, ", "),
                     groups.empty() ? "" : fmt::format("; and the groups {}", fmt::join(groups, ", ")));
}

}  // namespace

Names options::group_names() {
  Names names = names_in(groups());
  for (const Group& group : groups()) names.insert(names.end(), group.aliases.begin(), group.aliases.end());
  for (const Architecture& architecture : architectures()) names.push_back(architecture.name);
  return names;
}

std::vector<Blueprint> configured_blueprints(Config& config) {
  const Declaration& option = naming_option(config);
  const bool listed = config.given(options::kModelList);
  const Group* group = find_group(config[options::kGroup]);
  Names names = group == nullptr ? Names{config[options::kGroup]} : group->members;
  if (listed) names = config[options::kModelList];
  if (names.empty()) config.refuse(option, "name at least one architecture");

  std::vector<Blueprint> blueprints;
  for (std::string& name : names) {
    if (!names_network_file(name)) {
      blueprints.push_back({*std::ranges::find(architectures(), name, &Architecture::name)});
      continue;
    }
    name = config.path_of(option, name).string();
    blueprints.push_back(read_network_file(name));
    config.set(option, listed ? Value(names) : Value(name));
  }
  // Weights are exchanged among the networks of one name.
  std::map<std::string, const Blueprint*> named;
  for (const Blueprint& blueprint : blueprints) {
    const std::string& name = blueprint.architecture.name;
    if (named.emplace(name, &blueprint).first->second->file != blueprint.file) {
      config.refuse(option, fmt::format("two different networks are called {}; rename a file", name));
    }
  }
  return blueprints;
}

Networks configured_networks(Config& config, const SampleType& type, int64_t classes, int64_t clients) {
  NetworkSpec task{.input = type.shape,
                   .classes = classes,
                   .features = config[options::kFeatures],
                   .mapping = config[options::kMapping],
                   .vocabulary = type.modality == Modality::kText ? type.vocabulary : 0};
  if (!config.given(options::kModelList)) {
    if (!config.given(options::kGroup)) config.set(options::kGroup, default_group(type.modality, task));
    const Group* group = find_group(config[options::kGroup]);
    if (group != nullptr && !group->heads.empty()) config.set_default(options::kHeads, group->heads);
  }
  const std::vector<Blueprint> blueprints = configured_blueprints(config);
  const Numbers& heads = config[options::kHeads];
  if (std::ranges::any_of(heads, [](double width) { return width != std::floor(width); }))
    config.refuse(options::kHeads, "widths are whole numbers");

  Networks networks;
  for (int64_t i = 0; i < std::min(std::lcm(std::ssize(blueprints), std::ssize(heads)), clients); ++i) {
    const Blueprint& blueprint = blueprints[i % blueprints.size()];
    task.hidden = static_cast<int64_t>(heads[i % heads.size()]);
    try {
      networks.push_back(std::make_shared<Graph>(build_network(blueprint.architecture, task)));
    } catch (const InputError& error) {
      if (blueprint.file) throw;
      config.refuse(naming_option(config), fmt::format("{}. {}", error.what(), what_suits(type.modality, task)));
    }
  }
  return networks;
}

int configured_cut(const Config& config, const Graph& graph) {
  const std::string cut = lower_case(config[options::kCut]);
  Names choices;
  bool has_base = false;
  bool barred = false;  // It begins before any weights.
  for (int index = 0; index <= graph.last(); ++index) {
    const Node& node = graph.nodes()[index];
    if (const std::string name = lower_case(node.name); name == cut || name.starts_with(cut + '.')) {
      if (has_base && !barred) return index;
      barred = true;
    }
    if (has_base && !node.parameters.empty()) choices.push_back(node.name);
    has_base |= !node.parameters.empty();
  }
  config.refuse(options::kCut, fmt::format("{} cannot be cut there; {}", graph.name(), suggest(cut, choices)));
}

}  // namespace medley
