#include "sites/expectation.h"

#include "core/text.h"
#include "data/dictionary/departures.h"

namespace medley::sites {
namespace {

Json described_fields(const Arrays& survey) {
  Json fields = Json::object();
  for (const auto& [name, array] : survey) {
    if (name != kSampleCounts) fields[name] = array.describe();
  }
  return fields;
}

}  // namespace

Expectation Expectation::of(const Agreement& agreement) {
  const DataSummary& data = agreement.data_summary;
  Expectation expected(data.task);
  expected.begun_ = true;
  expected.classes_ = data.class_names;
  expected.layout_ = agreement.layout;
  expected.fields_ = described_fields(agreement.survey);
  if (data.type.modality == Modality::kImage || data.type.modality == Modality::kSensor)
    expected.shape_ = data.type.shape;
  return expected;
}

Expectation Expectation::from(const Json& json) {
  Expectation expected(TaskKind::kClassification);
  json.at("classifies").get_to(expected.classifies_);
  json.at("begun").get_to(expected.begun_);
  json.at("classes").get_to(expected.classes_);
  json.at("shape").get_to(expected.shape_);
  expected.layout_ = Layout::from(json);
  expected.fields_ = json.at("fields");
  return expected;
}

Json Expectation::json() const {
  Json json{
      {"classifies", classifies_}, {"begun", begun_}, {"classes", classes_}, {"shape", shape_}, {"fields", fields_}};
  json.update(layout_.json());
  return json;
}

void Expectation::add(const ControlMessage& survey) {
  const Layout layout = Layout::from(survey.facts);
  const auto own = survey.facts.at("classes").get<Names>();
  const Shape shape = survey.facts.value("shape", Shape());
  if (own.empty()) throw InputError("it has no classes");
  const Names classes = common_classes(own, classifies_ ? classes_ : Names());
  if (classes_.empty()) {
    layout_ = layout;
    fields_ = described_fields(survey.arrays);
  } else {
    layout.places_of(layout_);
    if (described_fields(survey.arrays) != fields_)
      throw DataDisagrees("its data is of another kind, or has other channels or data.scaling, than the federation's");
    if (!shape.empty() && !shape_.empty() && shape != shape_)
      throw DataDisagrees("its samples are {}, where the federation's are {}", fmt::join(shape, "×"),
                          fmt::join(shape_, "×"));
    if (!classifies_ && own != classes_)
      throw DataDisagrees("its targets are not the federation's, which are {}", first_few(classes_));
    if (begun_ && classes.size() > classes_.size())
      throw DataDisagrees("it has {} classes, and the federation began with {}", classes.size(), classes_.size());
  }
  classes_ = classes;
  if (shape_.empty()) shape_ = shape;
}

}  // namespace medley::sites
