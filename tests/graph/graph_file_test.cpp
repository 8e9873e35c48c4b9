#include "graph/file.h"
#include "graph/network_file.h"
#include "medley/random.h"
#include "support/files.h"

namespace medley {
namespace {

using test::refuses;

NetworkSpec task_for(std::optional<Modality> modality) {
  if (modality == Modality::kText) return {.input = {12}, .classes = 3, .features = 16, .vocabulary = 50};
  return {.input = modality == Modality::kSensor ? Shape{9, 1, 128} : Shape{3, 32, 32}, .classes = 3, .hidden = 7};
}

Graph zoo_graph(const std::string& name) {
  return build_network(name, task_for(std::ranges::find(architectures(), name, &Architecture::name)->modality));
}

TEST(GraphFile, EveryArchitectureComesBackTheSame) {
  for (const Architecture& architecture : architectures()) {
    const Graph graph = zoo_graph(architecture.name);
    const std::string text = graph_to_json(graph).dump();
    const Graph again = parse_graph(text, "text");
    EXPECT_EQ(graph_to_json(again).dump(), text) << graph.name();
    EXPECT_TRUE(again.parameters() == graph.parameters()) << graph.name();
    EXPECT_EQ(std::pair(again.features(), again.flops()), std::pair(graph.features(), graph.flops()));
  }
}

// Stored graphs must go on reading, so this text may never change.
constexpr const char* kFormat1 = R"({"format": 1, "name": "small", "input": [1, 6, 6], "features": 4, "layers": [
  {"name": "a", "kind": "conv", "from": [0], "size": [3, 1], "stride": [1, 1], "padding": [1, 0], "channels": 2,
   "groups": 1, "bias": false, "dilation": [1, 1], "start": [{"normal": 0.5}]},
  {"name": "b", "kind": "max_pool", "from": [0], "size": [1, 1], "stride": [1, 1], "padding": [0, 0], "ceil": true},
  {"name": "c", "kind": "concat", "from": [1, 2]},
  {"name": "d", "kind": "global_average", "from": [3]},
  {"name": "head", "kind": "linear", "from": [4], "width": 2, "bias": true,
   "start": [{"uniform": 0.25}, {"constant": 0.0}]}]})";

TEST(GraphFile, Format1IsReadAndWritten) {
  const Graph graph = parse_graph(kFormat1, "text");
  EXPECT_EQ(graph.feature_width(), 3);
  EXPECT_EQ(graph.parameters()[0], (Parameter{"a.weight", {2, 1, 3, 1}, Parameter::Start::kNormal, 0.5}));
  EXPECT_EQ(graph_to_json(graph), Json::parse(kFormat1));
}

auto reading_with(const char* place, const Json& value) {
  Json json = Json::parse(kFormat1);
  json[Json::json_pointer(place)] = value;
  return [text = json.dump()] { parse_graph(text, "site 3"); };
}

TEST(GraphFile, WhatIsWrongIsNamedWithItsLayer) {
  EXPECT_THAT(reading_with("/format", 3), refuses<NewerFormat>("site 3", "format 3", "later release"));
  EXPECT_THAT(reading_with("/features", 6), refuses("site 3", "features is 6", "5 layers"));
  EXPECT_THAT(reading_with("/features", 3), refuses("flat vectors", "c gives [3, 6, 6]"));
  EXPECT_THAT(reading_with("/input/1", -6), refuses("site 3", "[1, -6, 6]"));
  EXPECT_THAT(reading_with("/name", "a\x1b[2J"), refuses("name must be one line", "\\u001b"));
  EXPECT_THAT(reading_with("/layers/0/stride", 0), refuses("site 3: layer 1", "stride = 0"));
  EXPECT_THAT(reading_with("/layers/0/groups", 2), refuses("layer 1", "1 channels into 2 groups"));
  EXPECT_THAT(reading_with("/layers/0/channels", 2.5), refuses("layer 1 (a)", "whole number", "2.5"));
  EXPECT_THAT(reading_with("/layers/2/from/1", 3), refuses("layer 3 (c)", "earlier layer"));
  EXPECT_THAT(reading_with("/layers/2/kind", "add"), refuses("layer 3", "cannot add"));
  EXPECT_THAT(reading_with("/layers/4/name", "a"), refuses("layer 5", "name of an earlier one"));
}

