#include "graph/layer_json.h"

#include <array>
#include <cmath>

#include "core/text.h"
#include "graph/file.h"
#include "graph/program.h"

namespace medley {
namespace {

using Function = layer::Activation::Function;
using Cell = layer::Recurrent::Cell;
using Start = Parameter::Start;

// A kind's word, and its layer before any setting is read.
struct Kind {
  std::string_view word;
  Layer blank;
};

const std::array kKinds{
    Kind{"conv", layer::Conv{}},
    Kind{"batch_norm", layer::BatchNorm{}},
    Kind{"group_norm", layer::GroupNorm{}},
    Kind{"layer_norm", layer::LayerNorm{}},
    Kind{"relu", layer::Relu{}},
    Kind{"tanh", layer::Tanh{}},
    Kind{"relu6", layer::Activation{Function::kRelu6}},
    Kind{"leaky_relu", layer::Activation{Function::kLeakyRelu}},
    Kind{"gelu", layer::Activation{Function::kGelu}},
    Kind{"silu", layer::Activation{Function::kSilu}},
    Kind{"sigmoid", layer::Activation{Function::kSigmoid}},
    Kind{"dropout", layer::Dropout{}},
    Kind{"max_pool", layer::MaxPool{}},
    Kind{"average_pool", layer::AveragePool{}},
    Kind{"global_average", layer::GlobalAverage{}},
    Kind{"upsample", layer::Upsample{}},
    Kind{"flatten", layer::Flatten{}},
    Kind{"linear", layer::Linear{}},
    Kind{"add", layer::Add{}},
    Kind{"concat", layer::Concat{}},
    Kind{"shuffle", layer::Shuffle{}},
    Kind{"bins", layer::Bins{}},
    Kind{"resize", layer::Resize{}},
    Kind{"patches", layer::Patches{}},
    Kind{"mirror_mean", layer::MirrorMean{}},
    Kind{"moments", layer::Moments{}},
    Kind{"bag_of_words", layer::BagOfWords{}},
    Kind{"embedding", layer::Embedding{}},
    Kind{"tokens", layer::Tokens{}},
    Kind{"class_token", layer::ClassToken{}},
    Kind{"positions", layer::Positions{}},
    Kind{"attention", layer::Attention{}},
    Kind{"lstm", layer::Recurrent{Cell::kLstm}},
    Kind{"gru", layer::Recurrent{Cell::kGru}},
    Kind{"summary", layer::Summary{}},
    Kind{"traced", layer::Traced{}},
    Kind{"adapter", layer::Adapter{}},
};

const Names kStarts{"constant", "uniform", "normal"};  // in Start's order

// One setting of a layer.
struct Setting {
  const char* key;
  std::variant<bool*, int64_t*, double*, Pair*> place;
  bool needed = false;
};

using Settings = std::vector<Setting>;

// Lists each kind's settings once, for reading and for writing.
struct ListSettings {
  static Settings with(Window& window, Settings others) {
    others.insert(others.begin(),
                  {{"size", &window.size, true}, {"stride", &window.stride}, {"padding", &window.padding}});
    return others;
  }

