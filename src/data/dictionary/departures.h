#pragma once

#include <map>

#include "formats/tables/table.h"
#include "medley/errors.h"

namespace medley {

/// A site's data is not what the study, or the other sites, have.
class DataDisagrees : public InputError {
 public:
  using InputError::InputError;
};

/// The ways in which some tables depart from a dictionary, each with its rows.
class Departures {
 public:
  /// Of a whole column.
  void add(const TableFile& table, std::string_view column, std::string_view fault);
  /// Of a cell, which `shown` stands for. Those with the same `fault` are told together.
  void add(const TableFile& table, std::string_view column, std::string_view fault, size_t row, std::string_view shown);

  /// One for each, in the order in which they were first met.
  Names lines() const;

 private:
  struct Departure {
    std::string heading;
    int64_t rows = 0;
    Names examples;
    Names values;
  };

  Departure& find(const TableFile& table, std::string_view column, std::string_view fault);

  std::vector<Departure> all_;
  std::map<std::string, size_t> places_;
};

}  // namespace medley
