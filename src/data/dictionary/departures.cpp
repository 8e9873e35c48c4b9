#include "data/dictionary/departures.h"

#include "core/text.h"

namespace medley {

Departures::Departure& Departures::find(const TableFile& table, std::string_view column, std::string_view fault) {
  const std::string heading = fmt::format("{}: column \"{:.80}\" {}", table.where, column, fault);
  const auto [place, first] = places_.try_emplace(heading, all_.size());
  if (first) all_.push_back({heading});
  return all_[place->second];
}

void Departures::add(const TableFile& table, std::string_view column, std::string_view fault) {
  find(table, column, fault);
}

void Departures::add(const TableFile& table, std::string_view column, std::string_view fault, size_t row,
                     std::string_view shown) {
  constexpr size_t kFirstRows = 3;
  constexpr size_t kMostExamples = 8;
  Departure& departure = find(table, column, fault);
  ++departure.rows;
  // After the first rows, another value tells more than another row.
  const size_t given = departure.examples.size();
  if (given == kMostExamples || (given >= kFirstRows && std::ranges::count(departure.values, shown) > 0)) return;
  departure.values.emplace_back(shown);
  departure.examples.push_back(fmt::format("line {} (\"{:.40}\")", table.lines[row], shown));
}

Names Departures::lines() const {
  Names lines;
  for (const Departure& departure : all_) {
    std::string& line = lines.emplace_back(departure.heading);
    if (departure.rows == 0) continue;
    const int64_t more = departure.rows - std::ssize(departure.examples);
    line += fmt::format(" in {} row{}: {}{}", with_commas(departure.rows), departure.rows == 1 ? "" : "s",
                        fmt::join(departure.examples, ", "),
                        more > 0 ? fmt::format(" and {} more", with_commas(more)) : "");
  }
  return lines;
}

}  // namespace medley