  Settings operator()(layer::Conv& l) const {
    return with(l.window,
                {{"channels", &l.channels, true}, {"groups", &l.groups}, {"bias", &l.bias}, {"dilation", &l.dilation}});
  }
  Settings operator()(layer::BatchNorm& l) const { return {{"epsilon", &l.epsilon}, {"momentum", &l.momentum}}; }
  Settings operator()(layer::GroupNorm& l) const { return {{"groups", &l.groups, true}, {"epsilon", &l.epsilon}}; }
  Settings operator()(layer::LayerNorm& l) const { return {{"epsilon", &l.epsilon}}; }
  Settings operator()(layer::Tanh& l) const { return {{"scale", &l.scale}}; }
  Settings operator()(layer::Activation& l) const {
    return l.function == Function::kLeakyRelu ? Settings{{"slope", &l.slope}} : Settings{};
  }
  Settings operator()(layer::Dropout& l) const { return {{"rate", &l.rate, true}, {"channels", &l.channels}}; }
  Settings operator()(layer::MaxPool& l) const { return with(l.window, {{"ceil", &l.ceil}}); }
  Settings operator()(layer::AveragePool& l) const { return with(l.window, {}); }
  Settings operator()(layer::Linear& l) const { return {{"width", &l.width, true}, {"bias", &l.bias}}; }
  Settings operator()(layer::Shuffle& l) const { return {{"groups", &l.groups, true}}; }
  Settings operator()(layer::Bins& l) const { return {{"width", &l.width, true}, {"maximum", &l.maximum}}; }
  Settings operator()(layer::Resize& l) const { return {{"size", &l.size, true}}; }
  Settings operator()(layer::Patches& l) const {
    return {{"filters", &l.filters, true},         {"size", &l.size, true},     {"pool", &l.pool, true},
            {"pool_stride", &l.pool_stride, true}, {"threshold", &l.threshold}, {"epsilon", &l.epsilon}};
  }
  Settings operator()(layer::Moments& l) const { return {{"positives", &l.positives}, {"epsilon", &l.epsilon}}; }
  Settings operator()(layer::BagOfWords& l) const { return {{"vocabulary", &l.vocabulary, true}}; }
  Settings operator()(layer::Embedding& l) const {
    return {{"vocabulary", &l.vocabulary, true}, {"width", &l.width, true}, {"scale", &l.scale}};
  }
  Settings operator()(layer::Positions& l) const { return {{"learnt", &l.learnt}}; }
  Settings operator()(layer::Attention& l) const { return {{"heads", &l.heads, true}, {"dropout", &l.dropout}}; }
  Settings operator()(layer::Recurrent& l) const {
    return {{"width", &l.width, true}, {"bidirectional", &l.bidirectional}, {"last", &l.last}};
  }
  Settings operator()(layer::Summary& l) const { return {{"first", &l.first}}; }
  Settings operator()(layer::Traced& /*layer*/) const { return {}; }  // It has a program instead.
  Settings operator()(layer::Adapter& l) const {
    return {{"parameter", &l.parameter}, {"rank", &l.rank, true}, {"scale", &l.scale}};
  }
  template <class Plain>
    requires std::is_empty_v<Plain>
  Settings operator()(Plain& /*layer*/) const {
    return {};
  }
};

[[noreturn]] void refuse(std::string_view key, std::string_view wanted, const Json& value) {
  constexpr size_t kMostShown = 40;
  const std::string shown = value.is_structured() ? fmt::format("this {}", value.is_array() ? "list" : "table")
                                                  : value.dump(-1, ' ', true, Json::error_handler_t::replace);
  throw InputError("{} must be {}, not {}{}", key, wanted, value.is_string() ? "the text " : "",
                   shown.substr(0, kMostShown));
}

struct Read {
  const Json& value;
  std::string_view key;

  void operator()(bool* place) const {
    if (!value.is_boolean()) refuse(key, "true or false", value);
    *place = value.get<bool>();
  }
  void operator()(int64_t* place) const { *place = whole_number_from(value, key); }
  void operator()(double* place) const {
    if (!value.is_number() || !std::isfinite(value.get<double>())) refuse(key, "a number", value);
    *place = value.get<double>();
  }
  void operator()(Pair* place) const {
    if (value.is_array() && value.size() != 2) refuse(key, "one number or [height, width]", value);
    *place = {whole_number_from(value.is_array() ? value[0] : value, key),
              whole_number_from(value.is_array() ? value[1] : value, key)};
  }
};

struct Write {
  Json operator()(const Pair* pair) const { return Json::array({pair->h, pair->w}); }
  Json operator()(const auto* value) const { return *value; }
};

// Adds the layers of a file one by one, and knows which key it is at when something is wrong.
class Reader {
 public:
  explicit Reader(Graph& graph) : graph_(graph) {}

  const std::string& name() const { return name_; }
  const std::string& key() const { return key_; }

  void add(const Json& entry) {
    name_.clear();
    key_.clear();
    if (!entry.is_object()) refuse("a layer", "a table", entry);
    if (const Json* name = turn_to(entry, "name")) name_ = name_from(*name, key_);
    const Kind& kind = kind_in(entry);
    const int number = ++seen_[kind.word];
    if (name_.empty()) name_ = fmt::format("{}{}", kind.word, number);
    Layer layer = settings_in(entry, kind);
    std::vector<int> inputs = inputs_in(entry);
    key_.clear();
    if (auto* traced = std::get_if<layer::Traced>(&layer)) traced->program = read_program(entry, inputs.size());
    const std::string name = std::exchange(name_, "");  // The graph's own errors name the layer.
    nodes_[name] = graph_.add(name, std::move(layer), std::move(inputs));
    name_ = name;
    if (const Json* starts = turn_to(entry, "start")) start_from(*starts);
    if (const Json* frozen = turn_to(entry, "frozen")) freeze(*frozen);
  }

