// Options are constants in headers, and every file that includes one compiles its construction. So that is kept here.
#include "medley/config.h"

namespace medley {

Allowed at_least(double low) { return {.low = low}; }
Allowed above(double low) { return {.low = low, .low_excluded = true}; }
Allowed between(double low, double high) { return {.low = low, .high = high}; }
Allowed one_of(Names names) { return {.names = std::move(names)}; }
Allowed fraction() { return {.low = 0, .high = 1, .high_excluded = true}; }

template <class T>
Option<T>::Option(std::string_view name, const std::optional<T>& value, std::string_view about, const Allowed& limits)
    : Declaration{.key = std::string(name),
                  .fallback = value.value_or(T{}),
                  .has_default = value.has_value(),
                  .help = std::string(about),
                  .allowed = limits} {}

template <class T>
Option<T>::Option(std::string_view name, const std::optional<T>& value, std::string_view about)
    : Option(name, value, about, {}) {}

template struct Option<bool>;
template struct Option<int64_t>;
template struct Option<double>;
template struct Option<std::string>;
template struct Option<Names>;
template struct Option<Numbers>;

}  // namespace medley
