#include "sites/layout.h"

#include <map>

#include "core/text.h"
#include "formats/tables/cells.h"
#include "medley/errors.h"

namespace medley::sites {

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
  throw InputError(
      "it has {} where the federation has {}. Name the columns alike at every site, in data.numeric and "
      "data.categorical",
      further.empty() ? "no more columns" : first_few(further),
      lacking.empty() ? "no more columns" : first_few(lacking));
}

bool Layout::conforms_to(const Layout& others) const {
  return std::ranges::is_sorted(places_of(others)) &&
         (!pixel_range || !others.pixel_range || pixel_range == others.pixel_range);
}

}  // namespace medley::sites
