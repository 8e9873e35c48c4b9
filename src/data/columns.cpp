#include "data/columns.h"

#include <cmath>
#include <set>
#include <unordered_set>

#include "core/error.h"
#include "core/text.h"
#include "data/cells.h"

namespace medley {
namespace {

constexpr size_t kMostTracked = 1000;
constexpr size_t kFewValues = 20;

// Dates, times, amounts with a unit or a currency, and ranges.
bool is_number_like(std::string_view cell) {
  const size_t digit = cell.find_first_of("0123456789");
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  return digit != std::string_view::npos && std::ranges::none_of(cell.substr(0, digit), is_letter);
}

// What the cells of one column are like, over all files. Distinct values are counted up to kMostTracked.
struct Profile {
  size_t filled = 0;
  size_t numbers = 0;
  size_t fractions = 0;
  size_t number_like = 0;
  size_t words = 0;
  std::unordered_set<uint64_t> values;
  std::set<std::string> other_values;  // those that are no numbers
  std::string first_other;             // where the first of them is, and what

  void add(const TableFile& table, size_t row, std::string_view cell) {
    ++filled;
    if (values.size() < kMostTracked) values.insert(hash_of(key_of(cell, table.decimal)));
    if (const std::optional<double> number = number_in(cell, table.decimal)) {
      ++numbers;
      fractions += *number != std::floor(*number) ? 1 : 0;
      return;
    }
    number_like += is_number_like(cell) ? 1 : 0;
    for_each_word(cell, [&](std::string_view word) {
      words += is_number(word) ? 0 : 1;
      return true;
    });
    if (other_values.size() < kMostTracked) other_values.insert(folded(cell));
    if (first_other.empty()) first_other = fmt::format("{}:{}: \"{:.40}\"", table.where, table.lines[row], cell);
  }

  bool is_numeric() const { return numbers == filled; }
  bool is_varied() const { return 2 * values.size() > std::min(filled, kMostTracked); }
  bool is_text() const { return words >= 3 * filled && filled > 0 && is_varied(); }
  bool is_mixed() const { return 2 * numbers >= filled || values.size() > other_values.size() + kFewValues; }
  bool is_identifier() const { return filled > kFewValues && values.size() >= std::min(filled, kMostTracked); }
  bool suits_labels() const {
    return values.size() >= 2 && values.size() <= 5 * kFewValues && fractions == 0 && !is_text() && !is_identifier();
  }
};

Profile profile_of(const std::vector<TableFile>& tables, const std::string& name, const Reading& reading) {
  const Gaps gaps(reading.missing);
  Profile profile;
  for (const TableFile& table : tables) {
    const Column& column = table.at(name, "matching " + tables.front().where);
    for (size_t row = 0; row < table.rows(); ++row) {
      if (!gaps.among_numbers(column[row], table.decimal)) profile.add(table, row, column[row]);
    }
  }
  return profile;
}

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

bool is_called_id(const std::string& name) {
  const std::string key = folded(name);
  return key == "id" || key == "index" || key == "unnamed: 0" || key.ends_with("_id") || key.ends_with(" id") ||
         name.ends_with("Id") || name.ends_with("ID");
}

class Settler {
 public:
  Settler(const std::vector<TableFile>& tables, Records& records)
      : tables_(tables), reading_(records.preparation.reading), records_(records) {
    for (const Column& column : tables.front().columns) open_.push_back(column.name);
  }

  void settle() {
    claim_named();
    if (reading_.label.empty()) choose_label();
    if (guessing()) choose_client_and_group();
    const bool closed = reading_.numeric || (reading_.text && !reading_.text->empty());
    numeric_ = reading_.numeric.value_or(Names());
    categorical_ = reading_.categorical.value_or(Names());
    text_ = reading_.text.value_or(Names());
    if (!closed) {
      require_same_columns();
      for (const std::string& name : std::exchange(open_, {})) infer(name);
    }
    choose_between_text_and_rest(closed);
    if (!open_.empty() && reading_.needs_labels())
      records_.warnings.push_back(fmt::format("these columns are not used: {}", fmt::join(open_, ", ")));
    if (numeric_.empty() && categorical_.empty() && text_.empty())
      throw InputError("{} has no column to learn from beside its label", tables_.front().where);
    reading_.numeric = numeric_;
    reading_.categorical = categorical_;
    reading_.text = text_;
  }

 private:
  bool guessing() const { return reading_.purpose == Purpose::kFirstLook; }
  void note(std::string sentence) { records_.preparation.notes.push_back(std::move(sentence)); }

  void claim(const std::string& name, std::string_view key, bool needed = true) {
    if (name.empty() || (!needed && tables_.front().find(name) == nullptr)) return;
    const std::string& column = tables_.front().at(name, key).name;
    // One column may well be both the client and the group.
    const bool shared = key == "split.group" && folded(name) == folded(reading_.client);
    if (std::erase(open_, column) == 0 && !shared)
      throw InputError("{} names the column \"{}\", which already has another part", key, column);
  }

  void claim_named() {
    claim(reading_.label, "data.label", reading_.needs_labels());
    claim(reading_.client, "data.client", reading_.needs_labels());
    claim(reading_.group, "split.group", reading_.needs_labels());
    for (const std::string& name : reading_.ignore) claim(name, "data.ignore", !reading_.numeric);
    for (const std::string& name : reading_.numeric.value_or(Names())) claim(name, "data.numeric");
    for (const std::string& name : reading_.categorical.value_or(Names())) claim(name, "data.categorical");
    for (const std::string& name : reading_.text.value_or(Names())) claim(name, "data.text");
  }

