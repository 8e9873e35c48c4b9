// What medley itself writes, and reads back from a run folder or an export.
// sources: formats/arrays/safetensors.cpp records/manifest.cpp core/versioned.cpp
// sources: graph/file.cpp graph/layer_json.cpp graph/inference.cpp graph/graph.cpp
#include "formats/arrays/safetensors.h"
#include "fuzz/target.h"
#include "graph/file.h"
#include "graph/zoo.h"
#include "records/manifest.h"

namespace medley::fuzz {
namespace {

Seeds safetensors_seeds() {
  const Bundle bundle{.arrays = {{"a", Array::from(std::vector{1.0F, 2.0F})}, {"b", Array::from(Shape{3})}},
                      .notes = {{"format", "1"}}};
  std::string half = Safetensors({.arrays = {{"a", Array::from(std::vector{1.0F})}}}).joined();
  half.replace(half.find("F32"), 3, "F16").replace(half.find("[1]"), 3, "[2]");
  return {Safetensors(bundle).joined(), half};
}

Seeds manifest_seeds() {
  const std::string hash(64, 'a');
  return {Manifest{.round = 3, .metrics_bytes = 100, .parties = {{"server-a.safetensors", hash}, {"", hash}}}.text()};
}

Seeds graph_seeds() {
  const auto text_of = [](const char* network, const NetworkSpec& task) {
    return json_text(graph_to_json(build_network(network, task)));
  };
  const NetworkSpec text{.input = {5}, .classes = 2, .features = 8, .vocabulary = 9};
  return {text_of("resnet4", {.input = {1, 16, 16}, .classes = 2, .features = 8}), text_of("bilstm", text),
          text_of("transformer2-h8", text)};
}

const Target kSafetensors{"safetensors", safetensors_seeds,
                          [](std::string_view bytes) { parse_safetensors(bytes, "a file"); }};
const Target kManifest{"manifest", manifest_seeds, [](std::string_view text) { parse_manifest(text, "a file"); }};
const Target kGraph{"graph", graph_seeds, [](std::string_view text) { parse_graph(text, "a file"); }};

}  // namespace
}  // namespace medley::fuzz
