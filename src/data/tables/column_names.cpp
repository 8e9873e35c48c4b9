#include "data/tables/column_names.h"

#include <algorithm>

#include "data/sources/paths.h"
#include "formats/tables/cells.h"

namespace medley {
namespace {

constexpr std::string_view kPeople =
    " patient patients pat pt subject subj sub person user participant member customer client case individual "
    "patienten "
    "paciente paziente ";
constexpr std::string_view kIdWords =
    " id ids nbr nr no num number nummer code key uid uuid identifier name hash ref unique anon pseudonym ";

std::string first_of(const Names& names, std::initializer_list<std::string_view> usual) {
  for (const std::string_view word : usual) {
    const auto found = std::ranges::find_if(names, [&](const std::string& name) {
      const std::string key = folded(name);
      return key.starts_with(word) && (key == word || key.substr(word.size() + 1) == "id");
    });
    if (found != names.end()) return *found;
  }
  return "";
}

bool has_word(const std::string& name, std::string_view list) {
  return std::ranges::any_of(words_of_name(name), [&](const std::string& word) { return is_listed(word, list); });
}

}  // namespace

std::string usual_label(const Names& names) {
  return first_of(names, {"label", "labels", "class", "target", "targets", "diagnosis", "outcome", "activity"});
}

std::string usual_client(const Names& names) {
  return first_of(names, {"client", "site", "hospital", "centre", "center", "device", "subject", "user"});
}

bool is_called_id(const std::string& name) {
  const std::string key = folded(name);
  return key == "id" || key == "index" || key == "unnamed: 0" || key.ends_with("_id") || key.ends_with(" id") ||
         name.ends_with("Id") || name.ends_with("ID");
}

bool is_called_patient(const std::string& name) {
  bool person = false;
  for (const std::string& word : words_of_name(name)) {
    constexpr size_t kLongest = 12;
    bool own = is_listed(word, " mrn pid ptid eid usubjid nhs nhsnumber ");
    for (size_t cut = 2; cut <= std::min(word.size(), kLongest) && !own; ++cut)
      own = is_listed(word.substr(0, cut), kPeople) && (cut == word.size() || is_listed(word.substr(cut), kIdWords));
    if (!own && !is_listed(word, kIdWords)) return false;
    person |= own;
  }
  return person;
}

bool is_called_order(const std::string& name) {
  return is_called_id(name) ||
         has_word(name, " time timestamp datetime date ts epoch created recorded row rownum idx seq sequence serial ");
}

bool is_called_split(const std::string& name) {
  const std::vector<std::string> words = words_of_name(name);
  const auto fits = [](const std::string& word) {
    return is_listed(word, " split fold kfold partition cv k id data set train test eval strat ");
  };
  return std::ranges::all_of(words, fits) && has_word(name, " split fold kfold partition ");
}

std::optional<Side> side_flagged_by(const std::string& name) {
  const std::vector<std::string> words = words_of_name(name);
  if (words.size() < 2 || words.size() > 3) return std::nullopt;
  std::optional<Side> side;
  for (const std::string& word : words) {
    if (side_called(word)) {
      side = side_called(word);
    } else if (!is_listed(word, " is in for set flag data ")) {
      return std::nullopt;
    }
  }
  return side;
}

bool is_one_patient(const std::string& name) {
  const size_t digit = name.find_first_of("0123456789");
  const std::string start = name.substr(0, digit);
  return digit != std::string::npos && (is_called_patient(start) || words_of_name(start) == Names{"p"});
}

}  // namespace medley
