#include "sites/layout.h"

#include <map>

#include "core/text.h"
#include "data/dictionary/departures.h"
#include "formats/tables/cells.h"
#include "medley/errors.h"

namespace medley::sites {

namespace {

constexpr std::string_view kOfNumbers = "the numbers \"";
constexpr std::string_view kOfCategories = "the categories \"";

}  // namespace

Layout Layout::of(const Reading& reading) {
  Layout layout{.pixel_range = reading.pixel_range};
  for (const std::string& name : reading.numeric.value_or(Names()))
    layout.columns.push_back(fmt::format("{}{}\"", kOfNumbers, name));
  for (const std::string& name : reading.categorical.value_or(Names()))
    layout.columns.push_back(fmt::format("{}{}\"", kOfCategories, name));
  return layout;
}

void Layout::apply_to(Reading& reading) const {
  if (pixel_range) reading.pixel_range = pixel_range;
  if (columns.empty()) return;
  const auto names_after = [&](std::string_view start) {
    Names names;
    for (const std::string& column : columns) {
      if (column.starts_with(start)) names.push_back(column.substr(start.size(), column.size() - start.size() - 1));
    }
    return names;
  };
  reading.numeric = names_after(kOfNumbers);
  reading.categorical = names_after(kOfCategories);
}

Layout Layout::from(const Json& facts) {
  Layout layout{.columns = facts.at("columns")};
  if (!facts.contains("pixel_range")) return layout;
  const PixelRange range{facts.at("pixel_range").at(0), facts.at("pixel_range").at(1)};
  if (!range.is_sound()) throw InputError("the range of pixels in the message is out of bounds");
  layout.pixel_range = range;
  return layout;
}

Json Layout::json() const {
  Json facts{{"columns", columns}};
  if (pixel_range) facts["pixel_range"] = {pixel_range->low, pixel_range->high};
  return facts;
}

std::vector<size_t> Layout::places_of(const Layout& others) const {
  std::map<std::string, size_t> own;
  for (size_t i = 0; i < columns.size(); ++i) own[folded(columns[i])] = i;
  std::vector<size_t> places;
  Names lacking;
  for (const std::string& column : others.columns) {
    const auto found = own.extract(folded(column));
    found.empty() ? lacking.push_back(column) : places.push_back(found.mapped());
  }
  if (own.empty() && lacking.empty()) return places;
  Names further;
  for (const auto& [key, place] : own) further.push_back(columns[place]);
  throw DataDisagrees(
      "it has {} where the federation has {}. Give the study a dictionary, or name the columns alike at every "
      "site, in data.numeric and data.categorical",
      further.empty() ? "no more columns" : first_few(further),
      lacking.empty() ? "no more columns" : first_few(lacking));
}

bool Layout::conforms_to(const Layout& others) const {
  return std::ranges::is_sorted(places_of(others)) &&
         (!pixel_range || !others.pixel_range || pixel_range == others.pixel_range);
}

}  // namespace medley::sites