  void choose_label() {
    reading_.label = usual_label(open_);
    if (reading_.label.empty() && reading_.needs_labels() && !open_.empty()) {
      for (const std::string& name : {open_.back(), open_.front()}) {
        if (reading_.label.empty() && profile_of(tables_, name, reading_).suits_labels()) reading_.label = name;
      }
      if (reading_.label.empty()) {
        throw InputError("{}: neither its last column nor its first looks like labels. Name theirs with data.label",
                         tables_.front().where);
      }
    }
    if (reading_.purpose == Purpose::kTraining && folded(reading_.label) != "label") {
      records_.warnings.push_back(
          fmt::format("column \"{}\" is taken for the labels; data.label can name another", reading_.label));
    }
    std::erase(open_, reading_.label);
  }

  void choose_client_and_group() {
    const auto repeats = [&](const std::string& name) {
      return !name.empty() && !profile_of(tables_, name, reading_).is_identifier();
    };
    if (const std::string name = usual_client(open_); repeats(name)) reading_.client = name;
    std::erase(open_, reading_.client);
    if (const std::string name = first_of(open_, {"patient", "subject", "person", "user"}); repeats(name))
      reading_.group = name;
    std::erase(open_, reading_.group);
  }

  void require_same_columns() const {
    for (const TableFile& table : tables_) {
      if (table.columns.size() == tables_.front().columns.size()) continue;
      throw InputError("{} has {} columns, and {} has {}. Keep other files out of the folder, or list data.numeric",
                       table.where, table.columns.size(), tables_.front().where, tables_.front().columns.size());
    }
  }

  void leave_out(const std::string& name, std::string_view why) {
    reading_.ignore.push_back(name);
    note(fmt::format("Column \"{}\" is left out: {}.", name, why));
  }

  void infer(const std::string& name) {
    const Profile profile = profile_of(tables_, name, reading_);
    const bool identifier = profile.is_identifier() && (!profile.is_numeric() || is_called_id(name));
    if (profile.is_text() && !reading_.text) {
      text_.push_back(name);
    } else if (!profile.is_numeric() && (profile.is_mixed() || 2 * profile.number_like > profile.filled)) {
      settle_doubt(name, profile);
    } else if (identifier && guessing()) {
      leave_out(name, "every row has another value");
    } else {
      (profile.is_numeric() ? numeric_ : categorical_).push_back(name);
      if (!identifier) return;
      records_.warnings.push_back(
          fmt::format("column \"{}\" has another value in every row; data.ignore would leave it out", name));
    }
  }

  void settle_doubt(const std::string& name, const Profile& profile) {
    if (!guessing()) {
      throw InputError(
          "{} in column \"{}\" is not a plain number, {}. Mend it, add it to data.missing, or list the column in "
          "data.categorical or data.ignore",
          profile.first_other, name, profile.is_mixed() ? "as others there are" : "and may not be a category");
    }
    if (profile.values.size() > kFewValues) return leave_out(name, profile.first_other + " is not a plain number");
    categorical_.push_back(name);
    note(fmt::format("Column \"{}\" is taken for categories: {} is not a plain number.", name, profile.first_other));
  }

  // No network here takes both.
  void choose_between_text_and_rest(bool closed) {
    if (text_.empty() || (numeric_.empty() && categorical_.empty())) return;
    if (closed || !guessing()) {
      throw InputError(
          "{}: column \"{}\" holds text, and a network takes either text or other columns. Name it in data.text to "
          "learn from it alone, or in data.ignore",
          tables_.front().where, text_.front());
    }
    constexpr size_t kFewColumns = 3;
    if (numeric_.size() + categorical_.size() > kFewColumns) {
      for (const std::string& name : std::exchange(text_, {})) leave_out(name, "it is text, and the others are not");
      return;
    }
    for (Names* names : {&numeric_, &categorical_}) {
      for (const std::string& name : std::exchange(*names, {})) leave_out(name, "the networks read the text alone");
    }
  }

  const std::vector<TableFile>& tables_;
  Reading& reading_;
  Records& records_;
  Names open_;  // the columns that have no part yet
  Names numeric_;
  Names categorical_;
  Names text_;
};

}  // namespace

void settle_columns(const std::vector<TableFile>& tables, Records& records) { Settler(tables, records).settle(); }

Gaps::Gaps(const Names& further) {
  for (const std::string& word : further) keys_.push_back(key_of(word));
}

bool Gaps::among_numbers(std::string_view cell, char decimal) const {
  return is_blank_number(cell) || among_words(cell, decimal);
}

bool Gaps::among_words(std::string_view cell, char decimal) const {
  return is_blank(cell) || (!keys_.empty() && std::ranges::find(keys_, key_of(cell, decimal)) != keys_.end());
}

std::string usual_label(const Names& names) {
  return first_of(names, {"label", "labels", "class", "target", "targets", "diagnosis", "outcome", "activity"});
}

std::string usual_client(const Names& names) {
  return first_of(names, {"client", "site", "hospital", "centre", "center", "device", "subject", "user"});
}

}  // namespace medley
