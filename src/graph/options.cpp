#include "graph/options.h"

#include <cmath>
#include <numeric>

#include "core/error.h"
#include "core/text.h"

namespace medley {

Networks configured_networks(Config& config, const SampleType& type, int64_t classes, int64_t clients) {
  const Shape& input = type.shape;
  const bool listed = config.given(options::kModelList);
  const auto group = std::ranges::find(groups(), config[options::kGroup], &Group::name);
  Names names = group == groups().end() ? Names{config[options::kGroup]} : group->members;
  if (listed) names = config[options::kModelList];
  if (names.empty()) config.refuse(options::kModelList, "name at least one architecture");
  const Numbers& heads = config[options::kHeads];
  if (std::ranges::any_of(heads, [](double width) { return width != std::floor(width); }))
    config.refuse(options::kHeads, "widths are whole numbers");

  Task task{
      .input = input, .classes = classes, .features = config[options::kFeatures], .mapping = config[options::kMapping]};
  Networks networks;
  for (int64_t i = 0; i < std::min(std::lcm(std::ssize(names), std::ssize(heads)), clients); ++i) {
    task.hidden = static_cast<int64_t>(heads[i % heads.size()]);
    try {
      networks.push_back(std::make_shared<Graph>(build_network(names[i % names.size()], task)));
    } catch (const InputError& error) {
      const std::string why = fmt::format(
          "{}. {}", error.what(),
          input.size() == 3 ? "The ResNets, such as resnet4, take images of any size" : "Every model needs images");
      if (listed) config.refuse(options::kModelList, why);
      config.refuse(options::kGroup, why);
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
    if (node.name == cut || node.name.starts_with(cut + '.')) {
      if (has_base && !barred) return index;
      barred = true;
    }
    if (has_base && !node.parameters.empty()) choices.push_back(node.name);
    has_base |= !node.parameters.empty();
  }
  config.refuse(options::kCut, fmt::format("{} cannot be cut there; {}", graph.name(), suggest(cut, choices)));
}

}  // namespace medley