TEST(GraphFile, WhatIsPastALimitIsRefused) {
  const auto reading = [](const std::string& text) { return [=] { parse_graph(text, "text"); }; };
  EXPECT_THAT(reading(std::string(1'000'000, '[')), refuses("nested more than 8"));
  EXPECT_THAT(reading(std::string(kMaxGraphBytes + 1, ' ')), refuses("longer than 4.0 MiB"));
  Json wide;
  for (int key = 0; key < 65; ++key) wide[std::to_string(key)] = 0;
  EXPECT_THAT(reading(wide.dump()), refuses("more than 64 keys"));
  const Json many(kMaxLayers + 1, Json{{"kind", "relu"}});
  EXPECT_THAT(reading_with("/layers", many), refuses("at most 10,000 layers"));
  EXPECT_THAT(reading_with("/layers/4/width", 250'000'000 + 1), refuses("width = 250000001"));
  EXPECT_THAT(reading_with("/layers/4/width", 250'000'000), refuses("limit of 1,000,000,000 parameters"));
  EXPECT_THAT(reading_with("/layers/0/padding", 1'000'000), refuses("past the limit of 250,000,000"));
}

// Under the sanitizers this also looks for overflows.
TEST(GraphFile, AnyChangedValueIsReadOrRefused) {
  const Json odd =
      Json::parse(R"([0, -1, 1, 2, 3, 1000000, 250000000, 9007199254740991, 1e300, 0.5, true, null, "", "lstm",
      "concat", "flatten", "attention", [], [0, 0], [1000000, 1000000], {}, {"normal": -1}])");
  Stream stream(0, 0, 0, "graphs");
  int refused = 0;
  int read = 0;
  for (const char* name : {"resnet4", "sensor1-s2", "bilstm", "transformer1-h8"}) {
    const Json whole = graph_to_json(zoo_graph(name));
    const Json leaves = whole.flatten();
    for (int trial = 0; trial < (test::full_tests() ? 20'000 : 500); ++trial) {
      Json json = whole;
      Json::json_pointer place(std::next(leaves.begin(), stream.below(std::ssize(leaves))).key());
      if (stream.below(8) == 0) place = place.parent_pointer();
      json[place] = odd[stream.below(std::ssize(odd))];
      try {
        EXPECT_GE(parse_graph(json.dump(), "text").flops(), 0);
        ++read;
      } catch (const InputError&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(read, 100);
  EXPECT_GT(refused, 100);
}

class NetworkFile : public testing::Test {
 public:
  Graph build(const std::string& text, const NetworkSpec& task = {.input = {1, 8, 8}, .classes = 3, .features = 0},
              const char* name = "net.toml") const {
    return build_network(read_network_file(scratch.write(name, text)).architecture, task);
  }
  auto building(const std::string& text) const {
    return [this, text] { build(text); };
  }

  test::Scratch scratch;
};

constexpr const char* kResidual = R"([[layers]]
kind = "conv"
channels = 4
size = 3
padding = 1
[[layers]]
kind = "ReLU"
[[layers]]
kind = "conv"
name = "mix"
channels = 4.0
size = [1, 1]
[[layers]]
kind = "add"
from = ["relu1", "mix"]
[[layers]]
kind = "max_pool"
size = 2
[[layers]]
kind = "flatten"
)";

std::string residual_with(const std::string& old, const std::string& fresh) {
  std::string text = kResidual;
  return text.replace(text.find(old), old.size(), fresh);
}

TEST_F(NetworkFile, LayersFollowEachOtherUnlessTheyNameTheirInputs) {
  const Graph graph = build(kResidual);
  EXPECT_EQ(graph.name(), "net");
  EXPECT_EQ(graph.nodes()[4].inputs, (std::vector{2, 3}));
  EXPECT_EQ(graph.feature_width(), 4 * 4 * 4);
  EXPECT_EQ(graph.parameter_count(), 40 + 20 + 65 * 3);
  EXPECT_TRUE(graph.find_parameter("conv1.weight") && graph.find_parameter("mix.bias"));
}

TEST_F(NetworkFile, ReadsTheSameAsWindowsSavesIt) {
  std::string text = "\xFF\xFE";
  for (const char c : std::string(kResidual)) text += c == '\n' ? std::string("\r\0\n\0", 4) : std::string{c, '\0'};
  EXPECT_EQ(graph_to_json(build(text)), graph_to_json(build(kResidual)));
}

TEST_F(NetworkFile, ErrorsNameTheFileTheLineAndTheLayer) {
  EXPECT_THAT(building(residual_with("padding", "pading")), refuses("net.toml:5: layer 1 (conv1)", "mean \"padding\""));
  EXPECT_THAT(building(residual_with("max_pool", "maxpool")), refuses("net.toml:17: layer 5", "mean \"max_pool\""));
  EXPECT_THAT(building(residual_with("\"relu1\"", "\"relu2\"")), refuses("net.toml:15: layer 4", "mean \"relu1\""));
  EXPECT_THAT(building(residual_with("size = 2\n", "")), refuses("net.toml:16: layer 5", "size is missing"));
  EXPECT_THAT(building(residual_with("size = 2", "size = '2'")), refuses("net.toml:18", "not the text \"2\""));
  EXPECT_THAT(building(residual_with("size = 2", "size = 9")), refuses("net.toml:16", "max_pool1", "9×9", "8×8"));
  EXPECT_THAT(building(residual_with("\"mix\"]", "\"conv1\"]")),
              refuses("net.toml:8: layer 3 (mix)", "no later layer"));
  EXPECT_THAT(building(residual_with("flatten", "relu")), refuses("net.toml:19", "add a flatten"));
  EXPECT_THAT(building(residual_with("\"conv\"", "“conv”")), refuses("net.toml:2", "straight quotes"));
  EXPECT_THAT(building(residual_with("kind = \"flatten\"", "kind = \"flatten\"\nname = \"head\"")),
              refuses("layer 6 (head)", "medley adds"));
  EXPECT_THAT(building("[[layer]]\nkind = 'flatten'"), refuses("net.toml:1", "mean \"layers\""));
  EXPECT_THAT(building("format = 3\nnovelty = 1"), refuses<NewerFormat>("format 3"));
  EXPECT_THAT(building(""), refuses("net.toml has no layers"));
}

TEST_F(NetworkFile, AnEmbeddingTakesTheDatasVocabulary) {
  const std::string text = "layers = [{kind = 'embedding', width = 8}, {kind = 'gru', width = 5, last = true}]";
  const NetworkSpec task = task_for(Modality::kText);
  EXPECT_EQ(build(text, task).parameters()[0].shape, (Shape{50, 8}));
  EXPECT_THAT(building(text), refuses("needs text"));
  EXPECT_THAT([&] { build("layers = [{kind = 'linear', width = 8}]", task); }, refuses("must be an embedding"));
  EXPECT_THAT([&] { build("layers = [{kind = 'embedding', width = 8, vocabulary = 9}, {kind = 'summary'}]", task); },
              refuses("has 9 ids", "data's 50"));
}

TEST_F(NetworkFile, AGraphGetsTheRunsMappingAndHead) {
  const std::string text = graph_to_json(build_network("resnet4", {.input = {1, 8, 8}, .classes = 10})).dump();
  const NetworkSpec task{.input = {1, 8, 8}, .classes = 3, .features = 20, .mapping = Mapping::kLinear};
  EXPECT_EQ(graph_to_json(build(text, task, "resnet4.json")), graph_to_json(build_network("resnet4", task)));
  EXPECT_THAT([&] { build(text, task_for(Modality::kImage), "resnet4.json"); }, refuses("1×8×8", "3×32×32"));
}

}  // namespace
}  // namespace medley