 private:
  const Json* turn_to(const Json& entry, const char* key) {
    key_ = key;
    const auto found = entry.find(key);
    return found == entry.end() ? nullptr : &*found;
  }

  const Kind& kind_in(const Json& entry) {
    Names words;
    for (const Kind& kind : kKinds) words.emplace_back(kind.word);
    const Json* given = turn_to(entry, "kind");
    if (given == nullptr) throw InputError("kind is missing. The choices are {}", fmt::join(words, ", "));
    const std::string word = name_from(*given, key_);
    const auto found = std::ranges::find(words, lower_case(word));
    if (found == words.end()) throw InputError("kind cannot be \"{}\"; {}", word, suggest(word, words));
    return kKinds[found - words.begin()];
  }

  Layer settings_in(const Json& entry, const Kind& kind) {
    Layer layer = kind.blank;
    const Settings settings = std::visit(ListSettings{}, layer);
    Names known{"kind", "name", "from", "start", "frozen"};
    if (std::holds_alternative<layer::Traced>(layer))
      known.insert(known.end(), kProgramKeys.begin(), kProgramKeys.end());
    for (const Setting& setting : settings) known.emplace_back(setting.key);
    for (const auto& item : entry.items()) require_known_key(key_ = item.key(), known);
    for (const Setting& setting : settings) {
      if (const Json* value = turn_to(entry, setting.key)) {
        std::visit(Read{*value, key_}, setting.place);
      } else if (setting.needed) {
        throw InputError("{} is missing", key_);
      }
    }
    if (entry.contains("stride")) return layer;
    // As in PyTorch, a pool moves by its size.
    if (auto* pool = std::get_if<layer::MaxPool>(&layer)) pool->window.stride = pool->window.size;
    if (auto* pool = std::get_if<layer::AveragePool>(&layer)) pool->window.stride = pool->window.size;
    return layer;
  }

  std::vector<int> inputs_in(const Json& entry) {
    const Json* given = turn_to(entry, "from");
    if (given == nullptr) return {graph_.last()};
    if (!given->is_array()) return {node_from(*given)};
    std::vector<int> inputs;
    for (const Json& input : *given) inputs.push_back(node_from(input));
    return inputs;
  }

  int node_from(const Json& value) const {
    if (!value.is_string()) {
      const int64_t node = whole_number_from(value, key_);
      if (node < 0 || node > graph_.last()) refuse(key_, "0 for the input, or an earlier layer", value);
      return static_cast<int>(node);
    }
    const std::string name = name_from(value, key_);
    if (const auto found = nodes_.find(name); found != nodes_.end()) return found->second;
    Names names;
    for (const auto& [known, node] : nodes_) names.push_back(known);
    throw InputError(R"(no earlier layer is called "{}"; did you mean "{}"?)", name, nearest(name, names));
  }

  void start_from(const Json& starts) {
    const size_t count = graph_.nodes().back().parameters.size();
    if (!starts.is_array() || starts.size() > count) refuse(key_, fmt::format("a list of at most {}", count), starts);
    for (size_t i = 0; i < starts.size(); ++i) {
      if (!starts[i].is_object() || starts[i].size() != 1) refuse(key_, "a list of tables of one key", starts[i]);
      const auto only = starts[i].begin();
      require_known_key(only.key(), kStarts);
      double scale = 0;
      Read{only.value(), only.key()}(&scale);
      graph_.start_last(i, static_cast<Start>(std::ranges::find(kStarts, only.key()) - kStarts.begin()), scale);
    }
  }

  void freeze(const Json& frozen) {
    const size_t count = graph_.nodes().back().parameters.size();
    if (frozen == true) return graph_.freeze_last();
    if (frozen == false) return;
    if (!frozen.is_array() || frozen.size() != count || !std::ranges::all_of(frozen, &Json::is_boolean))
      refuse(key_, fmt::format("true, false, or a list of {} of those", count), frozen);
    for (size_t i = 0; i < count; ++i) {
      if (frozen[i] == true) graph_.freeze_last(i);
    }
  }

