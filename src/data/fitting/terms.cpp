#include "data/fitting/terms.h"

#include "core/text.h"
#include "data/fitting/encoding.h"
#include "data/tables/spellings.h"
#include "formats/tables/cells.h"

namespace medley {
namespace {

std::pair<std::string, std::string> halves_of(const std::string& text, char mark, std::string_view key,
                                              std::string_view example) {
  const size_t at = text.find(mark);
  if (at == std::string::npos) throw InputError(R"({}: "{}" should read like "{}")", key, text, example);
  return {std::string(trimmed(std::string_view(text).substr(0, at))),
          std::string(trimmed(std::string_view(text).substr(at + 1)))};
}

size_t place_among(const Names& names, const std::string& name) {
  return std::ranges::find(names, folded(name), folded) - names.begin();
}

void put_reference_first(const std::string& rule, const Preparation& preparation, InputFit& fit) {
  const auto [name, level] = halves_of(rule, '=', "data.reference", "sex = F");
  const Names columns = preparation.reading.categorical.value_or(Names());
  const size_t column = place_among(columns, name);
  if (column == columns.size())
    throw InputError("data.reference: \"{}\" is not one of data.categorical; {}", name, suggest(name, columns));
  InputFit::Categories& values = fit.categories[column];
  const auto value = static_cast<double>(hash_of(Spellings(preparation.reading).category_key(level)));
  const auto found = std::ranges::find(values.buckets, bucket_of(value, values.hash));
  if (found == values.buckets.end() || level.empty()) {
    Names known;
    for (const auto& [hash, word] : preparation.levels.at(column)) known.push_back(word);
    throw InputError(R"(data.reference: fewer than two training rows have "{}" in column "{}"; the nearest is "{}")",
                     level, name, nearest(level, known));
  }
  std::rotate(values.buckets.begin(), found, found + 1);
}

// A number's one input, or those of a category's levels other than its reference.
std::vector<int64_t> inputs_of(const std::string& name, const Reading& reading, const InputFit& fit) {
  Names numeric = reading.numeric.value_or(Names());
  if (const size_t place = place_among(numeric, name); place < numeric.size()) return {static_cast<int64_t>(place)};
  const Names categorical = reading.categorical.value_or(Names());
  const size_t column = place_among(categorical, name);
  if (column == categorical.size()) {
    std::ranges::copy(categorical, std::back_inserter(numeric));
    throw InputError("data.interactions: \"{}\" is not a column that is learnt from; {}", name, suggest(name, numeric));
  }
  int64_t first = std::ssize(fit.mean) + std::ssize(fit.gaps);
  for (size_t before = 0; before < column; ++before) first += std::ssize(fit.categories[before].buckets);
  std::vector<int64_t> inputs;
  for (size_t level = 0; level < fit.categories[column].buckets.size(); ++level) {
    if (level != reference_level(fit.categories[column])) inputs.push_back(first + static_cast<int64_t>(level));
  }
  return inputs;
}

}  // namespace

void add_terms(const Preparation& preparation, InputFit& fit) {
  const Reading& reading = preparation.reading;
  for (const std::string& rule : reading.reference) put_reference_first(rule, preparation, fit);
  for (const std::string& rule : reading.interactions) {
    const auto [first, second] = halves_of(rule, '*', "data.interactions", "age * sex");
    for (const int64_t a : inputs_of(first, reading, fit)) {
      for (const int64_t b : inputs_of(second, reading, fit)) fit.products.emplace_back(a, b);
    }
  }
}

std::vector<Interaction> interactions_of(const InputFit& fit) {
  const auto offset_of = [&](size_t input) {
    return input < fit.mean.size() && fit.deviation[input] > 0 ? fit.mean[input] / fit.deviation[input] : 0;
  };
  std::vector<Interaction> all;
  all.reserve(fit.products.size());
  for (const auto& [a, b] : fit.products)
    all.push_back({fit.plain_inputs() + std::ssize(all), {a, b}, {offset_of(a), offset_of(b)}});
  return all;
}

}  // namespace medley
