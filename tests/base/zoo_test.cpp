#include "graph/zoo.h"

#include "support/files.h"

namespace medley {
namespace {

const Task kFashion{.input = {1, 28, 28}, .classes = 10};
const Task kCifar{.input = {3, 32, 32}, .classes = 10};
constexpr int64_t kHead = 5130;

// benchmark.md, check 4.
TEST(Zoo, Htcnn8HasThePublishedParameterCounts) {
  const std::array counts{2'365'770, 582'026, 2'628'426, 844'682, 5'250'378, 1'631'626, 5'513'034, 1'894'282};
  const Group& group = *std::ranges::find(groups(), "htcnn8", &Group::name);
  ASSERT_EQ(group.members.size(), counts.size());
  for (size_t i = 0; i < counts.size(); ++i)
    EXPECT_EQ(build_network(group.members[i], kFashion).parameter_count(), counts[i]);
}

TEST(Zoo, ExtractorsHaveThePublishedParameterCounts) {
  const std::map<std::string, int64_t> counts{
      {"cnn4", 873'408},       {"resnet4", 83'520},      {"resnet6", 313'664},    {"resnet8", 1'232'704},
      {"resnet10", 4'905'792}, {"resnet18", 11'176'512}, {"resnet34", 21'284'672}};
  for (const auto& [name, count] : counts)
    EXPECT_EQ(build_network(name, kCifar).parameter_count() - kHead, count) << name;
}

// rahfl.md, check 5.
TEST(Zoo, RahflsNetworksHaveThePublishedParameterCountsAndWidths) {
  const std::array<std::pair<int64_t, int64_t>, 4> sizes{
      {{4'903'242, 512}, {4'977'226, 512}, {887'582, 800}, {2'296'922, 1280}}};
  const Group& group = *std::ranges::find(groups(), "rahfl4", &Group::name);
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Graph graph = build_network(group.members.at(i), {.input = {3, 32, 32}, .classes = 10, .features = 0});
    EXPECT_EQ(std::pair(graph.parameter_count(), graph.feature_width()), sizes[i]) << graph.name();
    EXPECT_EQ(graph.nodes()[graph.features() - 1].shape, (Shape{sizes[i].second, 4, 4}));
  }
}

TEST(Zoo, Cnn4FlattensToThePublishedWidths) {
  for (const auto& [side, width] : {std::pair(28, 1024), {32, 1600}, {64, 10816}}) {
    const Graph graph = build_network("cnn4", {.input = {3, side, side}, .classes = 10});
    EXPECT_EQ(std::ranges::find(graph.nodes(), "flatten", &Node::name)->shape, Shape{width});
  }
}

TEST(Zoo, CountsMultiplyAdds) {
  EXPECT_EQ(build_network("cnn4", kFashion).flops(),
            2 * (24 * 24 * 32 * 25 + 8 * 8 * 64 * 800 + 1024 * 512 + 512 * 10));
}

TEST(Zoo, OnlyTheLinearMappingHasParameters) {
  const auto count = [](Mapping mapping) {
    const Graph graph = build_network("resnet4", {.input = {3, 32, 32}, .classes = 10, .mapping = mapping});
    EXPECT_EQ(graph.nodes()[graph.features()].shape, Shape{512});
    return graph.parameter_count() - 83'520 - kHead;
  };
  EXPECT_EQ(count(Mapping::kAverage), 0);
  EXPECT_EQ(count(Mapping::kMaximum), 0);
  EXPECT_EQ(count(Mapping::kLinear), 65 * 512);
}

TEST(Zoo, ANetworkThatDoesNotFitNamesItsLayer) {
  const auto building = [](const Shape& input) {
    return [input] { build_network("cnn4", {.input = input, .classes = 2}); };
  };
  EXPECT_THAT(building({1, 8, 8}), test::refuses("cnn4", "1×8×8", "conv2", "5×5", "2×2"));
  EXPECT_THAT(building({13}), test::refuses("conv1", "height"));
  EXPECT_THAT(building({1, 2000, 2000}), test::refuses("fc1", "limit"));
}

}  // namespace
}  // namespace medley