  Graph& graph_;
  std::map<std::string, int> nodes_{{"input", 0}};
  std::map<std::string_view, int> seen_;
  std::string name_;
  std::string key_;
};

}  // namespace

std::string_view kind_of(const Layer& layer) {
  const auto* activation = std::get_if<layer::Activation>(&layer);
  const auto* recurrent = std::get_if<layer::Recurrent>(&layer);
  for (const auto& [word, blank] : kKinds) {
    if (blank.index() != layer.index()) continue;
    if (activation != nullptr && activation->function != std::get<layer::Activation>(blank).function) continue;
    if (recurrent == nullptr || recurrent->cell == std::get<layer::Recurrent>(blank).cell) return word;
  }
  return "input";
}

Json layers_to_json(const Graph& graph) {
  Json layers = Json::array();
  for (const Node& node : std::span(graph.nodes()).subspan(1)) {
    Json entry{{"name", node.name}, {"kind", kind_of(node.layer)}, {"from", node.inputs}};
    Layer layer = node.layer;
    for (const Setting& setting : std::visit(ListSettings{}, layer))
      entry[setting.key] = std::visit(Write{}, setting.place);
    if (const auto* traced = std::get_if<layer::Traced>(&layer)) write_program(*traced, entry);
    std::vector<bool> frozen;
    for (const int index : node.parameters) {
      const Parameter& parameter = graph.parameters()[index];
      frozen.push_back(parameter.frozen);
      entry["start"].push_back(Json::object({{kStarts[static_cast<size_t>(parameter.start)], parameter.scale}}));
    }
    if (node.frozen || std::ranges::count(frozen, true) > 0) entry["frozen"] = node.frozen ? Json(true) : Json(frozen);
    layers.push_back(std::move(entry));
  }
  return layers;
}

void add_layers(Graph& graph, const Json& layers, const Origin& origin, int64_t features) {
  constexpr int64_t kMaxValuesInAll = 4 * Graph::kMaxValues;
  Reader reader(graph);
  int64_t values = 0;
  if (features == 0) graph.mark_features();
  for (size_t i = 0; i < layers.size(); ++i) {
    try {
      if (i == kMaxLayers) throw InputError("a network may have at most {} layers", with_commas(kMaxLayers));
      reader.add(layers[i]);
      values += count_of(graph.nodes().back().shape);
      if (values > kMaxValuesInAll) {
        throw InputError("the layers up to here make more than {} values of one sample", with_commas(kMaxValuesInAll));
      }
    } catch (const InputError& error) {
      throw InputError("{}: layer {}{}: {}", origin(i, reader.key()), i + 1,
                       reader.name().empty() ? "" : fmt::format(" ({})", reader.name()), error.what());
    }
    if (graph.last() == features) graph.mark_features();
  }
}

void require_known_key(const std::string& key, const Names& known) {
  constexpr size_t kMostShown = 100;
  if (std::ranges::find(known, key) != known.end()) return;
  throw InputError("unknown key \"{}\"; {}", printable(key.substr(0, kMostShown)), suggest(key, known));
}

int64_t whole_number_from(const Json& value, std::string_view key) {
  const double number = value.is_number() ? value.get<double>() : std::nan("");
  if (number != std::floor(number) || std::abs(number) >= 0x1p53) refuse(key, "a whole number", value);
  return static_cast<int64_t>(number);
}

std::string name_from(const Json& value, std::string_view key) {
  constexpr size_t kLongest = 200;
  const std::string* name = value.get_ptr<const std::string*>();
  if (name == nullptr || name->empty() || name->size() > kLongest ||
      std::ranges::any_of(*name, [](unsigned char c) { return std::iscntrl(c) != 0; })) {
    refuse(key, fmt::format("one line of 1 to {} characters", kLongest), value);
  }
  return *name;
}

Shape shape_from(const Json& value, std::string_view key) {
  if (!value.is_array() || value.empty() || value.size() > 3) refuse(key, "a list of one to three sizes", value);
  Shape shape;
  for (const Json& side : value) shape.push_back(whole_number_from(side, key));
  return shape;
}

}  // namespace medley
